"""The queries that the benchmarks ask: those of a graph's test facts."""

import argparse
import platform
import random
from collections.abc import Sequence
from pathlib import Path

from linkwell import Fact, Query
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.system.devices import usable_cores
from linkwell_serving.generated import link_prediction_pb2 as pb

K = 10


def parser(description: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("bundle", type=Path, help="of the same graph")
    return arguments


def queries_of(facts: Sequence[Fact], both_sides: bool) -> list[Query]:
    """A tail query for each fact, and a head query too if asked, in a fixed random order."""
    queries = [Query(head, relation) for head, relation, _ in facts]
    if both_sides:
        queries += [Query(None, relation, tail) for _, relation, tail in facts]
    random.Random(0).shuffle(queries)
    return queries


def held_out_queries(run: Path, both_sides: bool) -> list[Query]:
    from linkwell_training.runs.storage import Run  # which imports PyTorch

    dataset = Run.open(run).dataset
    return queries_of(dataset.vocabulary.decode(fully_known(dataset.test)), both_sides)


def as_requests(tail_queries: list[Query]) -> list[bytes]:
    return [
        pb.PredictTailRequest(head=head, relation=relation, k=K).SerializeToString()
        for head, relation, _ in tail_queries
    ]


def write_queries(file: Path, queries: list[Query]) -> Path:
    lines = ("\t".join(name or "" for name in query) + "\n" for query in queries)
    file.write_text("".join(lines), encoding="utf-8")
    return file


def machine() -> str:
    cores = counted(usable_cores(), "core")
    return f"{cores}, {platform.machine()}, Python {platform.python_version()}"
