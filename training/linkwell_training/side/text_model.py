"""The text model: it learns the facts from frozen sentence vectors, and has no weights for any one
entity. So it answers about an entity that has no fact as well as about any other.
"""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import Graph
from linkwell_core.side.sentences import Codes
from linkwell_core.side.text import AS_ANSWER, as_vectors
from linkwell_core.system.clock import Clock
from linkwell_training.data.batches import Queries
from linkwell_training.fit.losses import Candidates, mixes, softmax_loss
from linkwell_training.fit.schedule import Schedule
from linkwell_training.runs.settings import Settings

_WIDTH, _HIDDEN, _LAYERS, _ROLE_WIDTH = 256, 512, 2, 64
_SCALE = 25  # from cosines to log odds
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 20, 150, 8000
_BATCH_SIZE, _MIN_BATCH_SIZE = 512, 64
_LEARNING_RATE, _WEIGHT_DECAY = 6e-3, 0.1
_SECONDS_PER_QUERY = 8e-5  # on one core


class TextNetwork(nn.Module):
    """Residual layers that a relation steers. With none, they give an entity's row as an answer."""

    def __init__(self, sentence_width: int, relation_count: int) -> None:
        super().__init__()
        self.first = nn.Linear(sentence_width, _WIDTH)
        self.roles = nn.Embedding(2 * relation_count + 1, _ROLE_WIDTH)
        self.steering = nn.Linear(_ROLE_WIDTH, 2 * _LAYERS * _HIDDEN + 2 * _WIDTH, bias=False)
        self.ups = nn.ModuleList(nn.Linear(_WIDTH, _HIDDEN) for _ in range(_LAYERS))
        self.downs = nn.ModuleList(nn.Linear(_HIDDEN, _WIDTH) for _ in range(_LAYERS))
        nn.init.orthogonal_(self.first.weight, math.sqrt(sentence_width))
        nn.init.zeros_(self.steering.weight)

    def forward(self, vectors: Tensor, relations: Tensor) -> Tensor:
        steering = self.steering(self.roles(relations - AS_ANSWER))
        *layers, scale, shift = steering.split([_HIDDEN] * 2 * _LAYERS + [_WIDTH] * 2, dim=1)
        state = self.first(vectors)
        for at, (up, down) in enumerate(zip(self.ups, self.downs, strict=True)):
            hidden = up(functional.layer_norm(state, [_WIDTH]))
            state = state + down(
                torch.addcmul(layers[2 * at], hidden, 1 + layers[2 * at + 1]).relu()
            )
        return functional.normalize(torch.addcmul(shift, state, 1 + scale).float(), dim=1)

    def example(self) -> dict[str, Tensor]:
        vectors = torch.zeros(3, self.first.in_features)
        return {"vectors": vectors, "relations": torch.zeros(3, dtype=torch.int64)}

    @torch.no_grad()
    def run(self, vectors: Floats, relations: Ids) -> Floats:
        values: Floats = self(torch.from_numpy(vectors), torch.from_numpy(relations)).numpy()
        return values


def text_model_seconds(fact_count: int) -> float:
    """About how long it takes when time is no object."""
    queries = min(_EPOCHS * 2 * fact_count, _MAX_STEPS * _BATCH_SIZE)
    return 1 + queries * _SECONDS_PER_QUERY / min(2, torch.get_num_threads())


def fit_text_network(
    graph: Graph, codes: Codes, seed: int, clock: Clock, on_progress: Callable[[float], None]
) -> TextNetwork:
    torch.manual_seed(seed)
    network, vectors = (
        TextNetwork(codes.shape[1], graph.relation_count),
        torch.from_numpy(as_vectors(codes)),
    )
    size = int(np.clip(len(graph.keys) // 16, _MIN_BATCH_SIZE, _BATCH_SIZE))
    sampling = Settings(negatives=size, sampled_answers=2, answer_weighting=1.0, batch_size=size)
    examples, rng = Queries(graph, len(codes), sampling), np.random.default_rng(seed)
    steps = int(np.clip(_EPOCHS * examples.steps_per_epoch, _MIN_STEPS, _MAX_STEPS))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule, step, batches = Schedule(steps, time.monotonic(), clock.deadline), 0, list[Ids]()
    while (done := schedule.progress(step, time.monotonic())) < 1:
        batches = batches or examples.epoch(rng)
        batch = examples.batch(batches.pop(), rng)
        drawn = Candidates.draw(batch.answers, len(codes), size)
        with torch.autocast("cpu", torch.bfloat16, mixes(vectors.device)):
            rows = network(
                vectors if drawn.ids is None else vectors[drawn.ids], torch.tensor([AS_ANSWER])
            )
            scores = (_SCALE * network(vectors[batch.entities], batch.relations)) @ rows.T
        scores = scores.float()
        if not graph.links_to_self.all():  # or it would only learn to find the query's own text
            ids = torch.arange(len(codes)) if drawn.ids is None else drawn.ids
            is_barred = ~torch.from_numpy(graph.links_to_self)[batch.relations]
            scores = scores.masked_fill(
                torch.where(is_barred, batch.entities, -1)[:, None] == ids, -_SCALE
            )
        optimiser.zero_grad()
        (softmax_loss(scores, batch.rows, drawn, len(codes), 0.0) * batch.weights).mean().backward()
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * schedule.rate(step, time.monotonic())
        optimiser.step()
        on_progress(done)
        step += 1
    return network.eval()
