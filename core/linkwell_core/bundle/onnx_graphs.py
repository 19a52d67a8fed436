"""The parts of an ONNX model, as its protobuf messages take them.

The onnx package has helpers for these, but importing it would be a third of a server's start.
"""

import runpy
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_TYPE_CODES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9}
_WHOLE_NUMBER = 2  # the code of such an attribute

Parts = list[dict[str, Any]]


@cache
def model_class() -> Any:
    messages = metadata.distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")
    return runpy.run_path(str(messages))["ModelProto"]


def serialised(nodes: Parts, inputs: Parts, output: dict[str, Any], constants: Parts) -> bytes:
    graph = {"node": nodes, "input": inputs, "output": [output], "initializer": constants}
    model = model_class()(
        graph=graph | {"name": "linkwell"}, ir_version=10, opset_import=[{"version": 20}]
    )
    return bytes(model.SerializeToString())


def node(kind: str, inputs: list[str], outputs: list[str], **numbers: int) -> dict[str, Any]:
    attributes = [{"name": name, "type": _WHOLE_NUMBER, "i": n} for name, n in numbers.items()]
    return {"op_type": kind, "input": inputs, "output": outputs, "attribute": attributes}


def constant(name: str, values: NDArray[Any]) -> dict[str, Any]:
    kind = _TYPE_CODES[values.dtype.name]
    return {"name": name, "data_type": kind, "dims": values.shape, "raw_data": values.tobytes()}


def batch(name: str, dtype: DTypeLike, width: int) -> dict[str, Any]:
    """An input or output [B, width]."""
    return tensor(name, dtype, "batch", width)


def tensor(name: str, dtype: DTypeLike, *sizes: int | str) -> dict[str, Any]:
    """An input or output. A size that is a word may vary."""
    shape = {"dim": [{"dim_param" if isinstance(n, str) else "dim_value": n} for n in sizes]}
    kind = _TYPE_CODES[np.dtype(dtype).name]
    return {"name": name, "type": {"tensor_type": {"elem_type": kind, "shape": shape}}}
