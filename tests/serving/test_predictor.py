import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkwell
from linkwell import Prediction, Query
from linkwell_core.bundle import storage as bundle
from linkwell_core.graph import knowledge
from linkwell_core.ranking.options import PredictOptions
from linkwell_serving.backends.scorer import OnnxScorer
from support import fixed_bundle, scored

SCORES = {"a": 9, "b": 8, "c": 7, "d": 6, "e": -1, "f": -5}


@pytest.fixture
def small(tmp_path):
    return linkwell.load(fixed_bundle(tmp_path / "b", SCORES, "a r b / a r c / a r d / f s f"))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def predictor(world, request):
    return linkwell.load(world.path, device=request.param)


def test_known_facts_are_left_out_and_higher_is_better(small):
    assert scored(small.predict_tail("a", "r", 2)) == [("e", -1), ("f", -5)]
    assert scored(small.predict_tail("a", "r", 2, include_known=True)) == [("b", 8), ("c", 7)]
    assert scored(small.predict_head("b", "r", 2)) == [("c", 7), ("d", 6)]


def test_a_large_k_gives_every_eligible_candidate_and_no_padding(small):
    assert [p.entity for p in small.predict_tail("b", "r", 1000)] == list("acdef")


def test_the_own_entity_is_offered_only_where_the_relation_links_something_to_itself(small):
    assert "a" not in dict(scored(small.predict_tail("a", "r", include_known=True)))
    assert (
        small.predict_tail("a", "s", 1) == small.predict_head("a", "s", 1) == [Prediction("a", 9)]
    )


def test_a_query_with_no_candidate_left_has_no_answers(tmp_path):
    predictor = linkwell.load(fixed_bundle(tmp_path / "b", {"a": 1, "b": 2}, "a r b"))
    assert predictor.predict_tail("a", "r") == []


def test_equal_scores_keep_one_order_whatever_k_is(tmp_path):
    names = [f"e{n:03}" for n in range(300)]
    predictor = linkwell.load(fixed_bundle(tmp_path / "b", dict.fromkeys(names, 1), "e000 r e001"))
    for k in (1, 5, 200):
        assert [p.entity for p in predictor.predict_tail("e000", "r", k)] == names[2 : 2 + k]


def test_a_hub_with_thousands_of_known_answers_still_gets_k_new_ones(predictor, world):
    answers = predictor.predict_tail("e0", "r", 0)
    assert len(answers) == 10
    assert answers == world.expected(Query("e0", "r"))


entities = st.integers(0, 45).map("e{}".format)
relations = st.sampled_from(["r", "loops"])
queries = st.builds(Query, entities, relations, st.none()) | st.builds(
    Query, st.none(), relations, entities
)
ks = st.sampled_from([1, 2, 10, 100, 2100, 5000])


@given(st.lists(st.tuples(queries, ks, st.booleans()), min_size=1, max_size=12))
def test_a_mixed_batch_equals_brute_force(predictor, world, requests):
    lookups = [
        predictor.resolve(query, predictor.checked(PredictOptions(k=k, include_known=known)))
        for query, k, known in requests
    ]
    for ranking, request in zip(predictor.search(lookups), requests, strict=True):
        found = [(f"e{n}", *rest, None) for n, *rest in zip(*ranking, strict=True)]
        assert found == world.expected(*request)


def test_queries_at_a_hub_are_batched_by_their_known_answers(predictor, world, monkeypatch):
    sizes, search = [], OnnxScorer.top_k

    def recording(index, vectors, k, excluded):
        sizes.append(len(excluded[0]))
        return search(index, vectors, k, excluded)

    monkeypatch.setattr(OnnxScorer, "top_k", recording)
    monkeypatch.setattr(knowledge, "_MAX_BATCH_VALUES", 24_000)
    answers = predictor.predict_batch([Query("e0", "r")] * 9)
    assert answers == [(world.expected(Query("e0", "r")), None)] * 9
    assert 5000 < max(sizes) <= 6000


def test_threads_can_share_a_predictor(predictor, world):
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda name: predictor.predict_tail(name, "r"), world.entities[:64])
        )
    assert answers == [world.expected(Query(name, "r")) for name in world.entities[:64]]


def test_triple_scores_agree_with_a_prediction_that_includes_known_facts(predictor):
    predictions = predictor.predict_tail("e0", "r", 600, include_known=True)
    scores = predictor.score_triples(("e0", "r", p.entity) for p in predictions)
    assert scores == [(p.score, None, rank, p.known) for rank, p in enumerate(predictions, 1)]


@pytest.mark.parametrize("name", bundle.FILES[: bundle.FILES.index("side.safetensors")])
@pytest.mark.parametrize("damage", ["missing", "flipped", "truncated"])
def test_a_damaged_bundle_is_refused_naming_the_file(reranked, tmp_path, name, damage):
    file = shutil.copytree(reranked / "bundle", tmp_path / "b") / name
    content = bytearray(file.read_bytes())
    content[-9] ^= 1
    if damage == "missing":
        file.unlink()
    else:
        file.write_bytes(content if damage == "flipped" else content[:20])
    with pytest.raises(linkwell.DamagedError, match=name):
        linkwell.load(file.parent)


def test_names_from_another_model_are_refused(tmp_path):
    ours = fixed_bundle(tmp_path / "ours", {"a": 1, "b": 2}, "a r b")
    theirs = fixed_bundle(tmp_path / "theirs", {"b": 1, "a": 2}, "a r b")
    shutil.copy(theirs / "names.json", ours)
    with pytest.raises(linkwell.DamagedError, match=r"names\.json .* another model"):
        linkwell.load(ours)


def test_a_bundle_from_a_newer_linkwell_says_to_upgrade(small):
    path = small.bundle.path / bundle.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(linkwell.InputError, match="upgrade linkwell"):
        linkwell.load(path.parent)


def test_a_bundle_that_does_not_reproduce_its_probes_is_refused(small):
    contents = small.bundle.contents
    bundle.write_bundle(
        small.bundle.path, replace(contents, table=contents.table * np.float32(1.01))
    )
    with pytest.raises(linkwell.ModelError, match="does not reproduce"):
        linkwell.load(small.bundle.path)
