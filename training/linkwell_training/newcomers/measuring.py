"""Measures the answers about new entities, by how many facts each is given."""

from collections.abc import Callable

import numpy as np

from linkwell_core.evaluation.evaluator import DEGREES, compared, degree_bands
from linkwell_core.evaluation.results import Comparison, Evaluation
from linkwell_core.graph.knowledge import Kind
from linkwell_core.graph.vocabulary import fully_known
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.reranking.stored import Reranking

OWN_GRAPH = "a whole new graph"
_MIN_QUERIES, _MAX_QUERIES, _FACTS_PER_QUERY = 100, 2000, 8  # of each kind


def measure_newcomers(
    pretender: Pretender,
    reranking: Reranking,
    main: Evaluation,
    on_progress: Callable[[float], None],
) -> dict[str, Comparison]:
    """On test facts, in a share of the time that the `main` evaluation took."""
    dataset, ranks, bands = pretender.dataset, [], []
    facts, held_out = fully_known(dataset.measured("test")), dataset.joined("valid", "test")
    if not len(facts):
        return {}
    ranker = reranking.ranker(pretender.scorer, dataset.knowledge)
    count = max(_MIN_QUERIES, min(_MAX_QUERIES, main.facts // _FACTS_PER_QUERY))
    for kind in (Kind.NEWCOMER, Kind.STRANGER):
        with pretender.world(ranker, kind, np.unique(facts[:, ::2])) as world:
            links = pretender.rng.permutation(world.links_in(facts))[:count]
            knowledge = world.ranker.knowledge
            evaluator = world.evaluator(held_out)
            ranks.append(evaluator.ranks_by(world.ranker, links, knowledge.base.graph, on_progress))
        own = degree_bands(knowledge.links.degrees(links[:, 0]))
        bands.append(own if kind == Kind.NEWCOMER else np.full_like(own, len(DEGREES)))
    return compared(np.hstack(ranks)[2:], np.concatenate(bands), [*DEGREES, OWN_GRAPH])
