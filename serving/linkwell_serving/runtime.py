"""Imports ONNX Runtime and FAISS with safe settings, and chooses the device."""

import logging
import os
from functools import cache
from importlib import import_module
from types import ModuleType

from linkwell_core.devices import check_device
from linkwell_core.errors import SetupError

CUDA_PROVIDER = "CUDAExecutionProvider"

log = logging.getLogger(__name__)


@cache
def onnxruntime() -> ModuleType:
    # Telemetry is on unless this is set before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return _import("onnxruntime")


@cache
def faiss() -> ModuleType:
    return _import("faiss")


def choose_device(device: str) -> str:
    """`cpu` or `cuda`. Asking for `cuda` gets it or an error, never the CPU."""
    if check_device(device) == "cpu":
        return "cpu"
    obstacle = _cuda_obstacle()
    if obstacle is None:
        return "cuda"
    if device == "cuda":
        raise SetupError(f"cannot use --device cuda: {obstacle}")
    log.debug("using the CPU, because %s", obstacle)
    return "cpu"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spinning_threads(cores: int) -> int:
    """Threads for FAISS and BLAS. They spin while idle, so one core is left to everything else."""
    return max(1, cores - 1)


def _cuda_obstacle() -> str | None:
    remedy = "install linkwell with the gpu extra in place of cpu"
    if CUDA_PROVIDER not in onnxruntime().get_available_providers():
        return f"this ONNX Runtime is built without CUDA; {remedy}"
    if not hasattr(faiss(), "StandardGpuResources"):
        return f"this FAISS is built without CUDA; {remedy}"
    if faiss().get_num_gpus() < 1:
        return "FAISS sees no GPU; check the NVIDIA driver and CUDA_VISIBLE_DEVICES"
    return None


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"cannot load {name} ({error}); install linkwell with its cpu or gpu extra, "
            'for example pip install ".[cpu]" in its checkout'
        ) from error
