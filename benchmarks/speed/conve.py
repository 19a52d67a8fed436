"""PyKEEN's ConvE at AcrE's width, on a run's facts. It needs `pip install pykeen`.

Its settings are those that PyKEEN ships for FB15k-237, but for the loss: softmax cross-entropy
learns far sooner than the published one. PyKEEN scores by an elementwise product of [B, E, D]
values; `with_matrix_product` gives it the far faster form that a user could patch in.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import torch
from pykeen.models import ConvE
from pykeen.training import LCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_training.data.dataset import Dataset

WIDTH, BATCH_SIZE, LEARNING_RATE = 200, 128, 1e-3


def with_matrix_product():
    return mock.patch("pykeen.nn.modules.batched_dot", partial(torch.einsum, "...d,...d->..."))


class PykeenConvE:
    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        sizes = len(dataset.vocabulary.entities), 2 * len(dataset.vocabulary.relations)
        links = torch.from_numpy(with_reciprocals(dataset.train, sizes[1] // 2))
        # It would warn that it needs reciprocal facts, which `links` holds already.
        logging.getLogger("pykeen").setLevel(logging.ERROR)
        self.factory = CoreTriplesFactory.create(links, *sizes)
        self.model = ConvE(
            triples_factory=self.factory, embedding_dim=WIDTH, loss="crossentropy", random_seed=0
        ).to(device)

    @torch.inference_mode()
    def scores(self, entities, relations) -> torch.Tensor:
        queries = torch.stack([torch.as_tensor(entities), torch.as_tensor(relations)], dim=1)
        return self.model.predict_t(queries.to(self.model.device))

    def encode(self, entities: Ids, relations: Ids) -> Ids:
        """With `score_all`, what linkwell's evaluator needs. PyKEEN does both in one step."""
        return np.stack([entities, relations])

    def score_all(self, queries: Ids) -> Floats:
        return self.scores(*queries).cpu().numpy()

    def curve(self, seconds: float, checks: int, measure: Callable) -> list[tuple[float, float]]:
        """Training seconds and what `measure` makes of this model. Measuring is not timed."""
        conve, points = self, []

        class Checks(TrainingCallback):
            started = None

            def post_batch(self, *_, **__) -> None:
                self.started = self.started or time.monotonic()
                if (used := time.monotonic() - self.started) >= seconds * (
                    len(points) + 1
                ) / checks:
                    points.append((used, measure(conve)))
                    conve.model.train()
                    self.started = time.monotonic() - used
                    if len(points) == checks:
                        raise TimeoutError

        optimiser = torch.optim.Adam(self.model.get_grad_params(), LEARNING_RATE)
        loop = LCWATrainingLoop(
            model=self.model,
            triples_factory=self.factory,
            optimizer=optimiser,
            automatic_memory_optimization=False,
        )
        with contextlib.suppress(TimeoutError):
            loop.train(
                self.factory,
                10**6,
                BATCH_SIZE,
                label_smoothing=0.1,
                use_tqdm=False,
                pin_memory=False,
                callbacks=Checks(),
            )
        return points
