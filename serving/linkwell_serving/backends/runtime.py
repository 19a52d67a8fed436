"""Chooses the device, and runs ONNX Runtime and FAISS on it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwell_core.bundle.manifest import Source
from linkwell_core.errors import ModelError, SetupError
from linkwell_core.system.devices import check_device
from linkwell_core.system.sessions import CUDA_PROVIDER, import_backend, onnxruntime, open_session
from linkwell_serving.backends.driver import driver_obstacle

# On macOS, FAISS and PyTorch each bring an OpenMP library, and crash together in one process.
# So FAISS is not used there at all, and the scan serves every search.
HAS_FAISS = sys.platform != "darwin"

_GPU_BATCH_SIZE = 256


class Choice(NamedTuple):
    device: str
    reason: str


@cache
def faiss() -> ModuleType:
    return import_backend("faiss")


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
        open_session(
            Path(import_backend("onnxruntime.datasets").get_example("sigmoid.onnx")), "cuda", 1
        )
    except SetupError as error:
        return str(error)
    return None


def on_device(values: NDArray[Any], device: str) -> Any:
    """A copy that stays there, for a `Session` to read."""
    try:
        return onnxruntime().OrtValue.ortvalue_from_numpy(values, device, 0)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        raise SetupError(f"ONNX Runtime cannot put the table on {device}: {error}") from error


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
        elif count <= size:
            return self.run(*inputs)
        parts = [self.run(*(own[at : at + size] for own in inputs)) for at in range(0, count, size)]
        return np.concatenate(parts)[:count]

    def run(self, *inputs: Any) -> NDArray[Any]:
        """In one piece."""
        feed = dict(zip(self._names, inputs, strict=True))
        try:
            output: NDArray[Any] = self._session.run(None, feed)[0]
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise ModelError(f"ONNX Runtime cannot run the model: {error}") from error
        return output
