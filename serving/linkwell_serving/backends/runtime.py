"""Imports ONNX Runtime and FAISS with safe settings, and chooses the device."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwell_core.bundle.manifest import Source
from linkwell_core.errors import ModelError, SetupError
from linkwell_core.system.devices import check_device
from linkwell_serving.backends.driver import driver_obstacle

CUDA_PROVIDER = "CUDAExecutionProvider"
# On macOS, FAISS and PyTorch each bring an OpenMP library, and crash together in one process.
# So FAISS is not used there at all, and the scan serves every search.
HAS_FAISS = sys.platform != "darwin"

_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 shifts scores enough to change ranks
    "arena_extend_strategy": "kSameAsRequested",
    "cudnn_conv_algo_search": "HEURISTIC",
}
_GPU_WORKING_BYTES = 2**30  # beside the weights, for the values of one batch
_GPU_BATCH_SIZE = 256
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


class Session:
    """An ONNX model with one output, as a function of its inputs [B, ...] in their order."""

    def __init__(
        self, model: Source, device: str, threads: int, cpu_batch_size: int, pads: bool = False
    ) -> None:
        """If it `pads`, every batch on a GPU has one size, so that nothing is planned twice."""
        self._session = open_session(model, device, threads)
        self._names = [given.name for given in self._session.get_inputs()]
        self._batch_size = _GPU_BATCH_SIZE if device == "cuda" else cpu_batch_size
        self._pads = pads and device == "cuda"

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        count, size = len(inputs[0]), self._batch_size
        if self._pads:
            inputs = tuple(
                np.resize(own, (count + -count % size, *own.shape[1:])) for own in inputs
            )
        parts = [self._run(own[at : at + size] for own in inputs) for at in range(0, count, size)]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[:count]

    def _run(self, inputs: Iterable[NDArray[Any]]) -> NDArray[Any]:
        feed = dict(zip(self._names, inputs, strict=True))
        try:
            output: NDArray[Any] = self._session.run(None, feed)[0]
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise ModelError(f"ONNX Runtime cannot run the model: {error}") from error
        return output


def open_session(model: Source, device: str, threads: int) -> Any:
    """A session that runs on `device`, and stays there."""
    ort = onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ERRORS_ONLY
    # Spinning threads would take the cores that FAISS and gRPC need next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Patterns are kept for each batch size, and a server sees every size.
    options.enable_mem_pattern = False
    # A large table takes dozens of sessions, and each would keep an arena of its own.
    options.enable_cpu_mem_arena = False
    providers: list[Any] = ["CPUExecutionProvider"]
    if device == "cuda":
        ort.preload_dlls()
        weights = model.stat().st_size if isinstance(model, Path) else len(model)
        limit = {"gpu_mem_limit": str(2 * weights + _GPU_WORKING_BYTES)}
        providers.insert(0, (CUDA_PROVIDER, _CUDA_OPTIONS | limit))
    try:
        session = ort.InferenceSession(model, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        name = model if isinstance(model, Path) else "a model"
        raise SetupError(f"ONNX Runtime cannot load {name} on {device}: {error}") from error
    session.disable_fallback()
    session._model_bytes = None  # kept only for that fallback, and as large as the model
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
