"""Bulk prediction without re-ranking, against eager PyTorch at batch 256, on a run's test queries.

linkwell's time is a whole job: it loads the bundle, reads a file and writes one. The baseline's
is its loop alone, from names in memory to names in memory.
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import linkwell
from baseline import Baseline
from workload import K, held_out_queries, machine, parser, write_queries


def eager(baseline: Baseline, queries: list[linkwell.Query]) -> None:
    for start in range(0, len(queries), 256):
        baseline.predict(queries[start : start + 256], K)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=3)
    arguments = options.parse_args()
    queries = held_out_queries(arguments.run, both_sides=True)

    with tempfile.TemporaryDirectory() as scratch:
        file = write_queries(Path(scratch, "queries.tsv"), queries)
        jobs = {
            "PyTorch": partial(eager, Baseline(arguments.run), queries),
            "PyTorch, shifted copies": partial(eager, Baseline(arguments.run, True), queries),
        }
        predict = partial(linkwell.predict, arguments.bundle, file, k=K, rerank=False, force=True)
        for suffix in (".tsv", ".csv", ".jsonl", ".parquet"):
            jobs[f"linkwell to {suffix}"] = partial(predict, out=Path(scratch, f"answers{suffix}"))
        seconds = {name: [] for name in jobs}
        for _ in range(arguments.rounds):
            for name, job in jobs.items():
                started = time.perf_counter()
                job()
                seconds[name].append(time.perf_counter() - started)

    print(f"{len(queries):,} queries, k = {K}; median of {arguments.rounds} rounds; {machine()}")
    rates = {name: len(queries) / statistics.median(times) for name, times in seconds.items()}
    for name, rate in rates.items():
        print(f"{name:<25} {rate:>7,.0f} queries/s {rate / rates['PyTorch']:>6.2f}x")


if __name__ == "__main__":
    main()
