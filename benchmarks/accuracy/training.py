"""Trains or searches through the CLI, and prints test accuracy and the time used."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import linkwell
from benchmarks.workload import machine
from linkwell_training.runs.storage import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True, help="the run folder to write")
    parser.add_argument("--search", action="store_true", help="run search in place of train")
    arguments, passed_on = parser.parse_known_args()

    verb = "search" if arguments.search else "train"
    command = [sys.executable, "-m", "linkwell", verb, arguments.data, "--out", arguments.out]
    started = time.monotonic()
    subprocess.run([*command, *passed_on], check=True)
    print(f"\nThe command took {time.monotonic() - started:.0f} s on {machine()}.")
    run = Run.open(Path(arguments.out))
    evaluation = run.result().evaluations["test"]
    if evaluation.facts < len(run.dataset.test):
        evaluation = linkwell.evaluate(run.path, split="test")
    print(f"Embeddings only: {evaluation.overall}\nlinkwell's answers: {evaluation.as_served}")
    print(f"Without re-ranking: {evaluation.without_reranking or 'the same'}")
    print(f"Calibration error: {evaluation.calibration_error}")


if __name__ == "__main__":
    main()
