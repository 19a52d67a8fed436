"""Learns to tell the graph's own facts from made-up mistakes.

A low probability alone would put first the facts that nothing predicts, such as the one airport of
a small country. Many true facts are like that. A mistake is unlikely where much is known.
"""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from linkwell_core.arrays import Floats, Ids

ASSUMED_WRONG = 0.01  # the share of a graph's facts
_SAY_OF_LIKELIHOOD, _UNLIKELY = 0.7, -7  # below these log odds, lower means only less known
_ROUNDS = 8
_WIDTH = 48
_BATCH_SIZE = 256  # of each kind
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 8, 300, 2000
_LEARNING_RATE = 0.01
# With few facts, a network would learn the real mistakes by heart, as facts.
_DECAY_BY_FACTS, _LEAST_DECAY, _MOST_DECAY = 5000, 0.1, 3.0
_RATED_AT_ONCE = 2**16


def log_odds_of_truth(told_apart: Floats, as_suggestions: Floats) -> Floats:
    """From what `tell_apart` found, and from the log odds of the same facts as suggestions.

    Real mistakes are more plausible than made-up ones, so plain likelihood keeps a say. That moves
    the doubt among the facts, and adds none.
    """
    odds = told_apart + np.float32(math.log(1 / ASSUMED_WRONG - 1))
    moved: Floats = odds + _SAY_OF_LIKELIHOOD * as_suggestions.clip(_UNLIKELY)
    for _ in range(_ROUNDS):
        moved += math.log(_doubt(moved) / _doubt(odds))
    return moved


def _doubt(odds: Floats) -> float:
    return float(torch.from_numpy(-odds).sigmoid().sum())


def tell_apart(
    facts: tuple[Ids, Floats], mistakes: tuple[Ids, Floats], relation_count: int
) -> Floats:
    """The log ratio [N] by which each of `facts` is more like a fact than a mistake.

    Both are relations [N] and features [N, 2, F].
    """
    torch.manual_seed(0)
    real, made_up = (
        (torch.tensor(ids), torch.tensor(own).flatten(1)) for ids, own in (facts, mistakes)
    )
    means, spreads = made_up[1].mean(dim=0), made_up[1].std(dim=0, correction=0).clip(min=0.1)
    first, relations = nn.Linear(len(means), _WIDTH), nn.Embedding(relation_count, _WIDTH)
    rest = nn.Sequential(nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
    nn.init.zeros_(relations.weight)

    def logits(kind: tuple[torch.Tensor, torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
        hidden = first((kind[1][rows] - means) / spreads) + relations(kind[0][rows])
        values: torch.Tensor = rest(hidden)[:, 0]
        return values

    decay = float(np.clip(_DECAY_BY_FACTS / len(made_up[0]), _LEAST_DECAY, _MOST_DECAY))
    weights = nn.ModuleList([first, relations, rest]).parameters()
    optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, weight_decay=decay, fused=True)
    steps = int(np.clip(_EPOCHS * len(made_up[0]) // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        true, false = (
            logits(own, torch.randint(len(own[0]), (_BATCH_SIZE,))) for own in (real, made_up)
        )
        optimiser.zero_grad()
        (functional.softplus(-true).mean() + functional.softplus(false).mean()).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        parts = [logits(real, rows) for rows in torch.arange(len(real[0])).split(_RATED_AT_ONCE)]
    return torch.cat(parts).numpy()
