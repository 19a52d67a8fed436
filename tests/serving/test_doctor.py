import os
from importlib.metadata import version

import pytest

from commands import run_here
from linkwell_serving.backends import doctor
from linkwell_serving.backends.doctor import misfits

CPU = {"onnxruntime": "1.32.0", "faiss-cpu": "1.16.1"}
GPU = {"onnxruntime-gpu": "1.26.0", "faiss-gpu": "1.15.1", "nvidia-cudnn-cu12": "9.29.0.40"}
CUDA_TORCH = {"torch": "2.13.0", "nvidia-cudnn-cu13": "9.20.0.48"}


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
        (GPU | CUDA_TORCH, ["580.1"], "nvidia-cudnn-cu13 overwrite each other's files"),
        (GPU | {"torch": "2.13.0+cpu"}, ["580.1"], None),
        (CPU | CUDA_TORCH, ["580.1"], None),
        (CPU | CUDA_TORCH | {"faiss-gpu": "1.15.1"}, ["580.1"], 'then pip install ".[cpu]"'),
    ],
)
def test_each_misfit_comes_with_what_to_install(versions, drivers, advice):
    assert [advice in problem for problem in misfits(versions, drivers)] == [True] * bool(advice)


def test_it_reports_versions_and_the_device():
    done = run_here("doctor", "--device", "cpu")
    assert done.returncode == 0
    assert ["grpcio", version("grpcio")] in map(str.split, done.stdout.splitlines())
    assert "cpu, because it was asked for" in done.stdout


def test_it_compiles_the_inner_loops_and_says_so(monkeypatch):
    calls = []
    monkeypatch.setattr(doctor, "compile_all", lambda: calls.append("compiled"))
    assert "Compiled code    ready" in run_here("doctor", "--device", "cpu").stdout
    assert calls == ["compiled"]


def test_it_fails_when_a_gpu_goes_unused(tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'NVIDIA L4, 550.54.15'\n")
    program.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = run_here("doctor", env={"PATH": path, "CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 1
    assert "NVIDIA L4, driver 550.54.15" in done.stdout
    assert "Problem: " in done.stdout


@pytest.mark.parametrize(
    ("installed", "advice"),
    [(["nvidia_cudnn_cu13"], None), (["nvidia_cudnn_cu13", "nvidia_cudnn_cu12"], "overwrite")],
)
def test_a_machine_that_trains_on_its_gpu_is_sound_until_a_second_cudnn_comes(
    tmp_path, monkeypatch, installed, advice
):
    for name in installed:
        (folder := tmp_path / f"{name}-9.20.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 9.20\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(doctor, "_gpus", lambda: [["NVIDIA L4", "580.1"]])
    assert [advice in problem for problem in doctor.diagnose().problems] == [True] * bool(advice)
