"""Says what is installed, which device it reaches, and what to change."""

import platform
import shutil
import subprocess
import time
from dataclasses import dataclass
from importlib.metadata import distributions

from linkwell_core.errors import SetupError
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_core.system.devices import check_device, usable_cores
from linkwell_core.system.sessions import onnxruntime
from linkwell_serving.backends.driver import NO_DRIVER, NO_GPU, driver_obstacle
from linkwell_serving.backends.runtime import HAS_FAISS, choose_device, faiss
from linkwell_serving.backends.scan import compile_scan

_BUILDS = {"cpu": ("onnxruntime", "faiss-cpu"), "gpu": ("onnxruntime-gpu", "faiss-gpu")}
_PYTORCH_CUDNN = "nvidia-cudnn-cu13"
_SERVING_CUDNN = "nvidia-cudnn-cu12"
_LAST_ON_CUDA_12 = (1, 26)  # of ONNX Runtime
_FIRST_DRIVER = 525


@dataclass(frozen=True)
class Diagnosis:
    findings: dict[str, str]
    problems: list[str]  # each with its remedy


def diagnose(device: str = "auto") -> Diagnosis:
    check_device(device)
    versions = {found.name.lower().replace("_", "-"): found.version for found in distributions()}
    shown = ("linkwell", *_BUILDS["cpu"], *_BUILDS["gpu"], "grpcio", "numba", "numpy")
    findings = {"Python": f"{platform.python_version()} on {platform.platform()}"}
    findings |= {name: versions[name] for name in shown if name in versions}
    findings["torch"] = versions.get("torch", "not installed; only training and export need it")
    gpus = _gpus()
    findings["Cores"] = str(usable_cores())
    findings["GPUs"] = "; ".join(f"{name}, driver {driver}" for name, driver in gpus) or "none"
    problems = misfits(versions, [driver for _, driver in gpus] if device != "cpu" else [])
    try:
        onnxruntime()
        if HAS_FAISS:
            faiss()
        findings["Compiled code"] = f"ready, in {_compile():.1f} s"
        choice = choose_device(device)
        findings["Serving device"] = f"{choice.device}, because {choice.reason}"
        if device == "auto" and choice.device == "cpu" and not problems:
            # nvidia-smi lists no GPU when the driver is broken.
            if (fault := driver_obstacle()) not in (None, NO_DRIVER, NO_GPU):
                problems.append(f"the GPU goes unused: {fault}")
            elif gpus and not _trains_on_gpu(versions):
                problems.append(f"the GPU goes unused: {choice.reason}")
    except SetupError as error:
        problems.append(str(error))
    return Diagnosis(findings, problems)


def misfits(versions: dict[str, str], drivers: list[str]) -> list[str]:
    """What is wrong with the installed `versions`, on a machine with these GPU `drivers`."""
    present = {
        extra: [name for name in names if name in versions] for extra, names in _BUILDS.items()
    }
    installed = " ".join([*present["cpu"], *present["gpu"]])
    if _PYTORCH_CUDNN in versions and _SERVING_CUDNN in versions:
        return [
            f"{_SERVING_CUDNN} and PyTorch's {_PYTORCH_CUDNN} overwrite each other's files; make "
            'new environments, with pip install ".[cpu,train]" to train and ".[gpu]" to serve'
        ]
    extra = "gpu" if drivers and not _trains_on_gpu(versions) else "cpu"
    remedy = f'run pip uninstall {installed}, then pip install ".[{extra}]" in the checkout'
    if present["cpu"] and present["gpu"]:
        return [f"CPU and GPU builds are mixed, and overwrite each other's files; {remedy}"]
    if present["cpu"] and extra == "gpu":
        return [f"this machine has a GPU, and the builds are for a CPU; {remedy}"]
    problems = []
    if _numbers(versions.get("onnxruntime-gpu", "0"))[:2] > _LAST_ON_CUDA_12:
        problems.append(
            f"onnxruntime-gpu {versions['onnxruntime-gpu']} needs CUDA 13, and faiss-gpu CUDA 12; "
            'run pip install ".[gpu]" in the checkout, which takes 1.26'
        )
    if old := [driver for driver in drivers if _numbers(driver) < (_FIRST_DRIVER,)]:
        problems.append(f"NVIDIA driver {old[0]} is too old; install {_FIRST_DRIVER} or later")
    return problems


def _compile() -> float:
    """Core's inner loops and the scan's, so that no server waits for them. Gives the seconds."""
    started = time.monotonic()
    compile_all()
    compile_scan()
    return time.monotonic() - started


def _trains_on_gpu(versions: dict[str, str]) -> bool:
    """Then the CPU builds are the right ones, since the gpu extra would damage PyTorch's cuDNN."""
    return _PYTORCH_CUDNN in versions


def _gpus() -> list[list[str]]:
    """Each GPU's name and driver version."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True)
    return [] if done.returncode else [line.rsplit(", ", 1) for line in done.stdout.splitlines()]


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())
