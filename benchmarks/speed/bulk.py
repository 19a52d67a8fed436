"""Bulk prediction of a run's test queries.

linkwell's time is a whole job: it loads the bundle, reads a file and writes one. The others' is
their loop alone, at batch 256, from names in memory to names in memory.
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

import linkwell
from benchmarks.speed.baseline import Baseline, eager
from benchmarks.speed.conve import PykeenConvE, with_matrix_product
from benchmarks.workload import K, held_out_queries, write_queries
from linkwell_training.runs.storage import Run


def compare(run: Path, bundle: Path, device: torch.device, rounds: int) -> dict[str, float]:
    """Median queries a second."""
    queries = held_out_queries(run, both_sides=True)
    conve = Baseline(run, device)
    conve.model = PykeenConvE(Run.open(run).dataset, device).scores  # its speed needs no training
    loops = {
        "PyTorch": Baseline(run, device),
        "PyTorch, shifted copies": Baseline(run, device, optimised=True),
        "PyKEEN ConvE": conve,
    }
    jobs = {name: partial(eager, baseline, queries) for name, baseline in loops.items()}
    jobs["PyKEEN ConvE, matrix product"] = with_matrix_product()(partial(eager, conve, queries))
    with tempfile.TemporaryDirectory() as scratch:
        file = write_queries(Path(scratch, "queries.tsv"), queries)

        def predict(suffix: str, **options: bool) -> int:
            out, asked = Path(scratch, f"answers{suffix}"), {"k": K, "device": device.type}
            return linkwell.predict(bundle, file, out=out, force=True, **asked, **options).queries

        jobs["linkwell"] = partial(predict, ".tsv")
        jobs["linkwell, --no-rerank --exact"] = partial(predict, ".tsv", rerank=False, exact=True)
        jobs["linkwell, --no-rerank"] = partial(predict, ".tsv", rerank=False)
        for suffix in (".jsonl", ".parquet"):
            jobs[f"linkwell, --no-rerank, to {suffix}"] = partial(predict, suffix, rerank=False)
        rates = {name: [] for name in jobs}
        for _ in range(rounds):
            for name, job in jobs.items():
                started = time.perf_counter()
                rates[name].append(job() / (time.perf_counter() - started))
    return {name: statistics.median(own) for name, own in rates.items()}
