"""Writes a PyTorch encoder as ONNX, with a free batch size."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from linkwell_core.arrays import Floats
from linkwell_core.bundle import storage as bundle
from linkwell_core.bundle.storage import ENCODER_INPUTS, ENCODER_OUTPUT

# ONNX Runtime 1.26, the last for CUDA 12, loads this opset.
_OPSET = 20


def write_encoder(encoder: torch.nn.Module, table: Floats, folder: Path) -> None:
    """A large array that equals the `table` is read from that one's file."""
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
    for value in program.model.graph.initializers.values():
        if value.const_value and value.const_value.nbytes >= bundle.MAPPED_FROM_BYTES:
            value.const_value = _stored_apart(value.const_value, table, folder)
    onnx_ir.save(program.model, folder / bundle.ENCODER)


def _stored_apart(tensor: Any, table: Floats, folder: Path) -> Any:
    """ONNX Runtime maps such an array into memory, and no 2 GiB limit applies to it."""
    name, offset, values = bundle.TABLE, len(bundle.table_header(table)), tensor.numpy()
    if not np.array_equal(values, table):
        with (folder / (name := bundle.ENCODER_DATA)).open("ab") as file:
            offset = file.tell()
            file.write(np.ascontiguousarray(values).data)
    about = {"shape": tensor.shape, "name": tensor.name, "base_dir": folder}
    return onnx_ir.ExternalTensor(name, offset, tensor.nbytes, tensor.dtype, **about)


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
