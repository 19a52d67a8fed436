"""How far suggestions, probabilities and the audit can be trusted, through the public functions.

Each trial prepares its data in --work, and trains there unless it finds a bundle.
"""

import argparse
import csv
import random
import shutil
import statistics
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet
from scipy.stats import rankdata

import linkwell
from benchmarks.workload import machine
from linkwell_core.io.sources import read_source

GENDER = "/people/person/gender"


class Trial:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.data, self.work, self.seed = arguments.data, arguments.work, arguments.seed
        self._training = {"time_limit": arguments.time_limit, "model": arguments.model}
        self.work.mkdir(parents=True, exist_ok=True)

    def bundle(self, name: str, data: Path) -> Path:
        run, bundle = self.work / f"{name}-run", self.work / f"{name}-bundle"
        if not bundle.exists():
            result = linkwell.train(data, run, resume=True, **self._training)
            print(f"{name}: test MRR {result.main_evaluation.as_served.mrr:.3f}")
            linkwell.export(run, bundle)
        return bundle

    def rows(self, verb, *arguments, **options) -> list[dict]:
        out = self.work / "out.parquet"
        verb(*arguments, out=out, force=True, **options)
        return pyarrow.parquet.read_table(out).to_pylist()

    def file(self, name: str, rows) -> Path:
        (self.work / name).write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
        return self.work / name


def facts_in(path: Path) -> list[tuple]:
    return [*map(tuple, read_source(path).splits["train"])]


def fact_of(row: dict) -> tuple:
    return row["head"], row["relation"], row["tail"]


def hits_of(rows: list[dict], hidden: set) -> np.ndarray:
    """A row with a mirror stands for both directions."""
    return np.array(
        [fact_of(r) in hidden or (r["tail"], r.get("mirror"), r["head"]) in hidden for r in rows]
    )


def print_bands(rows: list[dict], hidden: set) -> None:
    chances, hits = np.array([row["probability"] for row in rows]), hits_of(rows, hidden)
    worst = -1.0
    for band in np.unique((10 * chances).astype(int)):
        own = (10 * chances).astype(int) == band
        claimed, found = chances[own].mean(), hits[own].mean()
        worst = max(worst, claimed - found)
        print(
            f"  from {band / 10:.1f}: {own.sum():6,} claim {claimed:.3f}, {found:.3f} were hidden"
        )
    print(f"the most that a band overstates: {worst:.3f}")


def area_under_curve(higher, lower) -> float:
    """The chance that one of the first is above one of the second; a tie counts half."""
    ranks = rankdata(np.concatenate([higher, lower]))[: len(higher)]
    return (ranks.mean() - (len(higher) + 1) / 2) / len(lower)


def freebase(trial: Trial) -> None:
    bundle, splits = trial.bundle("freebase", trial.data), read_source(trial.data).splits
    started, test = time.perf_counter(), {*map(tuple, splits["test"])}
    rows = trial.rows(linkwell.suggest, bundle)
    print(f"the whole graph: {time.perf_counter() - started:.0f} s; {machine()}")
    print(f"test facts among the best 2,000: {hits_of(rows[:2000], test).mean():.1%}")
    print_bands(rows, test)
    genders = {h: t for s in ("train", "valid") for h, r, t in splits[s] if r == GENDER}
    one, other = (name for name, _ in Counter(genders.values()).most_common(2))
    second = [(person, GENDER, other if own == one else one) for person, own in genders.items()]
    scored = trial.rows(linkwell.score, bundle, trial.file("second.tsv", second))
    model = linkwell.load(bundle)
    answers = model.predict_batch([(person, GENDER) for person in genders], 1)
    print(
        f"of {len(genders):,} people, given a second gender at 0.1 or more: "
        f"{sum((row['probability'] or 0) >= 0.1 for row in scored)} by score, "
        f"{sum(answer.predictions[0].probability >= 0.1 for answer in answers)} by predict"
    )
    sample = random.Random(trial.seed).sample(rows, 1000)
    for side, ask, given, wanted in (
        ("tail", model.predict_tail, "head", "tail"),
        ("head", model.predict_head, "tail", "head"),
    ):
        asked = (ask(r[given], r["relation"], candidates=[r[wanted]])[0] for r in sample)
        gaps = [abs(p.probability - r["probability"]) for p, r in zip(asked, sample, strict=True)]
        median, high = np.quantile(gaps, [0.5, 0.95])
        print(f"a suggestion's {side} query differs by {median:.3f}; 95% by under {high:.3f}")


def air_routes(trial: Trial) -> None:
    with (trial.data / "edges.csv").open(encoding="utf-8") as file:
        edges = [*csv.DictReader(file)]
    routes = {(row["~from"], "route", row["~to"]) for row in edges if row["~label"] == "route"}
    pairs = sorted({min(route, route[::-1]) for route in routes})

    def without(name: str, hidden: set) -> Path:
        (folder := trial.work / name).mkdir(exist_ok=True)
        shutil.copyfile(trial.data / "nodes.csv", folder / "nodes.csv")
        with (folder / "edges.csv").open("w", encoding="utf-8") as file:
            (writer := csv.DictWriter(file, edges[0])).writeheader()
            writer.writerows(e for e in edges if (e["~from"], e["~label"], e["~to"]) not in hidden)
        return trial.bundle(name, folder)

    for percent in (5, 10):
        drawn = random.Random(trial.seed).sample(pairs, len(pairs) * percent // 100)
        hidden = routes & {*drawn, *(pair[::-1] for pair in drawn)}
        rows = trial.rows(linkwell.suggest, without(f"air{percent}", hidden))
        best = rows[:100]
        returns = sum(fact_of(row)[::-1] in routes - hidden for row in best)
        print(
            f"{percent}% of pairs hidden: the best 100 promise "
            f"{sum(row['probability'] for row in best):.0f} hits and have "
            f"{hits_of(best, hidden).sum()}; {returns} of the misses return a one-way route"
        )
        print_bands(rows, hidden)
    drawn = random.Random(trial.seed).sample([p for p in pairs if {p, p[::-1]} <= routes], 200)
    lone = [pair[:: (-1) ** turn] for turn, pair in enumerate(drawn)]
    scores = linkwell.load(bundle := without("air1", {*lone})).score_triples(lone)
    answers = linkwell.load(bundle).predict_batch([fact[:2] for fact in lone], 3)
    found = [f[2] in [p.entity for p in a.predictions] for f, a in zip(lone, answers, strict=True)]
    median = statistics.median(score.probability for score in scores)
    print(
        f"one direction hidden: {np.mean(found):.1%} in the top 3; median probability {median:.2f}"
    )


def codex(trial: Trial) -> None:
    names = "valid", "valid_negatives", "test", "test_negatives"
    valid, wrong, *tests = (facts_in(trial.data / f"{name}.txt") for name in names)
    checked = [(*fact, "true") for fact in valid] + [(*fact, "false") for fact in wrong]
    bundles = {"plain": trial.bundle("codex", trial.data), "checked": trial.work / "checked"}
    file = trial.file("checked.tsv", checked)
    linkwell.export(trial.work / "codex-run", bundles["checked"], checked=file, force=True)
    for name, bundle in bundles.items():
        true, false = (
            np.array([own.probability for own in linkwell.load(bundle).score_triples(facts)])
            for facts in tests
        )
        right = np.append(true >= 0.5, false < 0.5).mean()
        print(f"{name}: AUC {area_under_curve(true, false):.3f}; {right:.1%} right at 0.5")


def planted(trial: Trial) -> None:
    false = facts_in(trial.data / "test_negatives.txt")
    false = {*random.Random(trial.seed).sample(false, 400)}
    facts = sorted({*facts_in(trial.data / "train.txt"), *false})
    trial.bundle("planted", trial.file("planted.tsv", facts))
    started = time.perf_counter()
    rows = trial.rows(linkwell.audit, trial.work / "planted-run", time_limit="5m")
    is_false, places = np.array([fact_of(row) in false for row in rows]), np.arange(len(rows))
    print(
        f"audit: AUC {area_under_curve(places[~is_false], places[is_false]):.3f}, "
        f"{is_false[:400].sum()} planted facts in the worst 400, "
        f"{time.perf_counter() - started:.0f} s; {machine()}"
    )


def genes(trial: Trial) -> None:
    """From the data folder of the Human Phenotype Ontology: OMIM's diseases."""

    def table(name: str) -> list[dict]:
        lines = (trial.data / name).read_text("utf-8").splitlines()
        return [*csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")]

    facts = {
        (r["disease_id"], "has_gene", r["gene_symbol"]) for r in table("genes_to_phenotype.txt")
    }
    signs = (row for row in table("phenotype.hpoa") if row["qualifier"] != "NOT")
    facts |= {(row["database_id"], "has_phenotype", row["hpo_id"]) for row in signs}
    facts = sorted(fact for fact in facts if fact[0].startswith("OMIM") and fact[2] != "-")
    bundle = trial.bundle("genes", trial.file("genes.tsv", facts))
    rows = trial.rows(linkwell.suggest, bundle, relations="has_gene", top=231)
    model = linkwell.load(bundle)
    evidence = [model.explain(*fact_of(row)).evidence for row in rows]
    strong = np.mean([any(not reason.weak for reason in own) for own in evidence])
    print(f"of {len(rows)} genes, {np.mean([*map(bool, evidence)]):.0%} have evidence; ", end="")
    print(f"{strong:.0%} have some that is not weak")


def run_one(description: str, *choices) -> None:
    trials = {trial.__name__: trial for trial in choices}
    options = argparse.ArgumentParser(description=description)
    options.add_argument("trial", choices=trials)
    options.add_argument("data", type=Path, help="the data set's folder")
    options.add_argument("--work", type=Path, required=True)
    options.add_argument("--time-limit", help="of each training")
    options.add_argument("--model")
    options.add_argument("--seed", type=int, default=0, help="picks what is hidden or planted")
    arguments = options.parse_args()
    trials[arguments.trial](Trial(arguments))


if __name__ == "__main__":
    run_one(__doc__, freebase, air_routes, codex, planted, genes)
