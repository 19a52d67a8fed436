"""This checkout beside another, such as an older commit: answers, speed, start and memory.

Each runs in processes of its own, through the public API and CLI. They take turns in every round,
so that a change in the machine's load falls on all alike. It needs Linux.
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import uvloop

from benchmarks.serving.load import with_callers
from benchmarks.serving.served import megabytes
from benchmarks.workload import K, as_requests, machine, queries_of, write_queries
from linkwell_core.bundle.storage import read_bundle
from linkwell_core.io.sources import read_source
from linkwell_serving.bench.sizing import started_server

PARTS = "answers", "bulk", "grpc", "start", "first-start"
MODES = {"re-ranked": True, "not re-ranked": False}
PACKAGE_FOLDERS = "api", "core", "export", "serving", "training"
CALLERS, COMPARED = 64, 5

# Prints the seconds of a job for each file. Those of the first include the imports.
BULK_JOBS = """
import json, sys, time
started = time.perf_counter()
import linkwell
bundle, options, *files = sys.argv[1:]
for file in files:
    linkwell.predict(bundle, file, **json.loads(options))
    print(time.perf_counter() - started)
    started = time.perf_counter()
"""

Figures = dict[str, float]


@dataclass(frozen=True)
class Contender:
    name: str
    checkout: Path
    bundle: Path
    interpreter: str = sys.executable

    def python(self, *arguments: object) -> list[str]:
        path = ":".join(str(self.checkout.resolve() / folder) for folder in PACKAGE_FOLDERS)
        return ["env", f"PYTHONPATH={path}", self.interpreter, "-P", *map(str, arguments)]

    def output_of(self, program: str, *arguments: object) -> str:
        return subprocess.check_output(self.python("-c", program, *arguments), text=True)

    def check_source(self) -> None:
        """With a wrong path, Python would quietly import whichever linkwell is installed."""
        found = Path(self.output_of("import linkwell; print(linkwell.__file__)").strip())
        if not found.is_relative_to(self.checkout.resolve()):
            raise SystemExit(f"{self.checkout} is not a checkout of linkwell")

    def predict(self, files: list[Path], out: Path, rerank: bool) -> list[float]:
        options = {"out": str(out), "k": K, "rerank": rerank, "device": "cpu", "force": True}
        printed = self.output_of(BULK_JOBS, self.bundle, json.dumps(options), *files)
        return [float(seconds) for seconds in printed.split()]

    def server(self, rerank: bool = True):
        options = ["--host=127.0.0.1", "--port=0", "--device=cpu"]
        if not rerank:
            options.append("--no-rerank")
        return started_server(self.python("-m", "linkwell", "serve", self.bundle, *options))


class Trials:
    """Each method measures one contender once."""

    def __init__(self, bundle: Path, data: Path, seconds: float, scratch: Path) -> None:
        vocabulary = read_bundle(bundle).contents.vocabulary
        facts = [f for f in read_source(data).splits["test"] if not vocabulary.unknown_names([f])]
        self.queries = queries_of(facts, both_sides=True)
        self._requests = as_requests(queries_of(facts, both_sides=False))
        self._all = write_queries(scratch / "all.tsv", self.queries)
        self._one = write_queries(scratch / "one.tsv", self.queries[:1])
        self._out, self._seconds = scratch / "answers.tsv", seconds

    def answers(self, contender: Contender, rerank: bool) -> list[list[str]]:
        contender.predict([self._all], self._out, rerank)
        answers = []
        with self._out.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                if row["rank"] in ("1", ""):
                    answers.append([])
                answers[-1].append(row["entity"])
        assert len(answers) == len(self.queries)
        return [entities[:COMPARED] for entities in answers]

    def bulk(self, contender: Contender) -> Figures:
        """A whole job: it loads the bundle, reads a file and writes one."""
        figures = {}
        for mode, rerank in MODES.items():
            first, whole = contender.predict([self._one, self._all], self._out, rerank)
            figures[f"Bulk queries/s, {mode}"] = len(self.queries) / whole
            figures[f"Seconds for the imports and a job of one query, {mode}"] = first
        return figures

    def grpc(self, contender: Contender) -> Figures:
        figures = {}
        for mode, rerank in MODES.items():
            with contender.server(rerank) as (process, port):
                alone, crowd = (
                    uvloop.run(with_callers(port, self._requests, callers, self._seconds))
                    for callers in (1, CALLERS)
                )
                if failed := alone.failed + crowd.failed:
                    raise SystemExit(f"{contender.name}: {failed:,} calls failed")
                figures[f"gRPC calls/s, {CALLERS} callers, {mode}"] = crowd.answers_per_second
                figures[f"gRPC median ms, one caller, {mode}"] = alone.median_ms
                figures[f"Resident MB after those calls, {mode}"] = megabytes(process)
        return figures

    def start(self, contender: Contender, title: str = "start, once compiled") -> Figures:
        started = time.monotonic()
        with contender.server() as (process, _):
            return {
                f"Seconds to {title}": time.monotonic() - started,
                f"Resident MB at {title}": megabytes(process),
            }

    def first_start(self, contender: Contender) -> Figures:
        """Numba's cache lies beside the source, so this serves from a copy that has none."""
        with tempfile.TemporaryDirectory() as copy:
            without_cache = shutil.ignore_patterns("*.nbi", "*.nbc")
            for folder in PACKAGE_FOLDERS:
                shutil.copytree(
                    contender.checkout / folder, Path(copy, folder), ignore=without_cache
                )
            return self.start(replace(contender, checkout=Path(copy)), "first start")


def print_agreement(trials: Trials, contenders: list[Contender]) -> None:
    for mode, rerank in MODES.items():
        print(f"\nTop {COMPARED} unchanged, {mode}")
        theirs = trials.answers(contenders[0], rerank)
        for contender in contenders[1:]:
            pairs = list(zip(trials.answers(contender, rerank), theirs, strict=True))
            in_order = statistics.mean(a == b for a, b in pairs)
            in_any_order = statistics.mean(set(a) == set(b) for a, b in pairs)
            shares = f"{in_order:.3%} of queries, and {in_any_order:.3%} in any order"
            print(f"  {contender.name:<20}{shares}", flush=True)


def print_rounds(
    trial: Callable[[Contender], Figures], contenders: list[Contender], rounds: int
) -> None:
    taken = defaultdict(lambda: {contender.name: [] for contender in contenders})
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            for title, value in trial(contender).items():
                taken[title][contender.name].append(value)
    for title, by_name in taken.items():
        print(f"\n{title}")
        theirs = statistics.median(by_name[contenders[0].name])
        for name, values in by_name.items():
            median, digits = statistics.median(values), 0 if theirs >= 100 else 2
            spread = f"({min(values):,.{digits}f} to {max(values):,.{digits}f})"
            line = f"  {name:<20}{median:>9,.{digits}f} {spread:<22}x {median / theirs:.2f}"
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout, ready to run")
    parser.add_argument("bundle", type=Path, help="one that both can open")
    parser.add_argument("data", type=Path, help="the split folder that it was trained on")
    parser.add_argument("--own-bundle", type=Path, help="the same run, exported by this checkout")
    parser.add_argument("--python", default=sys.executable, help="the other's interpreter")
    parser.add_argument("--only", choices=PARTS, nargs="+", action="extend")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each load on a server")
    arguments = parser.parse_args()
    here, parts = Path(__file__).parents[2], arguments.only or PARTS
    contenders = [
        Contender("other", arguments.other, arguments.bundle, arguments.python),
        Contender("this", here, arguments.bundle),
    ]
    if arguments.own_bundle:
        contenders.append(Contender("this, own bundle", here, arguments.own_bundle))

    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(arguments.bundle, arguments.data, arguments.seconds, Path(scratch))
        for contender in contenders:
            contender.check_source()
            trials.start(contender)  # compiles, and brings the files into the page cache
        print(f"{len(trials.queries):,} test queries; {machine()}")
        print(f"Medians of {arguments.rounds} rounds, with ranges, and ratios to the other's")
        for part in parts:
            if part == "answers":
                print_agreement(trials, contenders)
            else:
                print_rounds(getattr(trials, part.replace("-", "_")), contenders, arguments.rounds)


if __name__ == "__main__":
    main()
