"""What re-ranking gains and costs: a bundle's test accuracy and bulk speed, with and without it."""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import linkwell
from benchmarks.workload import K, held_out_queries, machine, parser, write_queries
from linkwell_core.graph.vocabulary import fully_known
from linkwell_training.runs.storage import Run

MODES = {"re-ranked": True, "not re-ranked": False}


def print_accuracy(bundle: Path, data: Path) -> None:
    evaluation = linkwell.evaluate(bundle, data)
    print(f"embeddings only: {evaluation.overall}")
    error = evaluation.calibration_error
    print(f"linkwell's answers: {evaluation.as_served}, calibration error {error:.4f}")
    if evaluation.without_reranking:
        error = evaluation.calibration_error_without_reranking
        print(f"without re-ranking: {evaluation.without_reranking}, calibration error {error:.4f}")


def print_callers_view(run: Path, bundle: Path) -> None:
    """Evaluation takes a query's other test answers out before it gathers candidates. Here nothing
    knows the test facts until the answers are back, and one past the first 200 is a miss.
    """
    dataset, predictor = Run.open(run).dataset, linkwell.load(bundle)
    entities, relations = dataset.vocabulary.entities.names, dataset.vocabulary.relations.names
    wanted = defaultdict(set)
    for head, relation, tail in fully_known(dataset.test).tolist():
        wanted[linkwell.Query(entities[head], relations[relation])].add(entities[tail])
        wanted[linkwell.Query(None, relations[relation], entities[tail])].add(entities[head])
    queries, total = list(wanted), 0.0
    for start in range(0, len(queries), 256):
        batch = queries[start : start + 256]
        for query, (predictions, _) in zip(batch, predictor.predict_batch(batch, 200), strict=True):
            places = [at for at, p in enumerate(predictions) if p.entity in wanted[query]]
            total += sum(1 / (place - found + 1) for found, place in enumerate(places))
    print(f"MRR from predict_batch, filtered afterwards: {total / (2 * len(dataset.test)):.4f}")


def print_speed(run: Path, bundle: Path, rounds: int) -> None:
    queries = held_out_queries(run, both_sides=True)
    seconds = {mode: [] for mode in MODES}
    with tempfile.TemporaryDirectory() as scratch:
        file = write_queries(Path(scratch, "queries.tsv"), queries)
        for _ in range(rounds):
            for mode, rerank in MODES.items():
                started = time.perf_counter()
                out = Path(scratch, "answers.parquet")
                linkwell.predict(bundle, file, out=out, k=K, rerank=rerank, force=True)
                seconds[mode].append(time.perf_counter() - started)
    each = {mode: 1000 * statistics.median(seconds[mode]) / len(queries) for mode in MODES}
    times = ", ".join(f"{mode} {ms:.3f}" for mode, ms in each.items())
    added = each["re-ranked"] - each["not re-ranked"]
    print(f"ms a query in bulk: {times}, added {added:.3f}; {len(queries):,} queries; {machine()}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("data", type=Path, help="the split folder that the run was trained on")
    options.add_argument("--rounds", type=int, default=3, help="of the speed test; 0 skips it")
    arguments = options.parse_args()
    print_accuracy(arguments.bundle, arguments.data)
    print_callers_view(arguments.run, arguments.bundle)
    if arguments.rounds:
        print_speed(arguments.run, arguments.bundle, arguments.rounds)


if __name__ == "__main__":
    main()
