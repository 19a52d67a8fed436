"""Starts a server, and finds what it sustains on this machine."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import uvloop

from linkwell_core.bundle.storage import read_bundle
from linkwell_core.errors import InputError, SetupError
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.system.devices import usable_cores
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_serving.bench.http2 import MAX_REQUEST_BYTES
from linkwell_serving.bench.load import Figures, at_rate, with_callers
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.server.limits import check_options
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.types import answer_count

CALLERS = (1, 8, 64)  # for each worker, but for the first
SHARES = (0.25, 0.5, 0.75)  # of the peak
_STEPS = len(CALLERS) + len(SHARES)
_MAX_SECONDS = 20 * 60  # a step must end before the server retires its connections
_QUERIES = 50_000


@dataclass(frozen=True)
class Sizing:
    cores: int
    start_seconds: float
    memory_bytes: int  # of all the server's processes, with shared pages counted once
    by_callers: dict[int, Figures]
    by_rate: dict[int, Figures]


def size(settings: ServerSettings, k: int, seconds: float, on_progress: OnProgress) -> Sizing:
    if seconds > _MAX_SECONDS:
        raise InputError(f"--time-limit may be at most {_MAX_SECONDS // 60}m")
    check_options(PredictOptions(k=answer_count(k, sys.maxsize)))
    bundle, workers = Path(settings.bundles), settings.workers
    options = [f"--device={settings.device}", f"--workers={workers}"]
    options += ["--no-rerank"] * (not settings.rerank) + ["--exact"] * settings.exact
    requests, step = tail_requests(bundle, _QUERIES, k), seconds / _STEPS / 1.2
    by_callers, by_rate, started = dict[int, Figures](), {}, time.monotonic()
    with started_server(serve_command(bundle, options)) as (server, port):
        start_seconds = time.monotonic() - started
        for callers in (1, *(callers * workers for callers in CALLERS[1:])):
            on_progress(Progress("calling", len(by_callers) / _STEPS))
            by_callers[callers] = uvloop.run(with_callers(port, requests, callers, step, workers))
        peak = max(figures.answers_per_second for figures in by_callers.values())
        for at, share in enumerate(SHARES, len(CALLERS)):
            on_progress(Progress("calling", at / _STEPS))
            rate = max(1, round(float(f"{share * peak:.2g}")))
            by_rate[rate] = uvloop.run(at_rate(port, requests, rate, step, workers))
        return Sizing(usable_cores(), start_seconds, memory_of(server.pid), by_callers, by_rate)


def tail_requests(bundle: Path, count: int, k: int = 0) -> list[bytes]:
    """Of random known facts, so that a well-connected entity is asked about more often."""
    contents = read_bundle(bundle).contents
    facts = np.random.default_rng(0).choice(contents.learnt_facts, count)
    requests = (
        pb.PredictTailRequest(head=head, relation=relation, k=k).SerializeToString()
        for head, relation, _ in contents.vocabulary.decode(facts)
    )
    return [request for request in requests if len(request) <= MAX_REQUEST_BYTES]


def serve_command(bundle: Path, options: Sequence[str]) -> list[str]:
    local = ["--host=127.0.0.1", "--port=0", str(bundle.absolute())]
    return [sys.executable, "-m", "linkwell", "serve", *options, *local]


@contextmanager
def started_server(command: Sequence[str]) -> Iterator[tuple["subprocess.Popen[str]", int]]:
    """And its port. It gets none of the LINKWELL_ variables, which could add TLS or other ports."""
    variables = {name: v for name, v in os.environ.items() if not name.startswith("LINKWELL_")}
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=variables
        ) as server,
    ):
        try:
            assert server.stdout is not None
            if not (line := server.stdout.readline()):
                server.wait()
                log.seek(0)
                raise SetupError(
                    f"the server did not start: {''.join(log.readlines()[-1:]).strip()}"
                )
            yield server, int(line.rpartition(":")[2])
        finally:
            server.terminate()


def memory_of(pid: int) -> int:
    """With its workers. Linux divides a shared page among those that map it."""
    folder = Path(f"/proc/{pid}")
    [own] = re.findall(r"^Pss: +(\d+) kB", (folder / "smaps_rollup").read_text(), re.MULTILINE)
    statuses = Path("/proc").glob("[0-9]*/status")
    children = [int(s.parent.name) for s in statuses if f"\nPPid:\t{pid}\n" in _text(s)]
    return 1024 * int(own) + sum(map(memory_of, children))


def _text(status: Path) -> str:
    try:
        return status.read_text(errors="replace")
    except OSError:  # the process has ended
        return ""
