"""The scorer that serves: a bundle's encoder in ONNX Runtime, and a search of its table."""

from typing import Protocol

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.bundle.contents import Approximation, Lists
from linkwell_core.bundle.manifest import Source
from linkwell_core.bundle.storage import ENCODER, FAST_ENCODER, Bundle
from linkwell_core.errors import DamagedError, ModelError
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.ranking.top_k import NOTHING
from linkwell_serving.backends.flat import FlatSearch
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.backends.runtime import HAS_FAISS, Session, spinning_threads
from linkwell_serving.backends.scan import Scan

# Probe scores may differ from PyTorch's by this share of the query's largest score (at least 1).
SCORE_TOLERANCE = 2e-4
INT8_TOLERANCE = 0.05
_CPU_BATCH_SIZE = 32  # past this, the encoder's hidden values leave the processor's cache


class Search(Protocol):
    def search(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]: ...


class OnnxScorer(TableScorer):
    def __init__(self, bundle: Bundle, device: str, threads: int, exact: bool) -> None:
        """If `exact`, or on a GPU, it searches FAISS's flat index and approximates nothing."""
        super().__init__(bundle.contents.table, bundle.contents.embedding_width)
        self._bundle, self._device, self._threads = bundle, device, threads
        is_fast = device == "cpu" and not exact
        self.approximation: Approximation | None = bundle.approximation if is_fast else None
        is_coded = bool(self.approximation and self.approximation.int8_encoder)
        self.use_encoder(bundle.files[FAST_ENCODER if is_coded else ENCODER](), is_coded)
        self.whole: Search  # reads every row
        if is_fast or not HAS_FAISS:
            self.whole = Scan(self._table, spinning_threads(threads))
        else:
            self.whole = FlatSearch(self._table, device, spinning_threads(threads))
        self.inverted: InvertedFile | None = None
        if self.approximation and self.approximation.tight_scan:
            self.use_tight_scan()
        if self.approximation and bundle.lists and HAS_FAISS:
            self.use_lists(bundle.lists, self.approximation.probes)

    def use_encoder(self, model: Source, is_coded: bool) -> None:
        self._encoder = Session(model, self._device, self._threads, _CPU_BATCH_SIZE, pads=True)
        self._tolerance = INT8_TOLERANCE if is_coded else SCORE_TOLERANCE

    def use_tight_scan(self) -> None:
        assert isinstance(self.whole, Scan)
        self.whole = self.whole.tightened()

    def use_lists(self, lists: Lists, probes: int) -> InvertedFile:
        threads = spinning_threads(self._threads)
        self.inverted = InvertedFile(self._table, lists, probes, self.whole.search, threads)
        return self.inverted

    def encode_rows(self, rows: Floats, relations: Ids) -> Floats:
        """The relations must be in range: CUDA reads zeros for others."""
        vectors: Floats = self._encoder(rows, relations)
        if not np.isfinite(vectors).all():
            raise ModelError("the encoder gave a NaN or infinite value")
        return vectors

    def search(
        self, vectors: Floats, k: int, excluded: Pairs, scores: Floats | None = None
    ) -> tuple[Ids, Floats]:
        if self.inverted and scores is not None:
            return self.inverted.search_among(scores, vectors, k, excluded)
        return (self.inverted or self.whole).search(vectors, k, excluded)

    def replay_probes(self) -> None:
        """Refuse to serve unless the encoder and the search give what PyTorch gave."""
        probes, path = self._bundle.contents.probes, self._bundle.path
        self._bundle.table_file.check()
        vectors = self.encode(probes.entities, probes.relations)
        if vectors.shape != (len(probes.entities), self._table.shape[1]) or vectors.dtype != "f4":
            raise DamagedError(f"the encoder of {path} does not fit its table")
        _, best = self.whole.search(vectors, probes.answers.shape[1], NOTHING)
        # Scores are compared, not ids, because entities within rounding may swap places.
        error = score_error(np.stack([self.score(vectors, probes.answers), best]), probes.scores)
        if not error <= self._tolerance:
            raise ModelError(
                f"{path} does not reproduce its trained model on {self._device}: "
                f"scores are off by {error:.2g}, and {self._tolerance:g} is allowed"
            )


def score_error(scores: Floats, expected: Floats) -> float:
    """The largest difference from `expected` [B, K], relative to the size of its row."""
    scale = np.abs(expected).max(axis=1, keepdims=True).clip(1)
    return float((np.abs(scores - expected) / scale).max())
