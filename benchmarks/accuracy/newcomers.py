"""Accuracy on entities that the model never saw, through the public functions.

`graphs` takes a folder of GraIL's splits, each with `old`, `given` and `test`. `added` takes a
folder of splits, hides a tenth of its entities from training, and compares with training afresh.
Each trains in --work unless it finds a bundle there.
"""

import random
from pathlib import Path

import linkwell
from benchmarks.accuracy.trust import Trial, run_one
from benchmarks.workload import machine
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.io.sources import read_source


def graphs(trial: Trial) -> None:
    for folder in sorted(path for path in trial.data.iterdir() if path.is_dir()):
        test, given = (next(folder.glob(f"{name}.*")) for name in ("test", "given"))
        found = linkwell.evaluate(trial.bundle(folder.name, folder / "old"), test, given=given)
        print(f"{folder.name}: MRR {found.as_served.mrr:.3f} on the new graph; {machine()}")
        print_bands(found)


def added(trial: Trial) -> None:
    splits = {name: [*own] for name, own in read_source(trial.data).splits.items()}
    entities = sorted({name for fact in splits["train"] for name in fact[::2]})
    hidden = {*random.Random(trial.seed).sample(entities, len(entities) // 10)}
    old = {name: [f for f in own if hidden.isdisjoint(f[::2])] for name, own in splits.items()}
    new = {name: [f for f in own if not hidden.isdisjoint(f[::2])] for name, own in splits.items()}

    def folder(name: str, **parts: list) -> Path:
        (trial.work / name).mkdir(exist_ok=True)
        for split, facts in parts.items():
            trial.file(f"{name}/{split}.tsv", facts)
        return trial.work / name

    relations = {fact.relation for fact in old["train"]}
    given = [fact for fact in new["train"] if fact.relation in relations]
    live, afresh = trial.bundle("old", folder("old", **old)), trial.bundle("afresh", trial.data)
    for kind, own, others in (("new", new, old), ("old", old, new)):
        # All other facts are true answers too, and so no rivals.
        rest = splits["valid"] + others["test"]
        test = folder(f"{kind}-test", train=splits["train"], valid=rest, test=own["test"])
        found = linkwell.evaluate(live, test, given=given)
        print(
            f"{len(own['test']):,} test facts about {kind} entities: MRR {found.as_served.mrr:.3f} "
            f"as added, {linkwell.evaluate(afresh, test).as_served.mrr:.3f} afresh; {machine()}"
        )
    for count in (1, 3, 10):
        few = first_facts(random.Random(trial.seed).sample(given, len(given)), hidden, count)
        lacking = trial.file("lacking.tsv", sorted({*given, *new["valid"], *new["test"]} - {*few}))
        print(
            f"With up to {count} facts each, the share of suggestions that are their other facts:"
        )
        print_bands(linkwell.evaluate(live, lacking, given=few))


def first_facts(facts: list, hidden: set, count: int) -> list:
    left, chosen = dict.fromkeys(hidden, count), []
    for fact in facts:
        if len(own := hidden.intersection(fact[::2])) == 1 and left[name := own.pop()]:
            left[name] -= 1
            chosen.append(fact)
    return chosen


def print_bands(found: Evaluation) -> None:
    for band in found.details.calibration:
        print(f"  {band.answers:6,} claim {band.predicted:.3f}, {band.right:.3f} were hidden")


if __name__ == "__main__":
    run_one(__doc__, graphs, added)
