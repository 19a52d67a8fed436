"""Starts a server, and finds what it sustains on this machine."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from linkwell_core.bundle.storage import read_bundle
from linkwell_core.errors import InputError, SetupError
from linkwell_core.graph.facts import counted
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.system.devices import usable_cores
from linkwell_core.system.printing import Printable
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_serving.bench.load import WARM_UP_SHARE, Figures, measure
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.server.limits import check_options
from linkwell_serving.server.settings import ServerSettings

CALLERS = (1, 8, 64)  # for each worker, but for the first
SHARES = (0.25, 0.5, 0.75)  # of the peak
_STEPS = len(CALLERS) + len(SHARES)
_MAX_SECONDS = 20 * 60  # a step must end before the server retires its connections
_QUERIES = 50_000
_BUSY_SHARE = 0.7


@dataclass(frozen=True, repr=False)
class Sizing(Printable):
    cores: int
    start_seconds: float
    memory_bytes: int  # of all the server's processes, with shared pages counted once
    by_callers: dict[int, Figures]
    by_rate: dict[int, Figures]
    is_limited_by_callers: bool  # then the server can answer more than these figures say

    def lines(self) -> Iterator[str]:
        rows = {counted(count, "caller"): figures for count, figures in self.by_callers.items()}
        rows |= {f"{rate:,} calls a second": figures for rate, figures in self.by_rate.items()}
        yield "answers/s    p50 ms    p99 ms   failed  under"
        for load, figures in rows.items():
            waits = (
                f"{ms:>10,.2f}" if ms else " " * 10 for ms in (figures.median_ms, figures.p99_ms)
            )
            yield (
                f"{figures.answers_per_second:>9,.0f}{''.join(waits)}{figures.failed:>9,}  {load}"
            )
        yield ""
        yield (
            f"The server started in {self.start_seconds:.1f} s and holds "
            f"{self.memory_bytes / 1e6:,.0f} MB. "
            f"It shared {counted(self.cores, 'core')} with its callers."
        )
        if self.is_limited_by_callers:
            yield "The callers' own cost limits these rates, so the server can answer more."


def size(settings: ServerSettings, k: int, seconds: float, on_progress: OnProgress) -> Sizing:
    if sys.platform != "linux":
        raise SetupError("linkwell bench needs Linux, where it can read a server's memory")
    if seconds > _MAX_SECONDS:
        raise InputError(f"--time-limit may be at most {_MAX_SECONDS // 60}m")
    check_options(PredictOptions.of(k=k))
    bundle, workers = Path(settings.bundles), settings.workers
    requests, step = tail_requests(bundle, _QUERIES, k), seconds / _STEPS / (1 + WARM_UP_SHARE)
    by_callers, by_rate, started = dict[int, Figures](), {}, time.monotonic()
    with started_server(serve_command(bundle, _flags(settings))) as (server, port):
        start_seconds = time.monotonic() - started
        load = partial(measure, port, requests, step, workers)
        for callers in (1, *(callers * workers for callers in CALLERS[1:])):
            on_progress(Progress("calling", len(by_callers) / _STEPS))
            cpu_before, before = time.process_time(), time.monotonic()
            by_callers[callers] = asyncio.run(load(callers=callers))
        # Under the last and heaviest load. The callers can use one core, or half of the only one.
        used = (time.process_time() - cpu_before) / (time.monotonic() - before)
        is_limited = used > _BUSY_SHARE * min(1, usable_cores() / 2)
        peak = max(figures.answers_per_second for figures in by_callers.values())
        for at, share in enumerate(SHARES, len(CALLERS)):
            on_progress(Progress("calling", at / _STEPS))
            rate = max(1, round(float(f"{share * peak:.2g}")))
            by_rate[rate] = asyncio.run(load(rate=rate))
        memory = memory_of(server.pid)
    return Sizing(usable_cores(), start_seconds, memory, by_callers, by_rate, is_limited)


def _flags(settings: ServerSettings) -> list[str]:
    flags = [f"--device={settings.device}", f"--workers={settings.workers}"]
    if not settings.rerank:
        flags.append("--no-rerank")
    if settings.exact:
        flags.append("--exact")
    return flags


def tail_requests(bundle: Path, count: int, k: int = 0) -> list[bytes]:
    """Of random known facts, so that a well-connected entity is asked about more often."""
    contents = read_bundle(bundle).contents
    facts = np.random.default_rng(0).choice(contents.learnt_facts, count)
    return [
        pb.PredictTailRequest(head=head, relation=relation, k=k).SerializeToString()
        for head, relation, _ in contents.vocabulary.decode(facts)
    ]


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
