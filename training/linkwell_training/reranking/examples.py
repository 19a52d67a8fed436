"""The re-ranker's training examples: validation queries, as serving would describe them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features import reranker_layout
from linkwell_core.ranking.network import Inputs, Layout
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.top_k import count_rivals

_MIN_QUERIES = 256


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    targets: Ids  # [N]: the answer's place among the candidates, or their number if it is not there
    ranks: Ranks  # [N]: in the model's order
    pairs: Ids  # [N, 2]: the fact's entities, the lower first

    @classmethod
    def of(cls, candidates: Candidates, inputs: Inputs, answers: Ids, scores: Floats) -> Self:
        # The last column takes any answer that the candidates lack.
        targets = (np.column_stack([candidates.ids, answers]) == answers[:, None]).argmax(axis=1)
        ranks = count_rivals(scores, scores[np.arange(len(answers)), answers]) + 0.5
        # Half precision halves the memory, and is far finer than the features' noise.
        inputs = inputs._replace(features=inputs.features.clip(-6e4, 6e4).astype(np.float16))
        return cls(inputs, targets, ranks, np.sort(np.stack([candidates.entities, answers], 1), 1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        inputs, *others = zip(*(vars(part).values() for part in parts), strict=True)
        joined = Inputs(*map(np.concatenate, zip(*inputs, strict=True)))
        return cls(joined, *map(np.concatenate, others))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def candidate_count(self) -> int:
        return int(self.inputs.features.shape[1])


def layout_for(ranker: Ranker) -> Layout:
    return reranker_layout(ranker.side, is_sparse=ranker.knowledge.links.is_sparse)


def both_queries(facts: Ids, knowledge: Knowledge) -> Ids:
    """[2N, 3], with each fact's two together."""
    return np.stack([facts, knowledge.reversed(facts)], axis=1).reshape(-1, 3)


def gather_examples(
    evaluator: Evaluator,
    layout: Layout,
    queries: Ids,
    deadline: float,
    on_progress: Callable[[float], None],
) -> Examples:
    """As many of `queries` [N, 3] as there is time for."""
    ranker, depth, parts = evaluator.ranker, layout.from_model, []
    for asked in evaluator.questions(queries):
        top, scores = ranker.scan(asked.entities, asked.relations, asked.excluded, depth)
        scores[asked.excluded] = -np.inf
        parts.append(Examples.of(*ranker.describe(top, layout), asked.answers, scores))
        done = int(asked.places[-1]) + 1
        on_progress(done / len(queries))
        if time.monotonic() > deadline and done >= _MIN_QUERIES:
            break
    return Examples.joined(parts)
