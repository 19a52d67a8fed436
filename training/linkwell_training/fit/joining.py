"""Decides whether a further model earns its cost in serving, and how much say it gets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from linkwell_core.evaluation.metrics import shows_gain
from linkwell_training.fit.validation import Validator
from linkwell_training.models.joined import AnyModel, Member, joined

_SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)  # of the joined score, that the new model may get
_GAIN_PER_DOUBLING = 0.008  # in validation MRR, that makes up for twice the work
_OTHER_WORK = 20e6  # of a query beside the model, in multiplications that would take as long


class Verdict(NamedTuple):
    say: float  # 0 if it is left out
    gain: float  # in validation MRR
    cost: float  # the share that it adds to a query's work


def judge(members: Sequence[Member], new: Member, validator: Validator) -> Verdict:
    model = joined(members)
    ranks = validator.mixed_ranks(model, new.model, _SHARES)
    mrrs = (1 / ranks).mean(axis=1)
    best = 1 + int(np.argmax(mrrs[1:]))
    gain, cost = float(mrrs[best] - mrrs[0]), _work(new.model) / (_work(model) + _OTHER_WORK)
    if not shows_gain(ranks[0], ranks[best]) or gain < _GAIN_PER_DOUBLING * math.log2(1 + cost):
        return Verdict(0.0, gain, cost)
    share = _SHARES[best]
    return Verdict(sum(own.say for own in members) * share / (1 - share), gain, cost)


@torch.no_grad()
def _work(model: AnyModel) -> int:
    """The multiplications that encode one query, and score every entity."""
    table = model.table()
    with table.device:
        encoder, relation = model.exported_encoder(), torch.zeros(1, dtype=torch.int64)
    with FlopCounterMode(display=False) as counter:
        encoder(table[:1], relation)
    return table.numel() + int(counter.get_total_flops()) // 2
