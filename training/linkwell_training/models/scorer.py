"""The scorer of a model that is still in PyTorch."""

import torch

from linkwell_core.arrays import Floats, Ids
from linkwell_core.ranking.scorer import TableScorer
from linkwell_training.models.model import Encoder, Model


class TorchScorer(TableScorer):
    def __init__(self, model: Model, as_exported: bool = True) -> None:
        """The encoder that is exported is faster to run, but takes a moment to build."""
        self._on_device = model.table()
        super().__init__(self._on_device.cpu().numpy(), model.embedding_width)
        with self._on_device.device:
            self._encoder = model.exported_encoder() if as_exported else Encoder(model).eval()

    @torch.no_grad()
    def encode(self, entities: Ids, relations: Ids) -> Floats:
        rows = self._on_device[self._moved(entities)]
        vectors: Floats = self._encoder(rows, self._moved(relations)).cpu().numpy()
        return vectors

    def score_all(self, vectors: Floats) -> Floats:
        return (self._moved(vectors) @ self._on_device.T).cpu().numpy()

    def _moved(self, array: Ids | Floats) -> torch.Tensor:
        return torch.from_numpy(array).to(self._on_device.device)
