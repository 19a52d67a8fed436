"""The training losses, over every entity or over a sample."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from linkwell_training.data.batches import Batch
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings

# From this many entities for each one drawn, few are drawn twice, and a shuffle costs too much.
_DRAWN_FREELY_FROM = 64
# A product in bfloat16 is compiled for each new shape, so a large sample takes one of few sizes.
_SIZE_STEP = 128


@dataclass(frozen=True)
class Candidates:
    """The entities [N] that a batch is scored against."""

    ids: Tensor | None  # None is every entity
    stands_for: Tensor  # [N]: how many entities each counts as; sums to E on average
    columns: Tensor  # [A]: where each of the batch's answers is

    @classmethod
    def draw(cls, answers: Tensor, entity_count: int, negatives: int) -> Self:
        """The answers, and `negatives` random entities that stand for the rest without bias."""
        if not 0 < negatives < entity_count:
            return cls(None, torch.ones(entity_count, device=answers.device), answers)
        if entity_count >= _DRAWN_FREELY_FROM * negatives:
            sample = torch.randint(entity_count, (negatives,), device=answers.device)
        else:
            sample = torch.randperm(entity_count, device=answers.device)[:negatives]
        ids, columns = torch.cat([answers, sample]).unique(return_inverse=True)
        stands_for = columns[len(answers) :].bincount(minlength=len(ids)) * (
            entity_count / negatives
        )
        stands_for[columns[: len(answers)]] = 1
        if len(ids) > _SIZE_STEP:
            padding = 0, -len(ids) % _SIZE_STEP
            ids, stands_for = functional.pad(ids, padding), functional.pad(stands_for, padding)
        return cls(ids, stands_for, columns[: len(answers)])


def batch_loss(
    model: Model, batch: Batch, entity_count: int, settings: Settings, at: int = 0, parts: int = 1
) -> Tensor:
    """Of part number `at`. The losses of all the `parts` add up to the batch's."""
    candidates = Candidates.draw(batch.answers, entity_count, settings.negatives)
    share, size = 1 / parts, len(batch.weights)
    if parts > 1 and len(batch.entities) >= 2 * parts:  # batch norm needs two in each
        batch, is_own = batch.part(at, parts)
        candidates = replace(candidates, columns=candidates.columns[is_own])
        share = len(batch.weights) / size
        torch.manual_seed((torch.initial_seed() + at + 1) % 2**32)  # or all would drop out alike
    device = batch.answers.device
    with torch.autocast(device.type, torch.bfloat16, settings.mixed_precision and mixes(device)):
        scores = model(batch.entities, batch.relations, candidates.ids)  # [B, N]
        penalty = model.penalty(batch)
    loss = softmax_loss if settings.loss == "softmax" else bce_loss
    losses = loss(scores.float(), batch.rows, candidates, entity_count, settings.label_smoothing)
    return share * ((losses * batch.weights).mean() + penalty)


def mixes(device: torch.device) -> bool:
    """Whether products are faster in bfloat16, which has the range to need no loss scaling."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def bce_loss(
    scores: Tensor, rows: Tensor, candidates: Candidates, entity_count: int, smoothing: float
) -> Tensor:
    """The paper's equation 9 for each query [B]: binary cross-entropy over the entities.

    It is summed, not averaged, so that on a large graph gradients stay above Adam's epsilon.
    """
    labels = torch.full_like(scores, smoothing / entity_count)
    labels[rows, candidates.columns] += 1 - smoothing
    losses = functional.binary_cross_entropy_with_logits(scores, labels, reduction="none")
    return losses @ candidates.stands_for


def softmax_loss(
    scores: Tensor, rows: Tensor, candidates: Candidates, entity_count: int, smoothing: float
) -> Tensor:
    """Cross-entropy [B] against a target that each query's answers share equally."""
    shares = (1 - smoothing) / torch.bincount(rows, minlength=len(scores))[rows]  # [A]
    log_counts = None if candidates.ids is None else candidates.stands_for.log()
    spread = candidates.stands_for * (smoothing / entity_count)
    losses: Tensor = _CrossEntropy.apply(  # type: ignore[no-untyped-call]
        scores, log_counts, rows, candidates.columns, shares, spread
    )
    return losses


class _CrossEntropy(torch.autograd.Function):
    """Written out because autograd's version makes a dozen passes over the [B, N] scores.

    The target is `shares` at (`rows`, `columns`), plus `spread` [N] in every row.
    """

    @staticmethod
    def forward(
        ctx: Any,
        scores: Tensor,
        log_counts: Tensor | None,
        rows: Tensor,
        columns: Tensor,
        shares: Tensor,
        spread: Tensor,
    ) -> Tensor:
        logits = scores if log_counts is None else scores + log_counts
        gradient = logits.softmax(dim=1)
        log_partition = logits.amax(dim=1) - gradient.amax(dim=1).log()
        # A sample's `spread` sums to the smoothing only on average.
        target_mass = spread.sum().repeat(len(scores)).index_add_(0, rows, shares)
        target_score = (scores @ spread).index_add_(0, rows, shares * scores[rows, columns])
        if log_counts is not None:
            gradient *= target_mass[:, None]
        gradient -= spread
        gradient[rows, columns] -= shares
        ctx.save_for_backward(gradient)
        return target_mass * log_partition - target_score

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = ctx.saved_tensors
        return gradient.mul_(upstream[:, None]), None, None, None, None, None
