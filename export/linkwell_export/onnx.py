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
from linkwell_core.ranking.network import Inputs
from linkwell_training.models.model import Model
from linkwell_training.reranking.networks import RankingNetwork

_OPSET = 20  # ONNX Runtime 1.26, the last for CUDA 12, loads it
_BATCH = 3  # a size of 0 or 1 would be fixed in the graph


def write_encoder(model: Model, path: Path) -> None:
    example = model.table()[[0] * _BATCH], torch.zeros(_BATCH, dtype=torch.int64)
    _write(model.exported_encoder(), dict(zip(ENCODER_INPUTS, example, strict=True)), "query", path)


def write_network(network: RankingNetwork, path: Path) -> None:
    layout = network.layout
    size = layout.from_model + layout.from_rules
    example = Inputs(
        torch.zeros(_BATCH, dtype=torch.int64),
        torch.zeros(_BATCH, len(layout.query_features)),
        torch.zeros(_BATCH, size, len(layout.features)),
        torch.ones(_BATCH, size + 1, dtype=torch.bool),
    )
    # An input may not share its name with a weight.
    _write(network, {f"in_{name}": own for name, own in example._asdict().items()}, "logits", path)


def _write(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], output: str, path: Path
) -> None:
    batch = torch.export.Dim("batch")
    with _quiet_exporter():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=tuple({0: batch} for _ in inputs),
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
