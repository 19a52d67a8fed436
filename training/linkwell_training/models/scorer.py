"""A trained model in the form that serves: an encoder and a table."""

import numpy as np
import torch

from linkwell_core.arrays import Floats, Ids
from linkwell_core.ranking.top_k import Excluded, Shortlist, best_of
from linkwell_training.models.model import Model


class Frozen:
    def __init__(self, model: Model) -> None:
        self._table = model.table()
        with self._table.device:
            self._encoder = model.serving_encoder()
        self.width = model.embedding_width
        self.table: Floats = self._table.cpu().numpy()

    def scores(self, entities: Ids, relations: Ids) -> Floats:
        """Of every entity: [B, E]."""
        return self._vectors_and_scores(entities, relations)[1]

    def shortlist(self, entities: Ids, relations: Ids, excluded: Excluded, depth: int) -> Shortlist:
        return self.scan(entities, relations, excluded, depth)[0]

    def scan(
        self, entities: Ids, relations: Ids, excluded: Excluded, depth: int
    ) -> tuple[Shortlist, Floats]:
        """A shortlist, and the scores [B, E] that it was taken from."""
        vectors, scores = self._vectors_and_scores(entities, relations)
        scores[excluded] = -np.inf
        return Shortlist(entities, relations, excluded, vectors, *best_of(scores, depth)), scores

    @torch.no_grad()
    def _vectors_and_scores(self, entities: Ids, relations: Ids) -> tuple[Floats, Floats]:
        ids = (torch.from_numpy(array).to(self._table.device) for array in (entities, relations))
        vectors = self._encoder(*ids)
        return vectors.cpu().numpy(), (vectors @ self._table.T).cpu().numpy()
