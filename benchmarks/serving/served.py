"""What the trials of a server share: its process, and queries from its own bundle."""

import argparse
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from linkwell_core.bundle.storage import read_bundle
from linkwell_serving.bench.sizing import serve_command, started_server
from linkwell_serving.generated import link_prediction_pb2 as pb

SERVICE = "/linkwell.v1.LinkPredictionService"


def parser(description: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(
        description=description, epilog="Other options go to linkwell serve.", allow_abbrev=False
    )
    arguments.add_argument("bundle", type=Path)
    return arguments


@contextmanager
def server(path: Path, options: list[str]) -> Iterator[tuple[subprocess.Popen, str]]:
    with started_server(serve_command(path, options)) as (process, port):
        yield process, f"127.0.0.1:{port}"


def known_triples(bundle: Path, count: int) -> list[pb.Triple]:
    contents = read_bundle(bundle).contents
    facts = np.random.default_rng(0).choice(contents.learnt_facts, count)
    return [pb.Triple(**fact._asdict()) for fact in contents.vocabulary.decode(facts)]


def megabytes(process: subprocess.Popen) -> float:
    """Resident, with any workers."""
    parent = psutil.Process(process.pid)
    return sum(each.memory_info().rss for each in (parent, *parent.children())) / 1e6
