"""The queries that the benchmarks ask: those of a run's test facts."""

import argparse
import platform
import random
from pathlib import Path

import loky

from linkwell import Query
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import fully_known
from linkwell_training.runs.storage import Run

K = 10


def parser(description: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("bundle", type=Path, help="exported from that run")
    return arguments


def held_out_queries(run: Path, both_sides: bool) -> list[Query]:
    """A tail query for each test fact, and a head query too if asked, in a fixed random order."""
    dataset = Run.open(run).dataset
    entities, relations = dataset.vocabulary.entities.names, dataset.vocabulary.relations.names
    facts = fully_known(dataset.test).tolist()
    queries = [Query(entities[head], relations[relation]) for head, relation, _ in facts]
    if both_sides:
        queries += [Query(None, relations[relation], entities[tail]) for _, relation, tail in facts]
    random.Random(0).shuffle(queries)
    return queries


def write_queries(file: Path, queries: list[Query]) -> Path:
    lines = ("\t".join(name or "" for name in query) + "\n" for query in queries)
    file.write_text("".join(lines), encoding="utf-8")
    return file


def machine() -> str:
    cores = counted(loky.cpu_count(), "core")
    return f"{cores}, {platform.machine()}, Python {platform.python_version()}"
