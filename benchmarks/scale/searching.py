"""A bundle's inverted file beside two exact searches, on one thread and a run's test queries."""

import statistics
import time
from functools import cache
from pathlib import Path

import numpy as np
from linkwell_serving.exact import FlatSearch
from threadpoolctl import threadpool_limits

from benchmarks.workload import K, parser
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.ranking.top_k import rows_of
from linkwell_serving.predictor import Predictor
from linkwell_training.runs.storage import Run

FACTS, ROUNDS = 1024, 3
TIMED = {1: 256, 256: 1024}  # the queries that are timed at each batch size


def compare(run: Path, bundle: Path) -> dict[str, dict[str, float]]:
    """Known answers are left out, but for the test fact's own. Export tuned on other facts."""
    model = Predictor(bundle, "cpu", threads=1)
    facts = np.random.default_rng(0).permutation(fully_known(Run.open(run).dataset.test))[:FACTS]
    links = np.random.default_rng(0).permutation(
        with_reciprocals(facts, model.known.relation_count)
    )
    entities, relations, answers = links.T.copy()
    evaluator = Evaluator(model.vocabulary, model.known, model.known)
    excluded = evaluator.excluded(entities, relations, answers)
    vectors = model.encoder(entities, relations)

    @cache
    def batches(count: int, size: int) -> list[tuple]:
        parts = (np.arange(at, min(at + size, count)) for at in range(0, count, size))
        return [(vectors[own], K, rows_of(excluded, own, len(links))) for own in parts]

    def found_by(search, count: int, size: int) -> np.ndarray:
        return np.concatenate([search(*batch)[0] for batch in batches(count, size)])

    searches = {
        "flat index, float32": FlatSearch(model.index.table, "cpu", 1).search,
        "scan": model.index.exact.search,
    } | ({"inverted file": model.index.search} if model.index.inverted else {})
    figures, best = {}, found_by(searches["scan"], len(links), 256)
    for name, search in searches.items():
        found = found_by(search, len(links), 256)
        figures[name] = {
            "recall@10": (best[:, :, None] == found[:, None]).any(axis=2).mean(),
            "MRR@10": ((found == answers[:, None]) / np.arange(1, K + 1)).sum(axis=1).mean(),
        }
        for size, count in TIMED.items():
            seconds, count = [], min(count, len(links))
            for _ in range(ROUNDS):
                with threadpool_limits(1):
                    started = time.perf_counter()
                    found_by(search, count, size)
                    seconds.append(time.perf_counter() - started)
            figures[name][f"ms a query at batch {size}"] = 1000 * statistics.median(seconds) / count
    return figures


if __name__ == "__main__":
    for name, figures in compare(**vars(parser(__doc__).parse_args())).items():
        print(f"{name}: " + ", ".join(f"{value:.4g} {what}" for what, value in figures.items()))
