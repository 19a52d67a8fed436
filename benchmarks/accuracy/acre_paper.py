"""Runs the AcrE paper's experiments without re-ranking, and prints our tables beside its own.

Each run is kept in --out and resumed, so the script can be stopped, or split with --only. The
tables cover the runs that are complete.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import linkwell
from benchmarks.workload import machine
from linkwell_core.evaluation.metrics import Metrics
from linkwell_training.models.building import build_model
from linkwell_training.runs.storage import MANIFEST, Run

PUBLISHED = Path(__file__).with_name("published")
ABLATION_EPOCHS = 1  # equal time would favour whichever variant takes the cheapest steps

Figures = tuple[float, float, float, float]  # MRR, and Hits@1, 3 and 10


@dataclass(frozen=True)
class Experiment:
    graph: str
    form: str
    paper: Figures
    time_limit: str | None = None  # None for an ablation
    variant: str = ""
    acre: dict = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.graph, self.form, self.variant)))


RESULTS = (
    Experiment("kinship", "serial", (0.864, 0.787, 0.931, 0.987), "20m"),
    Experiment("kinship", "parallel", (0.864, 0.785, 0.939, 0.984), "20m"),
    Experiment("fb15k-237", "serial", (0.352, 0.260, 0.388, 0.537), "20m"),
    Experiment("fb15k-237", "parallel", (0.358, 0.266, 0.393, 0.545), "40m"),
    Experiment("wn18rr", "parallel", (0.459, 0.422, 0.473, 0.532), "30m"),
    Experiment("wn18", "serial", (0.950, 0.946, 0.953, 0.959), "50m"),
)
_NO_RESIDUAL = {"variant": "no-residual", "acre": {"residual": False}}
ABLATIONS = (
    Experiment("fb15k-237", "serial", RESULTS[2].paper, variant="whole"),
    Experiment("fb15k-237", "serial", (0.351, 0.258, 0.386, 0.537), **_NO_RESIDUAL),
    Experiment("fb15k-237", "parallel", RESULTS[3].paper, variant="whole"),
    Experiment("fb15k-237", "parallel", (0.355, 0.261, 0.390, 0.541), **_NO_RESIDUAL),
    Experiment(
        "fb15k-237", "parallel", (0.356, 0.265, 0.389, 0.541), None, "add", {"combine": "add"}
    ),
)
SIDES = {
    ("serial", "head"): (0.254, 0.166, 0.279, 0.434),
    ("serial", "tail"): (0.451, 0.353, 0.497, 0.642),
    ("parallel", "head"): (0.261, 0.173, 0.286, 0.442),
    ("parallel", "tail"): (0.455, 0.358, 0.499, 0.647),
}
MILLIONS_OF_PARAMETERS = {"serial": 5.61, "parallel": 6.22}
METRICS = "MRR | Hits@1 | Hits@3 | Hits@10"


def train(experiment: Experiment, arguments: argparse.Namespace) -> None:
    config = {"model": f"acre-{experiment.form}", "rerank": False, "acre": experiment.acre}
    if experiment.time_limit is None:
        config["epochs"] = ABLATION_EPOCHS
    elif arguments.published:
        config = PUBLISHED / f"{experiment.name}.toml"
    else:
        config["time_limit"] = experiment.time_limit
    data, out = arguments.data / experiment.graph, arguments.out / experiment.name
    result = linkwell.train(data, out, config=config, device=arguments.device, resume=True)
    print(f"{experiment.name}: {result.seconds:,.0f} s on {machine()}", flush=True)


def beside(ours: Metrics, paper: Figures) -> str:
    figures = ours.mrr, ours.hits_at_1, ours.hits_at_3, ours.hits_at_10
    return " | ".join(f"{a:.3f} ({b:.3f})" for a, b in zip(figures, paper, strict=True))


def print_table(header: str, rows: list[str]) -> None:
    print(f"\n| {header} |\n|{'---|' * len(header.split('|'))}")
    for row in rows:
        print(f"| {row} |")


def print_tables(out: Path) -> None:
    results, ablations, sides, sizes = [], [], [], {}
    for experiment in (*RESULTS, *ABLATIONS):
        if not (out / experiment.name / MANIFEST).is_file():
            continue
        run = Run.open(out / experiment.name)
        if (result := run.result()).status != "complete":
            continue
        test, form = result.evaluations["test"], experiment.form
        if test.facts < len(run.dataset.test):
            test = linkwell.evaluate(run.path)
        row = f"{result.epochs:.1f} | {result.seconds:,.0f} s | "
        row += beside(test.overall, experiment.paper)
        if experiment.variant:
            ablations.append(f"{form} | {experiment.variant} | {row}")
            continue
        results.append(f"{experiment.graph} | {form} | {row}")
        if experiment.graph == "fb15k-237":
            for side in ("head", "tail"):
                sides.append(f"{form} | {side} | {beside(test.by_side[side], SIDES[form, side])}")
            model = build_model(run.settings, run.dataset.vocabulary)
            sizes[form] = sum(parameter.numel() for parameter in model.parameters())
    print("\nFiltered test metrics of the embeddings only, with the paper's in brackets.")
    print_table(f"Graph | Form | Epochs | Time | {METRICS}", results)
    print_table(f"Form | Predicting | {METRICS}", sides)
    print_table(f"Form | Variant | Epochs | Time | {METRICS}", ablations)
    rows = [f"{form} | {n:,} | {MILLIONS_OF_PARAMETERS[form]}M" for form, n in sizes.items()]
    print_table("Form | Parameters | In the paper", rows)


def main() -> None:
    experiments = {experiment.name: experiment for experiment in (*RESULTS, *ABLATIONS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a split folder for each graph")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=experiments, default=list(experiments))
    parser.add_argument("--published", action="store_true", help="the authors' settings, for a GPU")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for experiment in map(experiments.get, arguments.only):
        if (arguments.data / experiment.graph).is_dir():
            train(experiment, arguments)
        else:
            print(f"{experiment.name}: not run, since {arguments.data} has no {experiment.graph}")
    print_tables(arguments.out)


if __name__ == "__main__":
    main()
