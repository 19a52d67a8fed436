"""Converts what format 4 stored into today's form, in memory, as it is opened.

Format 4 differs in two ways. Its encoder takes an entity's id, and holds its own copy of the table.
And its re-ranker is bare weights, beside the rules in one file, with features known by position.
The ONNX file here is that network without weights, so that serving needs no PyTorch.

Its probabilities were shares of a query, not chances of being true, so they are not shown.
"""

from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.numpy

from linkwell_core.arrays import Floats, group_of, pack_arrays
from linkwell_core.bundle.manifest import Files
from linkwell_core.bundle.onnx_graphs import batch, constant, model_class, node

_WEIGHTS = "reranking.safetensors"
BUNDLE_FILES = _WEIGHTS, "encoder.data"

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
_GROUPS = {"rules": "rules", "network": "reranker"}
_LAYOUT = {
    "from_model": 96,
    "from_rules": 32,
    "features": _FEATURES.split(),
    "query_features": _QUERY_FEATURES.split(),
}


def convert_reranking(arrays: dict[str, Any], layouts: Any) -> tuple[dict[str, Any], Any]:
    """A run's rules and re-ranker, and the re-ranker's layout, which format 4 does not have."""
    if layouts is not None:
        return arrays, layouts
    converted = {
        f"{new}/{name}": array
        for old, new in _GROUPS.items()
        for name, array in group_of(arrays, old).items()
        if name != "tail_exponent"
    }
    return converted, {"reranker": _LAYOUT} if group_of(converted, "reranker") else {}


def convert_bundle(
    manifest: dict[str, Any], files: Files, table: Floats
) -> tuple[dict[str, Any], Files]:
    if manifest["format_version"] != 4:
        return manifest, files
    arrays, layouts = convert_reranking(safetensors.numpy.load_file(_path(files, _WEIGHTS)), None)
    converted: Files = {"rules.safetensors": partial(pack_arrays, group_of(arrays, "rules"))}
    converted |= {
        f"{name}.onnx": partial(_network, name, group_of(arrays, name)) for name in layouts
    }
    converted |= {n: partial(_encoder, n, files, table) for n in files if n.endswith(".onnx")}
    return manifest | {"networks": layouts}, files | converted


def _path(files: Files, name: str) -> Path:
    """Only a file that the manifest vouches for."""
    return cast(Path, files[name]())


def _network(name: str, weights: dict[str, Floats]) -> bytes:
    model = model_class().FromString(
        resources.files(__name__).joinpath(f"{name}.onnx").read_bytes()
    )
    for named in weights.items():
        model.graph.initializer.add(**constant(*named))
    return bytes(model.SerializeToString())


def _encoder(name: str, files: Files, table: Floats) -> bytes:
    """The batch's distinct rows stand in for the encoder's table, and their places for the ids."""
    model = model_class().FromString(_path(files, name).read_bytes())
    graph = model.graph
    looked_up = {step.input[0] for step in graph.node if step.op_type == "Gather"}
    # ONNX Runtime puts the nodes in order.
    graph.node.add(**node("Unique", ["vector"], ["rows", "rows/first", "entity"], axis=0, sorted=0))
    for tensor in [*graph.initializer]:
        width = [0, *tensor.dims][-1]
        if (
            tensor.name in looked_up
            and tensor.dims == [len(table), width]
            and np.array_equal(
                _content(tensor, files).view("f4").reshape(-1, width), table[:, :width]
            )
        ):
            bounds = {"rows/start": np.array([0, 0]), "rows/end": np.array([2**62, width])}
            graph.node.add(**node("Slice", ["rows", *bounds], [tensor.name]))
            graph.initializer.remove(tensor)
            for named in bounds.items():
                graph.initializer.add(**constant(*named))
        elif tensor.external_data:
            tensor.raw_data, tensor.data_location = (
                _content(tensor, files).tobytes(),
                tensor.DEFAULT,
            )
            del tensor.external_data[:]
    graph.input[0].CopyFrom(type(graph.input[0])(**batch("vector", np.float32, table.shape[1])))
    del graph.value_info[:]
    return bytes(model.SerializeToString())


def _content(tensor: Any, files: Files) -> Any:
    """Its bytes, as an array."""
    if not (place := {entry.key: entry.value for entry in tensor.external_data}):
        return np.frombuffer(tensor.raw_data, np.uint8)
    path = _path(files, place["location"])
    return np.memmap(path, np.uint8, "r", int(place["offset"]), int(place["length"]))
