"""The time and peak memory of `linkwell inspect`, on a million facts and on ten million."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from benchmarks.workload import machine

_PARTS = 20
_BASELINE = "import csv, sys; {*map(tuple, csv.reader(open(sys.argv[1]), delimiter='\\t'))}"


def write_layouts(folder: Path, facts: int) -> None:
    generator = [sys.executable, "-m", "benchmarks.scale.synthetic", folder / "facts.tsv"]
    subprocess.run([*generator, f"--entities={facts // 10}"], check=True, capture_output=True)
    reading = pyarrow.csv.ReadOptions(column_names=["head", "relation", "tail"])
    table = pyarrow.csv.read_csv(generator[-1], reading, pyarrow.csv.ParseOptions(delimiter="\t"))
    quoted = pyarrow.csv.WriteOptions(quoting_style="all_valid")
    pyarrow.csv.write_csv(table, folder / "quoted.csv", quoted)
    (folder / "parts.parquet").mkdir()
    for part in range(_PARTS):
        rows = table.slice(part * facts // _PARTS, facts // _PARTS)
        pyarrow.parquet.write_table(rows, folder / "parts.parquet" / f"part-{part:05}.parquet")


def measured(*command: object) -> str:
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return f"{time.perf_counter() - started:5.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("work", type=Path, help="a folder for the generated files")
    work = options.parse_args().work
    for facts in (10**6, 10**7):
        if not (folder := work / str(facts)).exists():
            folder.mkdir(parents=True)
            # In another process, since a child's peak memory starts at its parent's.
            code = f"from {__spec__.name} import *; write_layouts(Path({str(folder)!r}), {facts})"
            subprocess.run([sys.executable, "-c", code], check=True)
        for name in ("facts.tsv", "quoted.csv", "parts.parquet"):
            print(f"{facts:>10,} {name:14}", measured("-m", "linkwell", "inspect", folder / name))
        print(f"{facts:>10,} {'a Python set':14}", measured("-c", _BASELINE, folder / "facts.tsv"))
    print(machine())


if __name__ == "__main__":
    main()
