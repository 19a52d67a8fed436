"""Writes PyTorch modules as ONNX, with a free batch size."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from linkwell_core.bundle.storage import ENCODER_INPUTS
from linkwell_training.models.model import Model
from linkwell_training.reranking.networks import SmallNetwork

_OPSET = 20  # ONNX Runtime 1.26, the last for CUDA 12, loads it
_BATCH = 3  # a size of 0 or 1 would be fixed in the graph


def write_encoder(model: Model, path: Path) -> None:
    example = model.table()[[0] * _BATCH], torch.zeros(_BATCH, dtype=torch.int64)
    _write(model.exported_encoder(), dict(zip(ENCODER_INPUTS, example, strict=True)), "query", path)


def write_network(network: SmallNetwork, path: Path) -> None:
    # An input may not share its name with a weight.
    _write(network, {f"in_{name}": own for name, own in network.example().items()}, "out", path)


def _write(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], output: str, path: Path
) -> None:
    batch = {0: torch.export.Dim("batch")}
    lists = batch | {1: torch.export.Dim("answers")}
    with _quiet_exporter():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=tuple(lists if name == "in_scores" else batch for name in inputs),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The exporter records stack traces, with this machine's paths, on every node.
    ClearMetadataAndDocStringPass()(program.model)
    onnx_ir.save(program.model, path)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns about its own internals and about packages that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
