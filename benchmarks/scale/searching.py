"""linkwell's searches beside FAISS's own fast forms, on one thread and a run's test queries.

Recall is of the flat index's results. The searches take turns in every round.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.workload import K, machine, parser
from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.ranking.options import LoadOptions
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY, NOTHING, in_order, is_excluded, rows_of
from linkwell_serving.backends.flat import CpuFlat, FlatSearch
from linkwell_serving.backends.scan import Scan
from linkwell_serving.predictor import Predictor
from linkwell_training.runs.storage import Run

QUERIES, ROUNDS = 2048, 3
TIMED = {1: 256, 256: 1024}  # the queries that are timed at each batch size
REFINED_PER_RESULT = 2, 4, 16
COLUMNS_PER_CODE = 2  # of 4 bits
WIDTH_MULTIPLE = 8  # which FAISS's vector instructions need
TRAINING_ROWS = 2**16

Search = Callable[[Floats, int, Pairs], tuple[Ids, Floats]]


def padded(vectors: Floats) -> Floats:
    wider = np.zeros((len(vectors), vectors.shape[1] + -vectors.shape[1] % WIDTH_MULTIPLE), "f4")
    wider[:, : vectors.shape[1]] = vectors
    return wider


def search_faiss(index, parameters, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
    """Exclusions apply afterwards. Queries are grouped by depth, so that a hub slows no other."""
    vectors, counts = padded(vectors), np.bincount(excluded[0], minlength=len(vectors))
    if not counts.any():
        scores, ids = index.search(vectors, k, params=parameters)
        return ids, scores
    depths = k * 2 ** np.ceil(np.log2(1 + counts / k)).astype(int)
    ids, scores = np.empty((len(vectors), k), np.int64), np.empty((len(vectors), k), np.float32)
    for depth in np.unique(depths).tolist():
        rows = np.flatnonzero(depths == depth)
        values, found = index.search(vectors[rows], depth, params=parameters)
        dropped = is_excluded(found, rows_of(excluded, rows, len(vectors)))
        found[dropped], values[dropped] = NO_ENTITY, -np.inf
        ids[rows], scores[rows] = in_order(found, values, k)
    return ids, scores


def faiss_searches(table: Floats) -> dict[str, Search]:
    table, product = padded(table), faiss.METRIC_INNER_PRODUCT
    width = table.shape[1]
    scalar = faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_8bit, product)
    refined = faiss.IndexRefineFlat(
        faiss.IndexPQFastScan(width, width // COLUMNS_PER_CODE, 4, product)
    )
    scalar.train(table)
    refined.train(np.ascontiguousarray(table[:: max(1, len(table) // TRAINING_ROWS)]))
    for index in (scalar, refined):
        index.add(table)
    searches = {"FAISS 8-bit scalar quantiser": partial(search_faiss, scalar, None)}
    for factor in REFINED_PER_RESULT:
        parameters = faiss.IndexRefineSearchParameters(k_factor=factor)
        name = f"FAISS PQ fast scan, refining {factor} k"
        searches[name] = partial(search_faiss, refined, parameters)
    return searches


def linkwell_searches(model: Predictor) -> dict[str, Search]:
    table, scorer = model.bundle.contents.table, model.scorer
    searches = {"FAISS flat, float32": FlatSearch(table, CpuFlat(table, 1)).search}
    if scorer.approximation and scorer.approximation.tight_scan:
        searches["8-bit scan, exact"] = Scan(Table(table)).search
    searches["8-bit scan, as exported"] = scorer.whole.search
    if scorer.shortlist:
        name = "inverted file" if model.bundle.lists else "narrow scan"
        searches[name] = scorer.shortlist.search
    return searches


def compare(run: Path, bundle: Path, unfiltered: bool = False) -> dict[str, dict[str, float]]:
    """Known answers are left out, but for the test fact's own. Export tuned on other facts."""
    model = Predictor(bundle, LoadOptions(device="cpu"), threads=1)
    facts = fully_known(Run.open(run).dataset.test)
    queries = Evaluator(model.ranker, facts).queries_of(facts)
    entities, relations, answers = np.random.default_rng(0).permutation(queries)[:QUERIES].T.copy()
    vectors = model.scorer.encode(entities, relations)
    rows, others = NOTHING if unfiltered else model.knowledge.excluded(entities, relations)
    excluded = rows[others != answers[rows]], others[others != answers[rows]]

    def batches(count: int, size: int) -> list[tuple]:
        parts = (np.arange(at, min(at + size, count)) for at in range(0, count, size))
        return [(vectors[own], K, rows_of(excluded, own, len(vectors))) for own in parts]

    def found_by(search: Search, asked: list[tuple]) -> Ids:
        return np.concatenate([search(*batch)[0] for batch in asked])

    searches = linkwell_searches(model) | faiss_searches(model.bundle.contents.table)
    found = {name: found_by(own, batches(len(vectors), 256)) for name, own in searches.items()}
    best = found["FAISS flat, float32"]
    figures = {
        name: {
            f"recall@{K}": (best[:, :, None] == ids[:, None]).any(axis=2).mean(),
            f"MRR@{K}": ((ids == answers[:, None]) / np.arange(1, K + 1)).sum(axis=1).mean(),
        }
        for name, ids in found.items()
    }
    for size, most in TIMED.items():
        count, seconds = min(most, len(vectors)), defaultdict(list)
        asked = batches(count, size)
        with threadpool_limits(1):
            for name in [*searches] * ROUNDS:
                started = time.perf_counter()
                found_by(searches[name], asked)
                seconds[name].append(time.perf_counter() - started)
        for name, own in seconds.items():
            figures[name][f"ms a query at batch {size}"] = 1000 * statistics.median(own) / count
    return figures


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--unfiltered", action="store_true", help="leave no known answer out")
    for name, figures in compare(**vars(options.parse_args())).items():
        print(f"{name:<36}" + ", ".join(f"{value:.4g} {what}" for what, value in figures.items()))
    print(machine())


if __name__ == "__main__":
    main()
