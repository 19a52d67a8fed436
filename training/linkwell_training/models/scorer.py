"""The scorer of a model that is still in PyTorch."""

import torch

from linkwell_core.arrays import Floats, Ids, row_norms
from linkwell_core.ranking.scorer import TableScorer
from linkwell_training.models.joined import AnyModel


class TorchScorer(TableScorer):
    def __init__(self, model: AnyModel, as_exported: bool = True) -> None:
        """The encoder that is exported is faster to run, but takes a moment to build."""
        self._on_device = model.table()
        super().__init__(self._on_device.cpu().numpy(), model.embedding_width)
        with self._on_device.device:
            self._encoder = model.exported_encoder() if as_exported else model.encoder()

    @torch.no_grad()
    def encode_rows(self, rows: Floats, relations: Ids) -> Floats:
        vectors: Floats = self._encoder(self._moved(rows), self._moved(relations)).cpu().numpy()
        return vectors

    def score_table(self, vectors: Floats) -> Floats:
        return (self._moved(vectors) @ self._on_device.T).cpu().numpy()

    def set_rows(self, entities: Ids, rows: Floats) -> None:
        """In place, and so perhaps in the model too, since a large table cannot be copied."""
        self._table.values[entities] = rows
        self._on_device[self._moved(entities)] = self._moved(rows)
        self._norms[entities] = row_norms(rows[:, : self._embedding_width])

    def _moved(self, array: Ids | Floats) -> torch.Tensor:
        return torch.from_numpy(array).to(self._on_device.device)
