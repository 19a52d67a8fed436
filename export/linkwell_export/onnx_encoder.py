"""Writes a PyTorch encoder as ONNX, with a free batch size."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from linkwell_core.bundle import ENCODER_INPUTS, ENCODER_OUTPUT
from linkwell_core.errors import ModelError

# ONNX Runtime 1.26, the last for CUDA 12, loads this opset.
_OPSET = 20
_MAX_WEIGHT_BYTES = 2**31 - 2**20  # an ONNX file is one protobuf


def write_encoder(encoder: torch.nn.Module, path: Path) -> None:
    size = sum(tensor.nbytes for tensor in encoder.state_dict().values())
    if size > _MAX_WEIGHT_BYTES:
        raise ModelError(
            f"the encoder has {size / 2**30:.1f} GiB of weights, and a bundle holds 2 GiB; "
            "train with a lower width"
        )
    # A size of 0 or 1 would be fixed in the graph, and one tensor given twice becomes one input.
    example = tuple(torch.zeros(2, dtype=torch.int64) for _ in ENCODER_INPUTS)
    batch = torch.export.Dim("batch")
    with _quiet_exporter():
        program = torch.onnx.export(
            encoder.eval(),
            example,
            input_names=list(ENCODER_INPUTS),
            output_names=[ENCODER_OUTPUT],
            dynamic_shapes=tuple({0: batch} for _ in ENCODER_INPUTS),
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
