"""The peak memory of `linkwell predict` on a short file of queries, and on a long one."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.serving.served import known_triples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to predict.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--queries", type=int, nargs="+", default=[100_000, 10_000_000])
    arguments, passed_on = parser.parse_known_args()
    lines = [f"{t.head}\t{t.relation}\n" for t in known_triples(arguments.bundle, 100_000)]
    for count in arguments.queries:
        with tempfile.TemporaryDirectory() as scratch:
            with Path(scratch, "queries.tsv").open("w", encoding="utf-8") as file:
                file.writelines(islice(cycle(lines), count))
            command = [sys.executable, "-m", "linkwell", "predict", arguments.bundle, file.name]
            started = time.monotonic()
            job = subprocess.Popen([*command, f"--out={scratch}/answers.parquet", *passed_on])
            _, status, usage = os.wait4(job.pid, 0)
            assert status == 0
            seconds, megabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6
            print(f"{count:,} queries: {seconds:,.0f} s, {megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
