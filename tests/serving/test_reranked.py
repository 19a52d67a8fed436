"""What answers promise once they are re-ranked, and have probabilities and evidence."""

import csv
import json
from itertools import pairwise

import grpc
import numpy as np
import pytest

import linkwell
from linkwell import Query
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.rules.evidence import NO_EVIDENCE
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated import link_prediction_pb2_grpc as pb_grpc
from servers import serving
from support import read_facts, run_cli, write_facts

EVERYTHING = 10_000


@pytest.fixture(scope="module")
def address(reranked):
    with serving(reranked / "bundle") as server:
        yield server.address


@pytest.fixture(scope="module")
def local(reranked):
    return linkwell.load(reranked / "bundle")


@pytest.fixture(scope="module", params=["re-ranked", "plain", "remote"])
def model(request, reranked, address):
    if request.param == "remote":
        with linkwell.connect(address) as client:
            yield client
    else:
        yield linkwell.load(reranked / "bundle", rerank=request.param != "plain")


@pytest.fixture(scope="module")
def splits(reranked):
    return {path.stem: read_facts(path) for path in (reranked / "data").iterdir()}


@pytest.fixture(scope="module")
def supported(splits):
    """A test fact that follows the pattern, and the two facts that lead to it."""
    tails = {fact.head: fact for fact in splits["train"] if fact.relation != "lives_in"}
    paths = ((fact, tails[fact.head], tails[tails[fact.head].tail]) for fact in splits["test"])
    return next(path for path in paths if path[0].tail == path[2].tail)


def names(predictions):
    return [prediction.entity for prediction in predictions]


def numbers(answer):
    return answer.score, -1 if answer.probability is None else answer.probability


def assert_alike(found, expected):
    assert [(p.entity, p.known) for p in found] == [(p.entity, p.known) for p in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert numbers(ours) == pytest.approx(numbers(theirs), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("include_known", [False, True])
def test_a_smaller_k_gives_the_start_of_the_same_answers(model, supported, include_known):
    query = supported[0].tail, "lives_in"
    everything = model.predict_head(*query, EVERYTHING, include_known=include_known)
    assert len(set(names(everything))) == len(everything) > 1000
    assert all(a.score >= b.score for a, b in pairwise(everything))
    for k in (1, 10, 17, 97, 128, 129, 400):
        assert_alike(model.predict_head(*query, k, include_known=include_known), everything[:k])


def test_probabilities_fall_and_are_never_0_or_1(model, supported):
    chances = [p.probability for p in model.predict_tail(*supported[0][:2], EVERYTHING)]
    assert all(1 > a >= b > 0 for a, b in pairwise(chances))


@pytest.mark.parametrize("side", ["predict_tail", "predict_head"])
def test_a_filter_only_chooses_what_is_shown_of_the_same_list(model, supported, side):
    query = supported[0].head if side == "predict_tail" else supported[0].tail, "lives_in"
    everything = getattr(model, side)(*query, EVERYTHING)
    for kept in (everything[::7], everything[-1:], everything[40:160]):
        for k in (1, 10, EVERYTHING):
            assert_alike(getattr(model, side)(*query, k, candidates=names(kept)), kept[:k])
    assert everything[-1].probability < 0.001


def test_an_answer_does_not_depend_on_its_batch(model, splits):
    queries = [Query(*f[:2]) for f in splits["test"][:20]] + [
        Query(None, *f[1:]) for f in splits["test"][:20]
    ]
    for query, answer in zip(queries, model.predict_batch(queries, 3), strict=True):
        assert_alike(answer.predictions, model.predict_batch([query], 3)[0].predictions)


def test_past_the_candidates_the_models_order_holds(local, reranked, supported):
    query = (*supported[0][:2], EVERYTHING)
    plain = names(linkwell.load(reranked / "bundle", rerank=False).predict_tail(*query))
    served = names(local.predict_tail(*query))
    ids = np.array([local.vocabulary.fact(*supported[0])]).T[:2]
    candidates = {local.vocabulary.entities.names[at] for at in local.ranker.ask(*ids).ids[0]}
    others = set(served) - candidates
    assert set(served[:32]) <= candidates
    assert sorted(served) == sorted(plain)
    assert [n for n in served if n in others] == [n for n in plain if n in others]


def test_known_facts_are_marked_and_change_nothing_else(model, splits):
    city = splits["valid"][0].tail
    known = {h for h, *query in splits["train"] + splits["valid"] if query == ["lives_in", city]}
    both = model.predict_head(city, "lives_in", EVERYTHING, include_known=True)
    assert {p.entity for p in both if p.known} == known
    assert all(p.probability is None for p in both if p.known)
    assert [p for p in both if not p.known] == model.predict_head(city, "lives_in", EVERYTHING)
    if model.model_info().reranks:
        assert set(names(both[: len(known)])) == known


def test_a_large_batch_is_answered_in_its_own_order(model, splits):
    facts = splits["train"][:: len(splits["train"]) // 300]
    queries = [query for h, r, t in facts for query in (Query(None, r, t), Query(h, r))]
    answers = model.predict_batch(queries, 3, include_known=True)
    assert len(answers) == len(queries) > 512
    for query, answer in [*zip(queries, answers, strict=True)][::7]:
        [alone] = model.predict_batch([query], 3, include_known=True)
        assert names(answer.predictions) == names(alone.predictions)


def test_a_triple_among_its_querys_best_is_scored_without_a_scan(model, splits, monkeypatch):
    city = splits["valid"][0].tail
    person = model.predict_head(city, "lives_in", 1, include_known=True)[0].entity
    predictions = model.predict_tail(person, "lives_in", 8, include_known=True)
    monkeypatch.delattr(TableScorer, "score_table")
    triples = model.score_triples((person, "lives_in", p.entity) for p in predictions)
    assert any(p.known for p in predictions)
    assert [(t.rank, t.score, t.known) for t in triples] == [
        (rank, p.score, p.known) for rank, p in enumerate(predictions, 1)
    ]


def test_triple_scores_agree_with_a_prediction_that_includes_known_facts(model, splits):
    head, relation, _ = splits["valid"][0]
    predictions = model.predict_tail(head, relation, 300, include_known=True)
    triples = model.score_triples((head, relation, p.entity) for p in predictions)
    for rank, (triple, p) in enumerate(zip(triples, predictions, strict=True), 1):
        assert triple.score == pytest.approx(p.score, rel=0.02, abs=1e-5)
        assert numbers(triple)[1] == pytest.approx(numbers(p)[1], abs=0.1)
        assert triple.known == p.known
        # Scores within rounding may swap places.
        assert predictions[min(triple.rank, 300) - 1].score == pytest.approx(p.score, abs=1e-5)
        assert abs(triple.rank - rank) <= 3
    again = model.score_triples((head, relation, p.entity) for p in predictions[::9])
    assert again == [pytest.approx(own, abs=1e-6) for own in triples[::9]]
    [own] = model.score_triples([(head, relation, head)])
    assert own.rank is None
    assert 0 < own.probability < 1e-9


def test_evaluation_measures_what_a_caller_gets(local, reranked, splits, tmp_path):
    ranks = []
    for fact in splits["test"]:
        for side, query in ((2, Query(*fact[:2])), (0, Query(None, *fact[1:]))):
            [(predictions, _)] = local.predict_batch([query], EVERYTHING)
            others = {
                f[side] for f in splits["test"] if f[2 - side] == fact[2 - side] and f != fact
            }
            ranks.append([n for n in names(predictions) if n not in others].index(fact[side]) + 1)
    linkwell.suggest(reranked / "bundle", out=tmp_path / "new.jsonl")
    rows = [*map(json.loads, (tmp_path / "new.jsonl").read_text().splitlines())]
    tops = [
        (r["probability"], (r["head"], r["relation"], r["tail"]) in splits["test"]) for r in rows
    ]
    gaps = [sum(p - hit for p, hit in tops if int(10 * p) == part) for part in range(10)]
    evaluation = linkwell.evaluate(reranked / "bundle", reranked / "data")
    # Evaluation takes the other true answers out before it draws candidates, and a caller after.
    assert evaluation.as_served.mrr == pytest.approx(np.mean(1 / np.array(ranks)), abs=0.01)
    assert evaluation.calibration_error == pytest.approx(np.abs(gaps).sum() / len(tops), abs=1e-3)


def test_an_answer_comes_with_the_facts_behind_it(model, splits, supported):
    fact, *path = supported
    triple, evidence = model.explain(*fact)
    [direct] = [found for found in evidence if list(found.facts) == path]
    tails = {f.head: f.tail for f in splits["train"] if f.relation != "lives_in"}
    held = sum(f.tail == tails[tails[f.head]] for f in splits["train"] if f.relation == "lives_in")
    assert str(direct).endswith(f"{fact.tail}); this pattern held in {held} of 900 cases")
    assert triple == model.score_triples([fact])[0]
    assert len(model.explain(*fact, max_paths=1).evidence) == 1

    by_tail = model.predict_tail(*fact[:2], 1000, explain=True)
    assert all(f in set(splits["train"]) for p in by_tail[:9] for e in p.evidence for f in e.facts)
    if model.model_info().reranks:
        by_head = model.predict_head(fact.tail, fact.relation, 20, explain=True)
        for found, entity in ((by_tail, fact.tail), (by_head, fact.head)):
            assert {p.entity: p.evidence for p in found}[entity] == evidence
    assert model.predict_tail(*fact[:2])[0].evidence is None


def test_where_no_path_supports_a_triple_it_says_so(model, address):
    triple = {"head": "firm1", "relation": "lives_in", "tail": "person1"}
    assert model.explain(**triple).evidence == []
    with grpc.insecure_channel(address) as channel:
        response = pb_grpc.LinkPredictionServiceStub(channel).Explain(pb.ExplainRequest(**triple))
    assert response.evidence.text == NO_EVIDENCE


def test_bad_requests_for_evidence_are_refused_with_the_reason(model, world, supported):
    with pytest.raises(linkwell.UnknownNameError, match="nearest known names: 'person1'"):
        model.explain("persn1", "lives_in", "city1")
    with pytest.raises(linkwell.InputError, match="from 0 to 100"):
        model.explain(*supported[0], max_paths=101)
    with pytest.raises(linkwell.InputError, match="export its run again"):
        linkwell.load(world.path).predict_batch([Query("e1", "r")], explain=True)


def test_a_server_limits_explained_answers_and_the_client_keeps_within_it(address, splits):
    with linkwell.connect(address) as client:
        with pytest.raises(linkwell.InputError, match="1,000 predictions with evidence"):
            client.predict_tail("person1", "lives_in", 1001, explain=True)
        answers = client.predict_batch([Query(*f[:2]) for f in splits["test"]], explain=True)
    assert [len(answer.predictions) for answer in answers] == [10] * 150


def test_a_server_can_leave_reranking_off(reranked):
    query = "person700", "lives_in"
    with (
        serving(reranked / "bundle", "--no-rerank") as server,
        linkwell.connect(server.address) as c,
    ):
        assert not c.model_info().reranks
        plain = linkwell.load(reranked / "bundle", rerank=False)
        assert_alike(c.predict_tail(*query), plain.predict_tail(*query))


def test_bulk_files_hold_probabilities_marks_and_evidence(local, reranked, supported, tmp_path):
    query = supported[0].tail, "lives_in"
    file = write_facts(tmp_path / "q.tsv", [("?", *query[::-1]), ("nobody", "lives_in", "?")])
    options = {"k": 200, "include_known": True, "explain": True}
    expected = local.predict_head(*query, **options)
    for name in ("a.jsonl", "a.csv"):
        assert linkwell.predict(reranked / "bundle", file, out=tmp_path / name, **options).failed
    lines = json.loads((tmp_path / "a.jsonl").read_bytes().splitlines()[0])["predictions"]
    *rows, bad = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines())
    assert (bad["evidence"], bad["known"]) == ("", "")
    assert {bool(p.evidence) for p in expected} == {p.known for p in expected} == {True, False}
    for line, row, p in zip(lines, rows, expected, strict=True):
        assert (line["entity"], line["known"]) == (p.entity, p.known)
        assert (line["probability"] or -1) == pytest.approx(numbers(p)[1], rel=1e-3)
        assert [(e["facts"], e["confidence"]) for e in line["evidence"]] == [
            ([*map(list, e.facts)], e.confidence) for e in p.evidence
        ]
        assert float(row["probability"] or 0) == pytest.approx(p.probability or 0, rel=1e-3)
        assert row["known"] == str(p.known).lower()
        assert row["evidence"] == (" | ".join(map(str, p.evidence)) or NO_EVIDENCE)


def test_the_cli_prints_evidence_or_says_that_there_is_none(reranked, supported):
    (head, relation, tail), *path = supported
    query = reranked / "bundle", "--head", head, "--relation", relation
    words = ", ".join(f"({', '.join(fact)})" for fact in path) + "; this pattern held in"
    printed = run_cli("predict", *query, "--explain", "-k", 200).stdout
    assert printed.splitlines()[1].endswith(tail)
    assert words in printed
    assert NO_EVIDENCE in printed
    printed = run_cli("explain", *query, "--tail", tail).stdout
    assert "is answer 1 for its head and relation" in printed
    assert words in printed
