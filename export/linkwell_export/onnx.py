"""Writes PyTorch modules as ONNX, with a free batch size."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript.optimizer import optimize_ir

from linkwell_core.bundle.storage import ENCODER_INPUTS
from linkwell_training.models.joined import AnyModel
from linkwell_training.reranking.networks import SmallNetwork
from linkwell_training.side.text_model import TextNetwork

_OPSET = 20  # ONNX Runtime 1.26, the last for CUDA 12, loads it
_BATCH = 3  # a size of 0 or 1 would be fixed in the graph


def write_encoder(model: AnyModel, path: Path) -> None:
    example = model.table()[[0] * _BATCH], torch.zeros(_BATCH, dtype=torch.int64)
    inputs = dict(zip(ENCODER_INPUTS, example, strict=True))
    _save(_traced(model.exported_encoder(), inputs, "query"), path)


def write_text_network(network: TextNetwork, path: Path) -> None:
    inputs = {f"in_{name}": own for name, own in network.example().items()}
    _save(_traced(network, inputs, "out"), path)


def write_networks(networks: dict[Path, SmallNetwork]) -> None:
    """Tracing takes seconds, so networks of one shape share a trace."""
    traces: dict[object, onnx_ir.Model] = {}
    for path, network in networks.items():
        if (shape := (type(network), network.layout)) not in traces:
            # An input may not share its name with a weight.
            inputs = {f"in_{name}": own for name, own in network.example().items()}
            traces[shape] = _traced(network, inputs, "out")
        model, weights = onnx_ir.from_proto(onnx_ir.to_proto(traces[shape])), network.state_dict()
        for name in weights.keys() & model.graph.initializers.keys():
            model.graph.initializers[name].const_value = onnx_ir.tensor(weights[name].numpy())
        _save(model, path)


def _traced(module: torch.nn.Module, inputs: dict[str, torch.Tensor], output: str) -> onnx_ir.Model:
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
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program.model


def _save(model: onnx_ir.Model, path: Path) -> None:
    with _quiet_exporter():
        optimize_ir(model)
    # The exporter records stack traces, with this machine's paths, on every node.
    ClearMetadataAndDocStringPass()(model)
    onnx_ir.save(model, path)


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
