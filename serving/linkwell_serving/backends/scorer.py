"""The scorer that serves: a bundle's encoder in ONNX Runtime, and a search of its table."""

import math
from typing import Protocol

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.bundle.contents import Approximation, Lists, Narrowing
from linkwell_core.bundle.manifest import Source
from linkwell_core.bundle.storage import ENCODER, FAST_ENCODER, Bundle
from linkwell_core.errors import DamagedError, ModelError
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NOTHING, listed, rows_of
from linkwell_serving.backends.flat import CpuFlat, FlatSearch
from linkwell_serving.backends.gpu import GpuFlat
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.backends.narrow import NarrowScan
from linkwell_serving.backends.runtime import HAS_FAISS, Session, spinning_threads
from linkwell_serving.backends.scan import Scan
from linkwell_serving.backends.shortlist import Shortlist

# Probe scores may differ from PyTorch's by this share of the query's largest score (at least 1).
SCORE_TOLERANCE = 2e-4
INT8_TOLERANCE = 0.05
_CPU_BATCH_SIZE = 32  # past this, the encoder's hidden values leave the processor's cache
_ROW_COST = 16  # of scoring one row by itself, in rows of a search


class Search(Protocol):
    def search(
        self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None = None
    ) -> tuple[Ids, Floats]: ...


class OnnxScorer(TableScorer):
    def __init__(self, bundle: Bundle, device: str, threads: int, exact: bool) -> None:
        """If `exact`, or on a GPU, it searches with FAISS in float32 and approximates nothing."""
        super().__init__(bundle.contents.table, bundle.contents.embedding_width)
        self._bundle, self._device, self._threads = bundle, device, threads
        is_fast, table = device == "cpu" and not exact, bundle.contents.table
        self.approximation: Approximation | None = bundle.approximation if is_fast else None
        is_coded = bool(self.approximation and self.approximation.int8_encoder)
        self.use_encoder(bundle.files[FAST_ENCODER if is_coded else ENCODER](), is_coded)
        self.whole: Search  # reads every row
        if is_fast or not HAS_FAISS:
            self.whole = Scan(self._table)
        else:
            flat = GpuFlat(table) if device == "cuda" else CpuFlat(table, spinning_threads(threads))
            self.whole = FlatSearch(table, flat)
        self.shortlist: Shortlist | None = None
        if approximation := self.approximation:
            if bundle.short_table is not None:
                self.use_table(Table(bundle.short_table, approximation.table_unit))
            if approximation.tight_scan:
                self.use_tight_scan()
            if bundle.lists and HAS_FAISS:
                self.use_lists(bundle.lists, approximation.probes, approximation.depth)
            if bundle.narrowing:
                self.use_narrowing(bundle.narrowing, approximation.depth)

    def use_encoder(self, model: Source, is_coded: bool) -> None:
        self._encoder = Session(model, self._device, self._threads, _CPU_BATCH_SIZE, pads=True)
        self._is_coded = is_coded

    def use_table(self, table: Table) -> None:
        self._table, self.whole = table, Scan(table)
        vars(self).pop("_norms", None)

    def use_tight_scan(self) -> None:
        assert isinstance(self.whole, Scan)
        self.whole = self.whole.tightened()

    def use_lists(self, lists: Lists, probes: int, depth: int) -> InvertedFile:
        threads, whole = spinning_threads(self._threads), self.whole.search
        self.shortlist = InvertedFile(self._table, lists, probes, depth, whole, threads)
        return self.shortlist

    def use_narrowing(self, narrowing: Narrowing, depth: int) -> None:
        self.shortlist = NarrowScan(self._table, narrowing, depth, self.whole.search)

    def encode_rows(self, rows: Floats, relations: Ids) -> Floats:
        """The relations must be in range: CUDA reads zeros for others."""
        vectors: Floats = self._encoder(rows, relations)
        if not math.isfinite(vectors.sum()):
            raise ModelError("the encoder gave a NaN or infinite value")
        return vectors

    def search(
        self,
        vectors: Floats,
        k: int,
        excluded: Pairs,
        passing: Mask | None = None,
        scores: Floats | None = None,
    ) -> tuple[Ids, Floats]:
        if passing is not None:
            return self._search_filtered(vectors, k, excluded, passing)
        if self.shortlist and scores is not None:
            return self.shortlist.search_among(scores, vectors, k, excluded)
        return (self.shortlist or self.whole).search(vectors, k, excluded)

    def near(self, vector: Floats, k: int, passing: Mask) -> Ids:
        if isinstance(self.whole, Scan):
            return self.whole.near(vector, k, passing, self._norms)
        return super().near(vector, k, passing)

    def replay_probes(self) -> None:
        """Refuse to serve unless the encoder and the search give what PyTorch gave."""
        probes, path = self._bundle.contents.probes, self._bundle.path
        self._bundle.table_file.check()
        vectors = self.encode(probes.entities, probes.relations)
        if vectors.shape != (len(probes.entities), self.width) or vectors.dtype != "f4":
            raise DamagedError(f"the encoder of {path} does not fit its table")
        narrow = self.shortlist if isinstance(self.shortlist, NarrowScan) else None
        _, best = (narrow or self.whole).search(vectors, probes.answers.shape[1], NOTHING)
        is_rough = self._is_coded or narrow or self._table.values.dtype != np.float32
        tolerance = INT8_TOLERANCE if is_rough else SCORE_TOLERANCE
        # Scores are compared, not ids, because entities within rounding may swap places.
        error = score_error(np.stack([self.score(vectors, probes.answers), best]), probes.scores)
        if not error <= tolerance:
            raise ModelError(
                f"{path} does not reproduce its trained model on {self._device}: "
                f"scores are off by {error:.2g}, and {tolerance:g} is allowed"
            )

    def _search_filtered(
        self, vectors: Floats, k: int, excluded: Pairs, passing: Mask
    ) -> tuple[Ids, Floats]:
        """Where few entities pass, those alone are scored."""
        found, is_wide = listed(passing, excluded, self._size // _ROW_COST)
        ids, scores = self._table.best(vectors, found, k)
        if len(rows := np.flatnonzero(is_wide)):
            own = rows_of(excluded, rows, len(ids))
            ids[rows], scores[rows] = self.whole.search(vectors[rows], k, own, passing[rows])
        return ids, scores


def score_error(scores: Floats, expected: Floats) -> float:
    """The largest difference from `expected` [B, K], relative to the size of its row."""
    scale = np.abs(expected).max(axis=1, keepdims=True).clip(1)
    return float((np.abs(scores - expected) / scale).max())
