"""Runs a bundle's encoder in ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle import ENCODER_INPUTS, ENCODER_OUTPUT
from linkwell_core.errors import ModelError, SetupError
from linkwell_serving.runtime import CUDA_PROVIDER, onnxruntime

_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 shifts scores enough to change ranks
    "arena_extend_strategy": "kSameAsRequested",
    "cudnn_conv_algo_search": "HEURISTIC",
}
_ERRORS_ONLY = 3


class Encoder:
    def __init__(self, path: Path, device: str, threads: int) -> None:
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
            providers.insert(0, (CUDA_PROVIDER, _CUDA_OPTIONS))
        try:
            self._session = ort.InferenceSession(path, options, providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise SetupError(f"ONNX Runtime cannot load {path} on {device}: {error}") from error
        self._session.disable_fallback()
        # A CUDA provider that fails to start is dropped without an error.
        if device == "cuda" and self._session.get_providers()[0] != CUDA_PROVIDER:
            raise SetupError(
                "cannot use --device cuda: ONNX Runtime's CUDA provider did not start; it needs "
                "an NVIDIA driver from 525, CUDA 12 and cuDNN 9, and logs which one is missing"
            )

    def __call__(self, entities: Ids, relations: Ids) -> Floats:
        """Query vectors [B, D]. The ids must be in range: CUDA reads zeros for others."""
        inputs = dict(zip(ENCODER_INPUTS, (entities, relations), strict=True))
        vectors: Floats = self._session.run([ENCODER_OUTPUT], inputs)[0]
        if not np.isfinite(vectors).all():
            raise ModelError("the encoder gave a NaN or infinite value")
        return vectors
