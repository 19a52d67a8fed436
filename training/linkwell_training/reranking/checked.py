"""Corrects the probabilities by facts that a user has checked, so that they rest on no assumption.

It is a logistic regression on each fact's log odds. Where there are enough facts to show that it
helps, the correction also differs by relation and by what the calibrator reads of a query.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.facts import counted
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.sorting import rows_in
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.listed import read_verdicts
from linkwell_core.io.opening.inputs import Input
from linkwell_core.ranking.network import CALIBRATOR, RERANKER
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.triples import answered, says_of
from linkwell_training.reranking.networks import Calibrator
from linkwell_training.reranking.stored import Reranking

MIN_CHECKED = 20
_MOST_LEARNT = 0.1  # of the true ones; without more than this, the rest would be a skewed sample
_FOLDS = 4
# How far each weight is expected to be from no correction. A sample of the best suggestions says
# little of the slope, and a flat one would make nonsense likely.
_SLOPE_SPREAD, _SHIFT_SPREAD = 0.3, 3.0
_DETAIL_SPREADS = (0.0, 0.1, 0.3, 1.0)
_RELATIONS_SPREAD = 3  # times that of the features
_STEPS = 100


class Checked(NamedTuple):
    facts: Ids  # [N, 3], distinct
    is_true: Mask


class _Examples(NamedTuple):
    """A fact's two queries are rows n of [2, N]."""

    logits: Tensor
    shares: Tensor  # of the say
    features: Tensor  # [2, N, F]
    relations: Tensor  # [N]
    labels: Tensor  # [N]

    def select(self, chosen: Tensor) -> "_Examples":
        return _Examples(*(own[:, chosen] for own in self[:3]), *(own[chosen] for own in self[3:]))


class _Correction(NamedTuple):
    slope: Tensor
    linear: Tensor  # [F]
    shifts: Tensor  # [R]

    def logits(self, examples: _Examples) -> Tensor:
        sides = self.slope * examples.logits + examples.features @ self.linear
        return (examples.shares * sides).sum(dim=0) + self.shifts[examples.relations]

    def loss(self, examples: _Examples) -> Tensor:
        logits = self.logits(examples)
        return functional.binary_cross_entropy_with_logits(logits, examples.labels, reduction="sum")


def read_checked(path: Input, encoding: str | None, vocabulary: Vocabulary) -> Checked:
    verdicts: dict[tuple[int, int, int], bool] = {}
    for line, fact, is_true in read_verdicts(path, encoding, vocabulary):
        try:
            ids = vocabulary.fact(*fact)
        except InputError as error:
            raise InputError(f"{path} line {line}: {error}") from None
        if verdicts.setdefault(ids, is_true) != is_true:
            raise InputError(f"{path} has ({', '.join(map(quoted, fact))}) as both true and false")
    return Checked(
        np.array([*verdicts], np.int64).reshape(-1, 3), np.array([*verdicts.values()], np.bool_)
    )


def learn_from_checked(
    reranking: Reranking, scorer: Scorer, knowledge: Knowledge, checked: Checked
) -> str:
    """Changes the calibrators, and says what came of it."""
    if not reranking.calibrators:
        raise InputError("this run had too few validation facts for probabilities to correct")
    # Each is judged as it would be if nothing were known of it.
    overlays = (links.facts() for links in (knowledge.unwalked, knowledge.retracted))
    knowledge = knowledge.overlaid(*(own[~rows_in(own, checked.facts)] for own in overlays))
    is_learnt = knowledge.contains(checked.facts)
    if (learnt := int((is_learnt & checked.is_true).sum())) > _MOST_LEARNT * checked.is_true.sum():
        raise InputError(
            f"the model has learnt from {learnt:,} of the true checked facts, so they cannot test "
            "it; check suggestions of this run, or export the run that the checked ones came from"
        )
    is_usable = ~(is_learnt | knowledge.bars(checked.facts))
    usable = Checked(checked.facts[is_usable], checked.is_true[is_usable])
    if len(usable.facts) < MIN_CHECKED:
        raise InputError(
            f"calibrating needs {MIN_CHECKED} checked facts that could be suggested, and there "
            f"are {len(usable.facts)}"
        )
    ranker = reranking.ranker(scorer, knowledge)
    for name, calibrator in reranking.calibrators.items():
        own = ranker.without(RERANKER) if name == CALIBRATOR else ranker
        examples = _examples(own, calibrator, usable)
        slope, linear, shifts = _best_correction(examples, knowledge.relation_count)
        calibrator.checked_slope[:] = slope
        calibrator.checked_linear[:, 0], calibrator.checked_shifts[:, 0] = linear, shifts.tile(2)
    claimed = (examples.shares * examples.logits).sum(dim=0).sigmoid().mean()
    finding = (
        f"Calibrated on {counted(len(usable.facts), 'checked fact')}: {usable.is_true.mean():.0%} "
        f"are true, where the probabilities had said {claimed:.0%}."
    )
    if others := len(checked.facts) - len(usable.facts):
        finding += f" Passed over {others:,} that the model has learnt, or never offers."
    return finding


@torch.no_grad()
def _examples(ranker: Ranker, network: Calibrator, checked: Checked) -> _Examples:
    links = with_reciprocals(checked.facts, ranker.knowledge.relation_count)
    logits, says = torch.empty(2, len(links))
    features = torch.empty(len(links), len(network.means))
    for batch, ordering, scores in answered(ranker, links):
        assert ordering.calibration
        relations, own, best = (torch.from_numpy(a[batch.rows]) for a in ordering.calibration[1])
        features[batch.places] = network.standard(own)
        hidden = network.hidden_logits(relations, own, torch.from_numpy(scores) - best)
        logits[batch.places] = network.true_logits(relations, hidden)[:, 0]
        says[batch.places] = torch.from_numpy(
            says_of(ranker.knowledge, ordering, batch.rows, batch.answers)
        )
    logits, says, features = (own.unflatten(0, (2, -1)) for own in (logits, says, features))
    relations, labels = torch.tensor(checked.facts[:, 1]), torch.tensor(checked.is_true).float()
    return _Examples(logits, says / says.sum(dim=0), features, relations, labels)


def _best_correction(examples: _Examples, relation_count: int) -> _Correction:
    """The plainest that cross-validation cannot clearly beat."""
    folds = torch.from_numpy(np.random.default_rng(0).permutation(len(examples.labels)) % _FOLDS)

    def loss(spread: float) -> float:
        parts = (
            (examples.select(folds != at), examples.select(folds == at)) for at in range(_FOLDS)
        )
        return sum(float(_fit(own, relation_count, spread).loss(other)) for own, other in parts)

    losses = [loss(spread) for spread in _DETAIL_SPREADS]
    enough = min(losses) + math.sqrt(min(losses)) / 4
    spread = next(own for own, at in zip(_DETAIL_SPREADS, losses, strict=True) if at <= enough)
    return _fit(examples, relation_count, spread)


def _fit(examples: _Examples, relation_count: int, spread: float) -> _Correction:
    sizes = [1, 1, examples.features.shape[2], relation_count]
    weights = torch.zeros(sum(sizes), requires_grad=True)  # each in units of its spread
    optimiser = torch.optim.LBFGS([weights], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def correction() -> _Correction:
        slope, shift, linear, shifts = weights.split(sizes)
        shifts = _SHIFT_SPREAD * shift + _RELATIONS_SPREAD * spread * shifts
        return _Correction((_SLOPE_SPREAD * slope).exp(), spread * linear, shifts)

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = correction().loss(examples) + weights.square().sum() / 2
        total.backward()
        return total

    optimiser.step(loss)
    return _Correction(*(own.detach() for own in correction()))
