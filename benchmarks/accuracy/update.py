"""An update with 5% of the facts and 2% of the entities new, beside training afresh."""

import argparse
import random
from pathlib import Path

import linkwell
from benchmarks.workload import machine
from linkwell_core.io.sources import read_source

NEW_FACTS, NEW_ENTITIES = 0.05, 0.02


def write(path: Path, facts: list) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(fact) + "\n" for fact in facts), encoding="utf-8")


def divide(data: Path, out: Path) -> None:
    """Into the splits of an older graph, and those of what has come since."""
    splits, rng = read_source(data).splits, random.Random(0)
    entities = sorted({name for fact in splits["train"] for name in fact[::2]})
    newcomers = set(rng.sample(entities, round(NEW_ENTITIES * len(entities))))
    for split, facts in splits.items():
        new = {fact for fact in facts if not newcomers.isdisjoint(fact[::2])}
        if split == "train":
            others = [fact for fact in facts if fact not in new]
            new.update(rng.sample(others, max(0, round(NEW_FACTS * len(facts)) - len(new))))
            print(f"New: {len(newcomers):,} entities, and {len(new):,} of {len(facts):,} facts")
        write(out / f"old/{split}.tsv", [fact for fact in facts if fact not in new])
        write(out / f"new/{split}.tsv", sorted(new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a split folder")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--time-limit", help="of each full training")
    arguments = parser.parse_args()
    out = arguments.out
    divide(arguments.data, out)
    options = {"model": arguments.model, "time_limit": arguments.time_limit, "resume": True}
    linkwell.train(out / "old", out / "before", **options)
    afresh = linkwell.train(arguments.data, out / "afresh", **options)
    seconds = {"afresh": afresh.seconds}
    for name, limit in {"updated": None, "hurried": afresh.seconds / 20}.items():
        result = linkwell.update(
            out / "before", out / "new", out=out / name, time_limit=limit, resume=True
        )
        seconds[name] = result.seconds
    print(machine())
    for name, taken in seconds.items():
        test = linkwell.evaluate(out / name)
        valid = linkwell.evaluate(out / name, split="valid").as_served
        plain = test.without_reranking or test.as_served
        print(
            f"{name}: {taken:,.0f} s; MRR on {test.facts:,} test facts {test.as_served.mrr:.4f}, "
            f"and {plain.mrr:.4f} without re-ranking; on validation {valid.mrr:.4f}"
        )


if __name__ == "__main__":
    main()
