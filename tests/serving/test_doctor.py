import os
from importlib.metadata import version

import pytest

from linkwell_serving.doctor import misfits
from support import run_cli

CPU = {"onnxruntime": "1.32.0", "faiss-cpu": "1.16.1"}
GPU = {"onnxruntime-gpu": "1.26.0", "faiss-gpu": "1.15.1"}


@pytest.mark.parametrize(
    ("versions", "drivers", "advice"),
    [
        (CPU, [], None),
        (GPU, [], None),
        (GPU, ["525.60.13"], None),
        (CPU, ["580.1"], 'uninstall onnxruntime faiss-cpu, then pip install ".[gpu]"'),
        (CPU | {"faiss-gpu": "1.15.1"}, [], 'faiss-cpu faiss-gpu, then pip install ".[cpu]"'),
        (GPU | {"onnxruntime-gpu": "1.32.0"}, ["580.1"], "needs CUDA 13"),
        (GPU, ["470.256.02"], "install 525 or later"),
    ],
)
def test_each_misfit_comes_with_what_to_install(versions, drivers, advice):
    assert [advice in problem for problem in misfits(versions, drivers)] == [True] * bool(advice)


def test_it_reports_versions_and_the_device():
    done = run_cli("doctor", "--device", "cpu")
    assert done.returncode == 0
    assert ["grpcio", version("grpcio")] in map(str.split, done.stdout.splitlines())
    assert "cpu, because it was asked for" in done.stdout


def test_it_fails_when_a_gpu_goes_unused(tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'NVIDIA L4, 550.54.15'\n")
    program.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = run_cli("doctor", env={"PATH": path, "CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 1
    assert "NVIDIA L4, driver 550.54.15" in done.stdout
    assert "Problem: " in done.stdout
