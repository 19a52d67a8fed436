"""The compiled features and network, against NumPy."""

import numpy as np
import pytest

import linkwell
from linkwell_core.errors import DamagedError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.reranking.inputs import POOL_DEPTH, POOL_FEATURES
from linkwell_core.reranking.networks import CompiledReranker, reranking_logits


@pytest.fixture(scope="module")
def model(reranked):
    return linkwell.load(reranked / "bundle")


@pytest.fixture(scope="module", params=[0, 1200])
def shortlist(model, request):
    """With so many exclusions, a pool is not full."""
    entities, relations, _ = (column[::150].copy() for column in model.known.queries())
    relations[::3] = 0  # most of these have no known answer
    barred = (
        np.arange(len(entities)).repeat(request.param),
        np.tile(np.arange(request.param), len(entities)),
    )
    return model.ranker.shortlist(entities, relations, barred, POOL_DEPTH)


def test_the_network_equals_the_one_that_was_fitted(model, shortlist):
    judge = model.judges[-1]
    _, inputs = judge.describe(shortlist)
    compiled = CompiledReranker(judge.weights, POOL_FEATURES)(inputs)
    np.testing.assert_allclose(compiled, reranking_logits(np, judge.weights, inputs), atol=1e-4)


def test_the_models_features_follow_their_definitions(model, shortlist):
    table = model.bundle.contents.table.astype(float)
    learnt = Graph(model.bundle.contents.learnt_facts, model.known.relation_count)
    norms = np.linalg.norm(table, axis=1)
    units, (pools, inputs) = table / norms[:, None], model.judges[-1].describe(shortlist)
    for row, pool in enumerate(pools):
        pool, vector, entity = pool[pool >= 0], shortlist.vectors[row], shortlist.entities[row]
        known = learnt.answers(entity[None], shortlist.relations[row, None])[1]
        scores, places, none = table[pool] @ vector, np.arange(len(pool)), np.zeros(len(pool))
        gaps, versus_known = np.minimum(scores - scores[0], 0), [none] * 3
        if len(known):
            known = known[np.arange(8) * len(known) // 8]
            cosines = units[pool] @ units[known].T
            versus_known = [
                cosines.mean(1),
                cosines.max(1),
                scores - (table[known] @ vector).mean(),
            ]
        ranks = places >= POOL_DEPTH, np.log1p(places.clip(max=POOL_DEPTH))
        shares = np.exp(gaps) / np.exp(gaps).sum()
        expected = (
            units[pool] @ units[entity],
            *versus_known,
            norms[pool],
            *ranks,
            shares,
            scores,
            gaps,
        )
        np.testing.assert_allclose(inputs.features[row, : len(pool), -10:].T, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["first", "second", "pool_bias", "feature_means"])
def test_layers_that_do_not_fit_never_reach_compiled_code(model, name):
    weights = model.judges[-1].weights
    with pytest.raises(DamagedError):
        CompiledReranker(weights | {name: weights[name][..., :-1]}, POOL_FEATURES)
