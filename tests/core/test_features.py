"""Each feature against its definition, in plain Python."""

import numpy as np
import pytest
from msgspec.structs import replace

import linkwell
from linkwell_core.bundle.storage import read_bundle
from linkwell_core.errors import InputError
from linkwell_core.ranking.features import reader
from linkwell_core.ranking.features.block import FeatureBlock


@pytest.fixture(scope="module")
def model(reranked):
    return linkwell.load(reranked / "bundle")


@pytest.fixture(scope="module", params=[0, 1200])
def top(model, request):
    """With so many exclusions, a query has fewer candidates than there is room for."""
    entities, relations, _ = (own[::150].copy() for own in model.knowledge.base.graph.queries())
    relations[::3] = 0  # most of these have no known answer
    rows, barred = np.indices((len(entities), request.param)).reshape(2, -1)
    return model.ranker.top_k(entities, relations, (rows, barred))


def described(model, top):
    """Each query's entity, relation, vector, candidates, and features by name."""
    layout = model.ranker.networks["reranker"].layout
    candidates, inputs = model.ranker.describe(top, layout)
    for row, ids in enumerate(candidates.ids):
        ids = ids[ids >= 0]
        features = dict(zip(layout.features, inputs.features[row, : len(ids)].T, strict=True))
        features |= dict(zip(layout.query_features, inputs.query_features[row], strict=True))
        yield top.entities[row], top.relations[row], top.vectors[row], ids, features


def links_of(model):
    """Each entity's (relation, answer), with the reciprocals."""
    links = [[] for _ in range(model.knowledge.entity_count)]
    for head, relation, tail in read_bundle(model.bundle.path).contents.learnt_facts.tolist():
        links[head].append((relation, tail))
        links[tail].append((relation + model.knowledge.relation_count, head))
    return links


def assert_features(features, **expected):
    for name, values in expected.items():
        np.testing.assert_allclose(features[name], np.float64(values), atol=1e-4, err_msg=name)


def test_the_models_features_follow_their_definitions(model, top):
    table, links = model.bundle.contents.table.astype(float), links_of(model)
    norms = np.linalg.norm(table, axis=1)
    units, from_model = table / norms[:, None], model.ranker.depth
    for entity, relation, vector, ids, features in described(model, top):
        known = np.array(sorted(answer for kind, answer in links[entity] if kind == relation))
        scores, places = table[ids] @ vector, np.arange(len(ids))
        gaps, cosines, over_known = np.minimum(scores - scores[0], 0), 0 * ids[:, None], 0 * ids
        if len(known):
            compared = known[np.arange(8) * len(known) // 8]
            cosines = units[ids] @ units[compared].T
            over_known = scores - (table[compared] @ vector).mean()
        assert_features(
            features,
            cosine=units[ids] @ units[entity],
            mean_cosine_to_known=cosines.mean(axis=1),
            best_cosine_to_known=cosines.max(axis=1),
            score_over_known=over_known,
            norm=norms[ids],
            is_from_rules=places >= from_model,
            log_rank=np.log1p(places.clip(max=from_model)),
            score_share=np.exp(gaps) / np.exp(gaps).sum(),
            score=scores,
            score_gap=gaps,
            best_score=scores[0],
            log_lead=np.log1p(scores[0] - scores[1]),
            log_known_answers=np.log1p(len(known)),
            log_own_degree=np.log1p(len(links[entity])),
        )


def test_the_graphs_features_follow_their_definitions(model, top):
    links, count = links_of(model), model.knowledge.relation_count
    near, most_shared = [{answer for _, answer in own} for own in links], 0
    for entity, relation, _, ids, features in described(model, top):
        shared = [near[entity] & near[candidate] for candidate in ids]
        rarity = np.array([sum(1 / len(near[one]) for one in own) for own in shared])
        kinds = [[kind for kind, _ in links[candidate]] for candidate in ids]
        popularity = np.array([own.count((relation + count) % (2 * count)) for own in kinds])
        most_shared = max(most_shared, *map(len, shared))
        assert_features(
            features,
            is_linked=[candidate in near[entity] for candidate in ids],
            is_own_entity=ids == entity,
            log_shared_count=np.log1p([*map(len, shared)]),
            log_shared_rarity=np.log1p(1000 * rarity),
            log_degree=np.log1p([*map(len, kinds)]),
            log_neighbours=np.log1p([len(near[candidate]) for candidate in ids]),
            log_relations=np.log1p([len(set(own)) for own in kinds]),
            log_popularity=np.log1p(popularity),
            never_answers=popularity == 0,
            popularity_share=popularity / [1 + len(own) for own in kinds],
        )
    assert most_shared > 0


def test_peers_and_known_answers_follow_their_definitions(model, top):
    links, count = links_of(model), model.knowledge.relation_count
    near, most = [{answer for _, answer in own} for own in links], np.zeros(2)

    def holders(relation, answer):
        return {own for kind, own in links[answer] if kind == (relation + count) % (2 * count)}

    for entity, relation, _, ids, features in described(model, top):
        known = {answer for kind, answer in links[entity] if kind == relation}
        peers = [holders(*link) - {entity} for link in links[entity]]
        assert len(peers) < 32  # or they would be sampled
        confidences = np.array(
            [
                [0, 0, *(len(own & holders(relation, c)) / (len(own) + 4) for own in peers)]
                for c in ids
            ]
        )
        shares = [
            [len(near[one] & known) / (len(near[one]) + 4) for one in near[c] - {entity}]
            for c in ids
        ]
        best_shares = np.array([max(own, default=0) for own in shares])
        most = np.maximum(most, (confidences.max(), best_shares.max()))
        assert_features(
            features,
            log_peer_best=np.log1p(1000 * confidences.max(axis=1)),
            log_peer_second=np.log1p(1000 * np.sort(confidences)[:, -2]),
            log_peer_sum=np.log1p(1000 * confidences.sum(axis=1)),
            log_known_best=np.log1p(1000 * best_shares),
            log_known_sum=np.log1p(1000 * np.array([*map(sum, shares)])),
        )
    assert most.min() > 0 or len(top.excluded[0])


def test_a_new_block_needs_only_its_class_and_leaves_stored_networks_alone(model, top, monkeypatch):
    class Parity(FeatureBlock):
        names = ("is_odd",)

        def fill(self, candidates, found):
            found[0] = candidates.ids % 2

    ranker, layout = (
        model.ranker.having(model.scorer),
        model.ranker.networks["reranker"].layout,
    )
    wider = replace(layout, features=("is_odd", *layout.features))
    with pytest.raises(InputError, match="'is_odd'; upgrade linkwell"):
        ranker.describe(top, wider)
    monkeypatch.setattr(reader, "BLOCKS", (Parity, *reader.BLOCKS))
    candidates, inputs = ranker.describe(top, wider)
    assert (inputs.features[:, :, 0] == candidates.ids % 2).all()
    assert (ranker.order(top).ids == model.ranker.order(top).ids).all()
