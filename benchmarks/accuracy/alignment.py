"""Aligns a benchmark through the CLI, and prints precision and recall at several scores.

The folder holds left, right, seeds, valid and test, each as .tsv.gz.
"""

import argparse
import gzip
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from benchmarks.workload import machine

THRESHOLDS = (0.0, 0.5, 0.9)


def rows_of(path: Path) -> list[list[str]]:
    text = gzip.decompress(path.read_bytes()).decode()
    return [line.split("\t") for line in text.splitlines()]


def write_rows(path: Path, rows: list[list[str]]) -> Path:
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def right_facts(folder: Path, removed_share: float) -> list[list[str]]:
    """Without the facts of a random share of the entities that are not seeds."""
    facts = rows_of(folder / "right.tsv.gz")
    seeds = {right for _, right in rows_of(folder / "seeds.tsv.gz")}
    others = sorted({name for fact in facts for name in fact[::2]} - seeds)
    removed = set(random.Random(0).sample(others, round(removed_share * len(others))))
    return [fact for fact in facts if removed.isdisjoint(fact[::2])]


def print_precision(matches: Path, pairs: list[list[str]], partners: int) -> None:
    """Of the left entities of `pairs`, of which `partners` still have one."""
    partner = dict(pairs)
    rows = [line.split("\t") for line in matches.read_text(encoding="utf-8").splitlines()[1:]]
    scored = [(float(s), partner[left] == right) for left, right, s in rows if left in partner]
    print(f"{partners:,} of these {len(pairs):,} left entities have a partner.")
    print("score from  matches  mean score  precision  recall")
    for threshold in THRESHOLDS:
        if kept := [row for row in scored if row[0] >= threshold]:
            scores, is_right = zip(*kept, strict=True)
            print(
                f"{threshold:10}  {len(kept):7,}  {mean(scores):10.3f}  "
                f"{mean(is_right):9.3f}  {sum(is_right) / partners:6.3f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write")
    parser.add_argument("--split", default="test", choices=("valid", "test"))
    parser.add_argument("--remove", type=float, default=0, help="the share of partners to remove")
    arguments, passed_on = parser.parse_known_args()
    folder = arguments.folder

    facts = right_facts(folder, arguments.remove)
    present = {name for fact in facts for name in fact[::2]}
    pairs = rows_of(folder / f"{arguments.split}.tsv.gz")
    partnered = [pair for pair in pairs if pair[1] in present]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "linkwell", "align", folder / "left.tsv.gz"]
        command += [write_rows(Path(scratch, "right.tsv"), facts), "--out", arguments.out]
        command += ["--seeds", folder / "seeds.tsv.gz"]
        command += ["--reference", write_rows(Path(scratch, "reference.tsv"), partnered)]
        started = time.monotonic()
        subprocess.run([*command, *passed_on], check=True)
    print(f"\nThe command took {time.monotonic() - started:.0f} s on {machine()}.")
    print_precision(arguments.out / "matches.tsv", pairs, len(partnered))


if __name__ == "__main__":
    main()
