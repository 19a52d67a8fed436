"""Runs a bundle's encoder in ONNX Runtime."""

from pathlib import Path

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle.storage import ENCODER_INPUTS, ENCODER_OUTPUT
from linkwell_core.errors import ModelError
from linkwell_serving.backends.runtime import open_session

# On a GPU every batch has this size, so that nothing is planned or allocated twice.
_GPU_BATCH_SIZE = 256
_CPU_BATCH_SIZE = 64  # past this, the hidden values leave the processor's cache


class Encoder:
    def __init__(self, path: Path, device: str, threads: int) -> None:
        self._session = open_session(path, device, threads)
        self._has_one_shape = device == "cuda"

    def __call__(self, entities: Ids, relations: Ids) -> Floats:
        """Query vectors [B, D]. The ids must be in range: CUDA reads zeros for others."""
        if self._has_one_shape:
            parts = zip(_full_batches(entities), _full_batches(relations), strict=True)
            vectors = np.concatenate([self._run(*part) for part in parts])[: len(entities)]
        else:
            batches = (
                slice(at, at + _CPU_BATCH_SIZE) for at in range(0, len(entities), _CPU_BATCH_SIZE)
            )
            vectors = np.concatenate([self._run(entities[at], relations[at]) for at in batches])
        if not np.isfinite(vectors).all():
            raise ModelError("the encoder gave a NaN or infinite value")
        return vectors

    def _run(self, entities: Ids, relations: Ids) -> Floats:
        inputs = dict(zip(ENCODER_INPUTS, (entities, relations), strict=True))
        vectors: Floats = self._session.run([ENCODER_OUTPUT], inputs)[0]
        return vectors


def _full_batches(ids: Ids) -> Ids:
    return np.pad(ids, (0, -len(ids) % _GPU_BATCH_SIZE)).reshape(-1, _GPU_BATCH_SIZE)
