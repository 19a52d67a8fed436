"""A few held-out queries, answered as a server would answer them."""

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ranker import Lookup, Ranker
from linkwell_training.runs.results import Sample, SampleAnswer

_QUERIES, _ANSWERS = 6, 3


def sample_answers(ranker: Ranker, held_out: Ids) -> list[Sample]:
    """The queries are drawn at random, not picked for being right."""
    held, vocabulary = fully_known(held_out), ranker.knowledge.vocabulary
    drawn = np.unique(np.random.default_rng(0).permutation(held)[:_QUERIES, :2], axis=0).tolist()
    options = PredictOptions(k=_ANSWERS)
    rankings = ranker.rank([Lookup(head, relation, options) for head, relation in drawn])
    shown, samples = vocabulary.entities.shown, []
    for (head, relation), ranking in zip(drawn, rankings, strict=True):
        true = held[(held[:, 0] == head) & (held[:, 1] == relation), 2].tolist()
        answers = [
            SampleAnswer(
                shown(tail),
                probability,
                tail in true,
                [str(path) for path in ranker.explainer.explain(head, relation, tail, 1)],
            )
            for tail, probability in zip(ranking.ids, ranking.probabilities, strict=True)
        ]
        question = shown(head), vocabulary.relations.shown(relation)
        more = [f"and {len(true) - _ANSWERS:,} more"] if len(true) > _ANSWERS else []
        samples.append(Sample(*question, [*map(shown, true[:_ANSWERS]), *more], answers))
    return samples
