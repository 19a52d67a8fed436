"""linkwell beside PyTorch, PyKEEN and this machine's limits.

PyTorch serves an AcrE run, and linkwell any bundle of the same graph.

It prints its figures, and keeps them in --out with a plot. The parts bulk and training need
`pip install pykeen`.
"""

import json
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure

from benchmarks.speed import calling
from benchmarks.workload import machine, parser
from linkwell_core.bundle.storage import read_bundle
from linkwell_training.fit.hardware import choose_device
from linkwell_training.runs.storage import Run

PARTS = "bulk", "grpc", "training"
CONVE_MRR = 0.325  # on FB15k-237, as Dettmers et al. published it


def product_rate(device: torch.device) -> float:
    """Multiply-adds a second, of large float32 matrices."""
    size, seconds = 8192 if device.type == "cuda" else 2048, []
    matrix = torch.randn(size, size, device=device)
    for _ in range(8):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return size**3 / min(seconds)


def accuracies(run: Run, metrics: dict[str, float]) -> dict[str, float]:
    """The test MRR of the contenders in the plot."""
    return {
        "linkwell": metrics["test_reranked_mrr"],
        "linkwell, --no-rerank": metrics["test_mrr"],
        "PyTorch": run.result().evaluations["test"].overall.mrr,
        "PyKEEN ConvE": CONVE_MRR,
        "PyKEEN ConvE, matrix product": CONVE_MRR,
    }


def show(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = [*next(iter(rows.values()))]
    print(f"\n{title:<40}" + "".join(f"{name:>{max(10, len(name) + 2)}}" for name in columns))
    for name, row in rows.items():
        cells = (f"{row[c]:>{max(10, len(c) + 2)},.{0 if row[c] >= 100 else 3}f}" for c in columns)
        print(f"{name:<40}" + "".join(cells), flush=True)


def plot(figures: dict, path: Path) -> None:
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    rates, latency, training = figure.subplots(1, 3)
    for name, mrr in figures.get("mrr", {}).items():
        point, is_ours = (figures["bulk"][name], mrr), name.startswith("linkwell")
        rates.semilogx(*point, "o", color="C0" if is_ours else "C7", markersize=8)
        rates.annotate(name, point, (0, 8), textcoords="offset points", ha="center")
    rates.set(title="Bulk", xlabel="queries a second", ylabel="test MRR", xmargin=0.3, ymargin=0.15)
    for at, (name, points) in enumerate(figures.get("rates", {}).items()):
        for key, style, label in (("median_ms", "o-", name), ("p99_ms", ":", None)):
            xs, ys = ([point[k] for point in points] for k in ("answers_per_second", key))
            latency.loglog(xs, ys, style, color=f"C{at}", label=label, markersize=3)
    latency.set(title="gRPC latency: p50, and p99 dotted", xlabel="calls a second", ylabel="ms")
    for name, points in figures.get("training", {}).items():
        training.plot(*zip(*points, strict=True), "o-", label=name, markersize=3)
    training.set(title="Training", xlabel="seconds", ylabel="validation MRR", xlim=0)
    for axes in (latency, training):
        if axes.lines:
            axes.legend(fontsize=7)
        else:
            axes.remove()
    figure.savefig(path, dpi=100, bbox_inches="tight")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--out", type=Path, required=True)
    options.add_argument("--only", choices=PARTS, action="append")
    options.add_argument("--device", default="auto")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--seconds", type=float, default=3, help="of each load on a server")
    options.add_argument("--training-seconds", type=float, default=420, help="for PyKEEN")
    arguments = options.parse_args()
    device, run = choose_device(arguments.device), Run.open(arguments.run)
    arguments.out.mkdir(parents=True, exist_ok=True)
    kept, models = arguments.out / "figures.json", (arguments.run, arguments.bundle)
    figures, parts = json.loads(kept.read_text()) if kept.exists() else {}, arguments.only or PARTS
    print(f"{machine()}; on {device.type}")

    if "bulk" in parts:
        from benchmarks.speed import bulk

        figures["bulk"] = rates = bulk.compare(*models, device, arguments.rounds)
        limit, contents = product_rate(device), read_bundle(arguments.bundle).contents
        rates[f"A float32 scan alone, at {limit / 1e9:,.0f} G/s"] = limit / contents.table.size
        figures["mrr"] = accuracies(run, contents.metrics)
        baselines = "PyTorch", "PyKEEN ConvE, matrix product"
        rows = {
            n: {"queries/s": r} | {f"x {o}": r / rates[o] for o in baselines}
            for n, r in rates.items()
        }
        show("Bulk", rows)
    if "grpc" in parts:
        figures["grpc"], figures["rates"] = calling.compare(
            *models, device.type, arguments.seconds, arguments.rounds
        )
        show(f"gRPC, {calling.CALLERS} callers", figures["grpc"])
        for name, points in figures["rates"].items():
            show(
                name,
                {f"at {s:.0%} of its peak": p for s, p in zip(calling.SHARES, points, strict=True)},
            )
    if "training" in parts:
        from benchmarks.speed import learning

        figures["training"] = learning.race(run.dataset, arguments.training_seconds, device)
        for name, points in figures["training"].items():
            show(name, {f"{seconds:,.0f} s": {"validation MRR": mrr} for seconds, mrr in points})
    kept.write_text(json.dumps(figures, indent=2))
    plot(figures, arguments.out / "speed.png")


if __name__ == "__main__":
    main()
