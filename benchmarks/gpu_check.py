"""Runs on a GPU whatever the installed libraries allow, and says what it skipped.

It installs nothing, and needs no data. Each step has a process and a time limit of its own, so
that one which crashes or hangs leaves the others their turn. `--device cpu` rehearses it.
"""

import argparse
import importlib.util
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ENTITIES, FACTS, QUERIES = 15_000, 300_000, 20_000
TRAINING_SECONDS, COMPARED, MIN_AGREEMENT = 60, 2000, 0.99
SKIPPED = 77  # the exit status of a step that could not run


def skip(reason: str) -> None:
    print(f"Skipped: {reason}", flush=True)
    sys.exit(SKIPPED)


def need(*modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        skip(f"{', '.join(missing)} not installed")


def need_pytorch_on(device: str) -> None:
    need("torch")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        skip("PyTorch reaches no GPU")


def need_file(path: Path) -> Path:
    if not path.exists():
        skip(f"an earlier step left no {path.name}")
    return path


def tests(_: Path, device: str) -> None:
    need("pytest")
    need_pytorch_on("cuda")
    sys.exit(subprocess.call([sys.executable, "-m", "pytest", "-q", "-rs", "-m", "gpu"]))


def training(work: Path, device: str) -> None:
    """Where only serving reaches the GPU, this trains on the CPU to give it a model."""
    need("torch", "numba", "pyarrow")
    import torch

    import linkwell
    from benchmarks.scale import synthetic

    used = device if torch.cuda.is_available() else "cpu"
    synthetic.write(work / "facts.tsv", synthetic.generate(ENTITIES, FACTS))
    asked = {"model": "acre-parallel", "time_limit": TRAINING_SECONDS, "device": used}
    result = linkwell.train(work / "facts.tsv", work / "run", **asked)
    print(f"{result.epochs:.1f} epochs on {used}; validation MRR {result.valid_mrr:.3f}")
    if used != device:
        skip("PyTorch reaches no GPU, so that was on the CPU")


def export(work: Path, _: str) -> None:
    need("onnx", "onnxscript", "onnxruntime")
    import linkwell

    linkwell.export(need_file(work / "run"), work / "bundle")


def _queries(work: Path) -> list:
    from benchmarks.workload import held_out_queries

    return held_out_queries(need_file(work / "run"), both_sides=True)[:QUERIES]


def _show_rate(name: str, job: Callable[[], int]) -> None:
    job()  # which warms the device
    started = time.perf_counter()
    print(f"{name}: {job() / (time.perf_counter() - started):,.0f} queries a second", flush=True)


def eager_pytorch(work: Path, device: str) -> None:
    need_pytorch_on(device)
    from benchmarks.speed.baseline import Baseline, eager

    queries, baseline = _queries(work), Baseline(work / "run", device)
    _show_rate(f"Eager PyTorch on {device}, not re-ranked", lambda: eager(baseline, queries))


def serving(work: Path, device: str) -> None:
    need("onnxruntime", "faiss")
    import linkwell
    from benchmarks.workload import K, write_queries
    from linkwell_serving.backends.runtime import cuda_obstacle

    if device == "cuda" and (obstacle := cuda_obstacle()):
        skip(obstacle)
    bundle, queries = need_file(work / "bundle"), _queries(work)
    models = [linkwell.load(bundle, device=own, exact=True) for own in (device, "cpu")]
    for seen in (False, True):
        answers = (own.predict_batch(queries[:COMPARED], K, seen=seen) for own in models)
        names = ([[p.entity for p in one.predictions] for one in own] for own in answers)
        same = sum(a == b for a, b in zip(*names, strict=True)) / len(queries[:COMPARED])
        print(f"The same top {K} as on the CPU{', filtered' * seen}: {same:.1%} of queries")
        assert same >= MIN_AGREEMENT
    file, out = write_queries(work / "queries.tsv", queries), work / "answers.tsv"
    for used, rerank in dict.fromkeys((own, on) for own in (device, "cpu") for on in (True, False)):
        asked = {"out": out, "k": K, "device": used, "rerank": rerank, "force": True}
        _show_rate(
            f"linkwell on {used}, {'re-ranked' if rerank else 'not re-ranked'}, a whole job",
            lambda asked=asked: linkwell.predict(bundle, file, **asked).queries,
        )


# With the most seconds for each, which add up to under ten minutes.
STEPS = {tests: 150, training: 150, export: 90, eager_pytorch: 60, serving: 120}


def run(step: Callable, work: Path, device: str) -> str:
    process = multiprocessing.get_context("spawn").Process(target=step, args=(work, device))
    process.start()
    process.join(STEPS[step])
    if process.is_alive():
        process.kill()
        return f"FAILED: it took over {STEPS[step]} s"
    return {0: "passed", SKIPPED: "skipped"}.get(process.exitcode, "FAILED")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device, outcomes = parser.parse_args().device, {}
    with tempfile.TemporaryDirectory() as work:
        for step in STEPS:
            name = step.__name__.replace("_", " ")
            print(f"\n== {name}", flush=True)
            outcomes[name] = run(step, Path(work), device)
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
