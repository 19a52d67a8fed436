"""Validation queries, described as serving would describe them, with their answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.ranking.top_k import NO_ENTITY, Shortlist
from linkwell_core.reranking.networks import Inputs
from linkwell_core.reranking.pools import Judge, Pool
from linkwell_training.models.scorer import Frozen

_MIN_QUERIES = 256


@dataclass(frozen=True)
class Lessons:
    inputs: Inputs
    targets: Ids  # [N]: the answer's place in the pool, or the pool's width if it is not there
    ranks: Ranks  # [N]: with the pool in the order that it came in, and the others after it
    pairs: Ids  # [N, 2]: the fact's entities, the lower first

    @classmethod
    def of(cls, judge: Judge, shortlist: Shortlist, answers: Ids, scores: Floats) -> Self:
        ids, inputs = judge.describe(shortlist)
        # The last column takes any answer that the pool lacks.
        targets = (np.column_stack([ids, answers]) == answers[:, None]).argmax(axis=1)
        gaps = np.where(ids == NO_ENTITY, -np.inf, inputs.features[:, :, -1])
        ranks = Pool(ids, gaps, np.zeros(len(ids), np.float32)).ranks(answers, scores)
        # Half precision halves the memory, and is far finer than the features' noise.
        inputs = inputs._replace(features=inputs.features.clip(-6e4, 6e4).astype(np.float16))
        return cls(inputs, targets, ranks, np.sort(np.stack([shortlist.entities, answers], 1), 1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        inputs, *others = zip(*(vars(part).values() for part in parts), strict=True)
        joined = Inputs(*map(np.concatenate, zip(*inputs, strict=True)))
        return cls(joined, *map(np.concatenate, others))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        return int(self.inputs.features.shape[1])


def gather_lessons(
    judges: Sequence[Judge],
    model: Frozen,
    evaluator: Evaluator,
    facts: Ids,
    deadline: float,
    on_progress: Callable[[float], None],
) -> list[Lessons]:
    """For each judge, both queries of as many of `facts` as there is time for."""
    links = with_reciprocals(facts, evaluator.learnt.relation_count)
    queries = links.reshape(2, -1, 3).swapaxes(0, 1).reshape(-1, 3)
    parts: list[list[Lessons]] = [[] for _ in judges]
    for chunk in evaluator.chunks(queries):
        entities, relations, answers = np.ascontiguousarray(queries[chunk].T)
        excluded = evaluator.excluded(entities, relations, answers)
        shortlist, scores = model.scan(entities, relations, excluded, judges[-1].depth)
        for judge, own in zip(judges, parts, strict=True):
            own.append(Lessons.of(judge, shortlist, answers, scores))
        on_progress(min(1.0, chunk.stop / len(queries)))
        if time.monotonic() > deadline and chunk.stop >= _MIN_QUERIES:
            break
    return [Lessons.joined(own) for own in parts]
