"""A few held-out queries, answered as a server would answer them."""

import numpy as np

from linkwell_core.graph.adjacency import Graph, merged
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.reranking.stored import Reranking
from linkwell_core.rules.evidence import Explainer
from linkwell_training.data.dataset import Dataset
from linkwell_training.models.scorer import Frozen
from linkwell_training.runs.storage import Sample, SampleAnswer

_QUERIES, _ANSWERS = 6, 3


def sample_answers(
    model: Frozen, reranking: Reranking, dataset: Dataset, split: str
) -> list[Sample]:
    """The queries are drawn at random, not picked for being right."""
    held, vocabulary = fully_known(dataset.measured(split)), dataset.vocabulary
    if not len(held):
        return []
    drawn = np.random.default_rng(0).permutation(held)[:_QUERIES]
    heads, relations = np.unique(drawn[:, :2], axis=0).T.copy()
    links, known = dataset.links, dataset.graph("train", *["valid"] * (split == "test"))
    retracted = Graph(dataset.barred, links.relation_count).answers(heads, relations)
    excluded = merged(known.excluded(heads, relations), retracted)
    judges = reranking.judges(links, model.table, model.width)
    shortlist = model.shortlist(
        heads, relations, excluded, judges[-1].depth if judges else _ANSWERS
    )
    pool = judges[-1].pool(shortlist) if judges else None
    explainer, shown = Explainer(links, reranking.rules, vocabulary), vocabulary.entities.shown
    samples = []
    for row, (head, relation) in enumerate(zip(heads.tolist(), relations.tolist(), strict=True)):
        true = held[(held[:, 0] == head) & (held[:, 1] == relation), 2].tolist()
        answers = [
            SampleAnswer(
                shown(tail),
                float(np.exp(pool.log_probabilities[row, at])) if pool else None,
                tail in true,
                [str(path) for path in explainer.explain(head, relation, tail, 1)],
            )
            for at, tail in enumerate((pool or shortlist).ids[row, :_ANSWERS].tolist())
            if tail != NO_ENTITY
        ]
        question = shown(head), vocabulary.relations.shown(relation)
        more = [f"and {len(true) - _ANSWERS:,} more"] * (len(true) > _ANSWERS)
        samples.append(Sample(*question, [*map(shown, true[:_ANSWERS]), *more], answers))
    return samples
