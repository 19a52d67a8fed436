"""Imports ONNX Runtime and opens its sessions, with safe settings."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from linkwell_core.errors import SetupError

CUDA_PROVIDER = "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 shifts scores enough to change ranks
    "arena_extend_strategy": "kSameAsRequested",
    "cudnn_conv_algo_search": "HEURISTIC",
}
_GPU_WORKING_BYTES = 2**30  # beside the weights, for the values of one batch
_ERRORS_ONLY = 3


@cache
def onnxruntime() -> ModuleType:
    # Telemetry is on unless this is set before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_backend("onnxruntime")


def open_session(model: Path | bytes, device: str, threads: int) -> Any:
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


def import_backend(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"cannot load {name} ({error}); install linkwell with its cpu or gpu extra, "
            'for example pip install ".[cpu]" in its checkout'
        ) from error
