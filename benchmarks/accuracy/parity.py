"""Compares a bundle's exact answers and MRR with PyTorch's, on all of a run's test queries."""

import linkwell
from benchmarks.speed.baseline import Baseline
from benchmarks.workload import K, held_out_queries, parser

# Two entities whose PyTorch scores are this close may come in either order.
ROUNDING = 1e-4


def main() -> None:
    options = parser(__doc__)
    options.add_argument("data", help="the split folder that the run was trained on")
    arguments = options.parse_args()
    baseline = Baseline(arguments.run)
    predictor = linkwell.load(arguments.bundle, rerank=False, exact=True)
    queries, ids = (
        held_out_queries(arguments.run, both_sides=True),
        baseline.vocabulary.entities.ids,
    )

    same = tied = 0
    largest = 0.0
    for start in range(0, len(queries), 256):
        batch = queries[start : start + 256]
        for row, answer in zip(
            baseline.scores(batch), predictor.predict_batch(batch, K), strict=True
        ):
            ours, best = [ids[p.entity] for p in answer.predictions], row.topk(K)
            theirs = row[ours].tolist()
            largest = max(
                largest,
                *(abs(p.score - s) for p, s in zip(answer.predictions, theirs, strict=True)),
            )
            if ours == best.indices.tolist():
                same += 1
            elif (row[ours] - best.values).abs().max() <= ROUNDING:
                tied += 1
    print(f"{len(queries):,} queries: the same top {K} for {same:,}")
    print(f"differing only among scores within {ROUNDING:g}: {tied:,}")
    print(f"differing otherwise: {len(queries) - same - tied:,}")
    print(f"largest score difference: {largest:.1e}")
    of_run = linkwell.evaluate(arguments.run).overall.mrr
    of_bundle = linkwell.evaluate(arguments.bundle, arguments.data, exact=True).overall.mrr
    print(
        f"MRR: PyTorch {of_run:.6f}, bundle {of_bundle:.6f}, apart by {abs(of_run - of_bundle):.1e}"
    )


if __name__ == "__main__":
    main()
