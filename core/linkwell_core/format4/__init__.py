"""Converts what format 4 stored into today's form, in memory, as it is opened.

Format 4 differs in two ways. Its encoder takes an entity's id, and holds its own copy of the table.
And its networks are bare weights, beside the rules in one file, with features known by position.
The two ONNX files here are those networks without weights, so that serving needs no PyTorch.
"""

from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.numpy

from linkwell_core.arrays import Floats, pack_arrays
from linkwell_core.bundle.manifest import Files

_WEIGHTS, _ENCODER_DATA = BUNDLE_FILES = "reranking.safetensors", "encoder.data"

_QUERY_FEATURES = """
    best_score log_lead log_score_range log_close_rivals log_known_answers has_no_known_answer
    log_own_degree
"""
_FEATURES = """
    rule_best log_rule_best log_rule_second log_rule_third log_rule_best_of_one_step
    log_rule_best_of_two_steps log_rule_confidence_sum log_rule_path_sum log_rule_count
    rule_best_chance log_rule_best_chance log_rule_chance_sum rule_best_local log_rule_best_local
    log_rule_local_sum rule_nearness is_linked is_own_entity log_degree log_neighbours log_relations
    log_popularity never_answers popularity_share log_shared_count log_shared_rarity cosine
    mean_cosine_to_known best_cosine_to_known score_over_known norm is_from_rules log_rank
    score_share score score_gap
"""
_GROUPS = {"rules": "rules", "calibration": "calibrator", "network": "reranker"}
_LAYOUTS: dict[str, dict[str, Any]] = {
    "calibrator": {"from_model": 16, "from_rules": 0, "features": ["score_gap"], "reorders": False},
    "reranker": {
        "from_model": 96,
        "from_rules": 32,
        "features": _FEATURES.split(),
        "reorders": True,
    },
}


def convert_reranking(arrays: dict[str, Any], layouts: Any) -> tuple[dict[str, Any], Any]:
    """A run's rules and networks, and the networks' layouts, which format 4 does not have."""
    if layouts is not None:
        return arrays, layouts
    converted, layouts = {}, {}
    for key, array in arrays.items():
        group, name = key.split("/")
        if name == "tail_exponent":
            own = {"query_features": _QUERY_FEATURES.split(), name: float(array[0])}
            layouts[_GROUPS[group]] = _LAYOUTS[_GROUPS[group]] | own
        else:
            converted[f"{_GROUPS[group]}/{name}"] = array
    return converted, layouts


def convert_bundle(
    manifest: dict[str, Any], files: Files, table: Floats
) -> tuple[dict[str, Any], Files]:
    if manifest["format_version"] != 4:
        return manifest, files
    arrays, layouts = convert_reranking(safetensors.numpy.load_file(_path(files, _WEIGHTS)), None)

    def group(name: str) -> dict[str, Any]:
        return {k.split("/")[1]: array for k, array in arrays.items() if k.startswith(f"{name}/")}

    converted: Files = {"rules.safetensors": partial(pack_arrays, group("rules"))}
    converted |= {f"{name}.onnx": partial(_network, name, group(name)) for name in layouts}
    converted |= {n: partial(_encoder, n, files, table) for n in files if n.endswith(".onnx")}
    return manifest | {"networks": layouts}, files | converted


def _path(files: Files, name: str) -> Path:
    """Only a file that the manifest vouches for."""
    return cast(Path, files[name]())


def _network(name: str, weights: dict[str, Floats]) -> bytes:
    import onnx

    model = onnx.load_from_string(resources.files(__name__).joinpath(f"{name}.onnx").read_bytes())
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model.SerializeToString()


def _encoder(name: str, files: Files, table: Floats) -> bytes:
    """The batch's distinct rows stand in for the encoder's table, and their places for the ids."""
    import onnx

    model = onnx.load(_path(files, name), load_external_data=False)
    graph, node = model.graph, onnx.helper.make_node
    looked_up = {step.input[0] for step in graph.node if step.op_type == "Gather"}
    first = [node("Unique", ["vector"], ["rows", "rows/first", "entity"], axis=0, sorted=0)]
    for tensor in [*graph.initializer]:
        values = _values(tensor, files)
        width = values.shape[-1] if values.ndim else 0
        if tensor.name in looked_up and np.array_equal(values, table[:, :width]):
            bounds = {"rows/start": [0, 0], "rows/end": [2**62, width]}
            first += [node("Constant", [], [key], value_ints=at) for key, at in bounds.items()]
            first.append(node("Slice", ["rows", *bounds], [tensor.name]))
            graph.initializer.remove(tensor)
        elif tensor.external_data:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for step in reversed(first):
        graph.node.insert(0, step)
    shape = ["batch", table.shape[1]]
    graph.input[0].CopyFrom(
        onnx.helper.make_tensor_value_info("vector", onnx.TensorProto.FLOAT, shape)
    )
    del graph.value_info[:]
    return model.SerializeToString()


def _values(tensor: Any, files: Files) -> Any:
    import onnx

    if not (place := {entry.key: entry.value for entry in tensor.external_data}):
        return onnx.numpy_helper.to_array(tensor)
    kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    path = _path(files, place["location"])
    return np.memmap(path, kind, "r", int(place["offset"]), tuple(tensor.dims))
