"""Imports ONNX Runtime and FAISS with safe settings, and chooses the device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from linkwell_core.bundle.storage import ENCODER_DATA, TABLE
from linkwell_core.errors import SetupError
from linkwell_core.system.devices import check_device
from linkwell_serving.backends.driver import driver_obstacle

CUDA_PROVIDER = "CUDAExecutionProvider"

_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 shifts scores enough to change ranks
    "arena_extend_strategy": "kSameAsRequested",
    "cudnn_conv_algo_search": "HEURISTIC",
}
_GPU_WORKING_BYTES = 2**30  # beside the weights, for the values of one batch
_ERRORS_ONLY = 3


class Choice(NamedTuple):
    device: str
    reason: str


@cache
def onnxruntime() -> ModuleType:
    # Telemetry is on unless this is set before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return _import("onnxruntime")


@cache
def faiss() -> ModuleType:
    return _import("faiss")


@contextmanager
def faiss_threads(count: int) -> Iterator[None]:
    """The setting belongs to the calling thread, where PyTorch may share it."""
    previous = faiss().omp_get_max_threads()
    faiss().omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss().omp_set_num_threads(previous)


def choose_device(device: str) -> Choice:
    """`cpu` or `cuda`. Asking for `cuda` gets it or an error, never the CPU."""
    if check_device(device) == "cpu":
        return Choice("cpu", "it was asked for")
    obstacle = cuda_obstacle()
    if obstacle is None:
        return Choice("cuda", "ONNX Runtime and FAISS both reach a GPU")
    if device == "cuda":
        raise SetupError(f"cannot use --device cuda: {obstacle}")
    return Choice("cpu", obstacle)


def spinning_threads(cores: int) -> int:
    """Threads for FAISS and BLAS. They spin while idle, so one core is left to everything else."""
    return max(1, cores - 1)


def cuda_obstacle() -> str | None:
    remedy = "for a GPU, install linkwell in a new environment, with only the gpu extra"
    if CUDA_PROVIDER not in onnxruntime().get_available_providers():
        return f"this ONNX Runtime is built without CUDA; {remedy}"
    if not hasattr(faiss(), "StandardGpuResources"):
        return f"this FAISS is built without CUDA; {remedy}"
    if obstacle := driver_obstacle():
        return obstacle
    try:  # the provider is listed even where it cannot start
        open_session(Path(_import("onnxruntime.datasets").get_example("sigmoid.onnx")), "cuda", 1)
    except SetupError as error:
        return str(error)
    return None


def open_session(path: Path, device: str, threads: int) -> Any:
    """A session that runs on `device`, and stays there."""
    ort = onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ERRORS_ONLY
    # Spinning threads would take the cores that FAISS and gRPC need next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Patterns are kept for each batch size, and a server sees every size.
    options.enable_mem_pattern = False
    providers: list[Any] = ["CPUExecutionProvider"]
    if device == "cuda":
        ort.preload_dlls()
        files = path, path.with_name(TABLE), path.with_name(ENCODER_DATA)
        weights = sum(file.stat().st_size for file in files if file.exists())
        limit = {"gpu_mem_limit": str(2 * weights + _GPU_WORKING_BYTES)}
        providers.insert(0, (CUDA_PROVIDER, _CUDA_OPTIONS | limit))
    try:
        session = ort.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        raise SetupError(f"ONNX Runtime cannot load {path} on {device}: {error}") from error
    session.disable_fallback()
    # A CUDA provider that fails to start is dropped without an error.
    if device == "cuda" and session.get_providers()[0] != CUDA_PROVIDER:
        raise SetupError(
            "ONNX Runtime's CUDA provider did not start; it needs an NVIDIA driver from 525, "
            "CUDA 12 and cuDNN 9, and logs which one is missing"
        )
    return session


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"cannot load {name} ({error}); install linkwell with its cpu or gpu extra, "
            'for example pip install ".[cpu]" in its checkout'
        ) from error
