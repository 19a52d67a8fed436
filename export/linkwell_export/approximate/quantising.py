"""Rewrites an ONNX encoder's large products in 8 bits.

ONNX Runtime's own dynamic form takes one scale for a whole batch, so an answer would depend on its
neighbours. Here each query has its own.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from linkwell_core.arrays import Floats
from linkwell_core.bundle.storage import ENCODER, FAST_ENCODER
from linkwell_serving.backends.sieve import coded

_MIN_WEIGHTS = 2**18
_MICROSOFT = "com.microsoft"

Op = Callable[..., Any]


def write_quantised(folder: Path) -> bool:
    """Beside a bundle's encoder, unless that has no large product."""
    model = ir.load(folder / ENCODER)
    if not (products := [node for node in model.graph if _weights_of(node) is not None]):
        return False
    for node in products:
        tape = ir.tape.Tape()
        result = _in_8_bits(node, _builder(tape, model.graph))
        ir.convenience.replace_nodes_and_values(
            model.graph, node, [node], list(tape.nodes), list(node.outputs), [result]
        )
    model.opset_imports[_MICROSOFT] = 1
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)
    ir.save(model, folder / FAST_ENCODER)
    return True


def _weights_of(node: ir.Node) -> Floats | None:
    """[K, N], if `node` multiplies a matrix [B, K] by a large constant."""
    if node.op_type not in ("Gemm", "MatMul"):
        return None
    left, right, setting = node.inputs[0], node.inputs[1], node.attributes
    if not (left and left.shape and len(left.shape) == 2 and right and right.const_value):
        return None
    scales = setting.get_float("alpha", 1.0), setting.get_float("beta", 1.0)
    is_turned = setting.get_int("transA", 0)
    if right.const_value.size < _MIN_WEIGHTS or is_turned or scales != (1, 1):
        return None
    weights: Floats = right.const_value.numpy()
    return weights.T if setting.get_int("transB", 0) else weights


def _in_8_bits(node: ir.Node, op: Op) -> Any:
    values, weights = node.inputs[0], _weights_of(node)
    assert values is not None
    assert weights is not None
    source, places = values.producer(), None
    if source and _is_part_of_input(source):  # queries of one entity then share its product
        values, _, places, _ = op("Unique", values, outputs=4, axis=0, sorted=0)
    if source and source.op_type == "Relu":  # which rounding to unsigned codes does as well
        values = sizes = source.inputs[0]
        zero, steps = np.uint8(0), np.float32(255)
    else:
        sizes, zero, steps = op("Abs", values), np.uint8(128), np.float32(127)
    largest = op("Max", op("ReduceMax", sizes, np.array([1])), np.float32(1e-20))  # [B, 1]
    one = np.float32(1)
    codes = op("QuantizeLinear", op("Mul", values, op("Div", steps, largest)), one, zero)
    rounded, scales = coded(weights)
    product = op(
        "MatMulIntegerToFloat", codes, rounded, one, scales / steps, zero, domain=_MICROSOFT
    )
    product = op("Mul", product, largest)
    if places is not None:
        product = op("Gather", product, places)
    return op("Add", product, node.inputs[2]) if len(node.inputs) > 2 else product


def _is_part_of_input(node: ir.Node) -> bool:
    return node.op_type == "Slice" and bool(node.inputs[0] and node.inputs[0].is_graph_input())


def _builder(tape: ir.tape.Tape, graph: ir.Graph) -> Op:
    def value(given: Any) -> ir.Value:
        if isinstance(given, ir.Value):
            return given
        tensor = ir.tensor(np.asarray(given, order="C"), name=f"coded_{len(graph.initializers)}")
        graph.register_initializer(constant := ir.val(tensor.name, const_value=tensor))
        return constant

    def op(kind: str, *inputs: Any, outputs: int = 1, domain: str = "", **settings: int) -> Any:
        values = [*map(value, inputs)]
        results = tape.op_multi_out(kind, values, settings, num_outputs=outputs, domain=domain)
        for at, result in enumerate(results):
            result.name = f"coded_{len(graph.initializers)}_{len(tape.nodes)}_{at}"
        return results[0] if outputs == 1 else results

    return op
