"""Takes a generated graph through the whole pipeline, and gives each stage's time and memory.

Each step has a process of its own. Its figures are kept in --out, and it is not repeated.
"""

import argparse
import json
import multiprocessing
import resource
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import linkwell
from benchmarks.scale import searching, synthetic
from benchmarks.workload import K

FACTS_PER_ENTITY = 10
STAGES = {
    "gathering candidates": "fitting the re-ranker",
    "calibrating": "fitting the re-ranker",
    "checking the re-ranker": "fitting the re-ranker",
}


class Meter:
    """Gives the time since the last report, and the peak memory, to the stage that reports."""

    def __init__(self) -> None:
        self.stages, self._peak, self._last = {}, 0, time.monotonic()
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        process = psutil.Process()
        while True:
            self._peak = max(self._peak, process.memory_info().rss)
            time.sleep(0.02)

    def report(self, stage: str) -> None:
        now, figures = time.monotonic(), self.stages.setdefault(stage, {"s": 0, "MB": 0})
        figures["s"] += now - self._last
        figures["MB"] = max(figures["MB"], self._peak / 1e6)
        self._last, self._peak = now, 0


def generate(out: Path, entities: int) -> dict:
    synthetic.write(out / "facts.tsv", synthetic.generate(entities, FACTS_PER_ENTITY * entities))
    return {}


def train(out: Path, time_limit: str) -> dict:
    meter = Meter()

    def note(progress) -> None:
        stage = STAGES.get(progress.task, progress.task)
        meter.report(stage if meter.stages else "reading, splitting, indexing")

    result = linkwell.train(
        out / "facts.tsv", out / "run", time_limit=time_limit, force=True, on_progress=note
    )
    meter.report("training on all facts")
    test = result.main_evaluation
    meter.stages["training"] |= {"epochs": result.epochs}
    meter.stages["measuring"] |= {
        "test facts": test.facts,
        "MRR of linkwell's answers": test.as_served.mrr,
        "MRR of the embeddings only": test.overall.mrr,
        "MRR of the most frequent": test.details.baseline.mrr,
    }
    return meter.stages


def export(out: Path) -> dict:
    meter = Meter()
    print(*linkwell.export(out / "run", out / "bundle", force=True).findings, sep="\n")
    meter.report("export")
    return meter.stages


def search(out: Path) -> dict:
    return searching.compare(out / "run", out / "bundle")


def serve(out: Path) -> dict:
    sizing = linkwell.bench(out / "bundle", k=K)
    figures = {
        "s to start": sizing.start_seconds,
        "MB": sizing.memory_bytes / 1e6,
        "MB at most": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6,
        "ms for one caller": sizing.by_callers[1].median_ms,
        "calls/s for 64": sizing.by_callers[64].answers_per_second,
    }
    return {"serving": figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--time-limit", default="20m", help="of the training")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    given = {generate: [arguments.entities], train: [arguments.time_limit]}
    for step in (generate, train, export, search, serve):
        kept = arguments.out / f"{step.__name__}.json"
        if not kept.exists():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                stages = process.submit(step, arguments.out, *given.get(step, ())).result()
            kept.write_text(json.dumps(stages))
        for stage, figures in json.loads(kept.read_text()).items():
            shown = ", ".join(f"{value:,.4g} {name}" for name, value in figures.items())
            print(f"{stage:<36}{shown}", flush=True)


if __name__ == "__main__":
    main()
