"""Compares the warm, cold and random searches for a cell at equal time, on validation data.

Each search has one core. Finished ones are kept in --out, so a second call continues.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.workload import machine
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.pairs import read_pairs
from linkwell_core.system.clock import Clock
from linkwell_core.system.devices import usable_cores
from linkwell_training.alignment.graphs import Side
from linkwell_training.alignment.joint_cell import JointTask, alignment_settings
from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.models.cell import Cell
from linkwell_training.runs.settings import settings_for
from linkwell_training.search.cells import (
    SEARCH_SETTINGS,
    Draw,
    Strategy,
    score_cell,
    search_cells,
)
from linkwell_training.search.trial import LinkPrediction, TrialData

STRATEGIES = get_args(Strategy)
# For each graph: its folder, the seeds, and the seconds of a search and of a trial.
GRAPHS = {
    "UMLS": ("umls", 5, 50, 2),
    "Kinship": ("kinship", 5, 50, 2),
    "DBP-WD": ("align/dbp-wd", 1, 240, 15),
    "EN-DE": ("align/en-de", 1, 240, 15),
}
PUBLISHED = {"DBP-WD": ("RSN, as published (test)", 0.390)}
COLOURS = dict(zip(STRATEGIES, ("#d55e00", "#0072b2", "#009e73"), strict=True))
CPU = torch.device("cpu")


def task_for(folder: Path, seed: int):
    if not (folder / "seeds.tsv.gz").exists():
        dataset = load_dataset(folder, seed)
        chosen = {"model": "interstellar", "seed": seed}
        settings = settings_for(Shape.of(dataset), chosen, SEARCH_SETTINGS)
        data = TrialData(replace(dataset, test=dataset.test[:0]), len(dataset.valid), "cpu")
        return LinkPrediction(data, settings, CPU)
    rng = np.random.default_rng(seed)
    sides = tuple(Side.read(folder / f"{s}.tsv.gz", ReadOptions(), rng) for s in ("left", "right"))
    seeds, valid = (
        read_pairs(folder / f"{name}.tsv.gz", sides[0].names, sides[1].names).ids
        for name in ("seeds", "valid")
    )
    return JointTask(sides, seeds, valid, alignment_settings(SEARCH_SETTINGS | {"seed": seed}), CPU)


def search(data: Path, out: Path, graph: str, seed: int, strategy: str) -> list[dict]:
    path = out / f"{graph}-{strategy}-{seed}.json"
    if not path.exists():
        folder, _, seconds, each = GRAPHS[graph]
        torch.set_num_threads(1)
        task, rng = task_for(data / folder, seed), np.random.default_rng(seed)
        score_cell(task, Draw(Cell(), None), 0.1, rng)  # pays for PyTorch's start-up
        began = time.monotonic()
        trials = [
            {"at": time.monotonic() - began, "hits_at_1": t.hits_at_1, "cell": str(t.draw.cell)}
            for t in search_cells(task, strategy, each, Clock(seconds), rng)
        ]
        path.write_text(json.dumps(trials, indent=1))
    return json.loads(path.read_text())


def best_by(times: np.ndarray, trials: list[dict]) -> np.ndarray:
    best = np.maximum.accumulate([0, *(trial["hits_at_1"] for trial in trials)])
    return best[np.searchsorted([trial["at"] for trial in trials], times, "right")]


def report(results: dict, plot: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    print("graph    strategy  trials  best Hits@1 (range)   at half time  mean trial")
    for graph, axes in zip(GRAPHS, figure.subplots(2, 2).flat, strict=True):
        _, seeds, seconds, _ = GRAPHS[graph]
        times = np.linspace(0, seconds, 401)
        for strategy, colour in COLOURS.items():
            runs = [results[graph, seed, strategy] for seed in range(seeds)]
            curves = np.stack([best_by(times, trials) for trials in runs])
            axes.plot(times, curves.mean(0), color=colour, label=strategy)
            axes.fill_between(times, curves.min(0), curves.max(0), color=colour, alpha=0.13, lw=0)
            scores, ends = [t["hits_at_1"] for trials in runs for t in trials], curves[:, -1]
            print(
                f"{graph:8} {strategy:8} {len(scores) / seeds:7.0f}  {ends.mean():.3f} "
                f"({ends.min():.3f} to {ends.max():.3f})  {curves[:, 200].mean():11.3f}  "
                f"{np.mean(scores):10.3f}"
            )
        if graph in PUBLISHED:
            label, score = PUBLISHED[graph]
            axes.axhline(score, color="black", linestyle="--", linewidth=1, label=label)
        about = f"mean and range of {seeds} seeds" if seeds > 1 else "one seed"
        axes.set(title=f"{graph}: {about}", xlabel="Seconds", ylabel="Best validation Hits@1")
        axes.set(xlim=(0, seconds), ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend(loc="center right" if graph in PUBLISHED else "lower right")
    figure.savefig(plot, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds umls, kinship, align/dbp-wd and align/en-de")
    parser.add_argument("--out", type=Path, required=True, help="a folder for trials and the plot")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    keys = [
        (graph, seed, strategy)
        for graph, (_, seeds, _, _) in GRAPHS.items()
        for seed, strategy in product(range(seeds), STRATEGIES)
    ]
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        futures = {key: pool.submit(search, arguments.data, arguments.out, *key) for key in keys}
    report({key: f.result() for key, f in futures.items()}, arguments.out / "strategies.png")
    print(f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
