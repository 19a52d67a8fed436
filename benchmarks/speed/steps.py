"""Each family's training steps a second: in float32, by default, and beside a busy program."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.workload import machine
from linkwell_core.system.progress import Progress, ignore_progress
from linkwell_training.data.dataset import Dataset, load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.cores import sharing_cores
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.models.families import MODELS
from linkwell_training.runs.settings import settings_for


def pace(dataset: Dataset, chosen: dict, seconds: float, on_progress=ignore_progress) -> float:
    settings = settings_for(Shape.of(dataset), chosen)
    examples = build_examples(dataset, settings, ("train",))
    model = new_model(settings, dataset.vocabulary, examples)
    loop = TrainingLoop.lasting(model, examples, settings, 10**6, 10**6)
    for length in (1, seconds):  # the first warms up
        started, steps = time.perf_counter(), 0
        while (took := time.perf_counter() - started) < length:
            loop.step()
            on_progress(Progress("training", 0))
            steps += 1
    return steps / took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    dataset, seconds = load_dataset(arguments.data, 0), arguments.seconds
    print(f"{machine()}\nfloat32  default  busy, threads fixed  busy, default")
    for model in MODELS:
        chosen = {"model": model}
        paces = [pace(dataset, chosen | {"mixed_precision": own}, seconds) for own in (False, True)]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                paces.append(pace(dataset, chosen, seconds))
                with sharing_cores(ignore_progress) as on_progress:
                    paces.append(pace(dataset, chosen, seconds, on_progress))
            finally:
                busy.kill()
        print("{:7.1f}  {:7.1f}  {:19.1f}  {:13.1f}  {}".format(*paces, model))


if __name__ == "__main__":
    main()
