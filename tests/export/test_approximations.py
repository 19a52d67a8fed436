import json
import os
import shutil

import numpy as np
import pytest

import linkwell
from linkwell import Query
from linkwell_core.bundle import storage as bundle
from linkwell_core.bundle.contents import Approximation, Lists, Narrowing
from linkwell_core.io.options import ReadOptions
from linkwell_export.approximate import gate, quantising
from linkwell_serving.backends import scorer
from linkwell_serving.evaluation import evaluate_bundle
from support import make_bundle, scored, served_mrr, write_facts

ENTITIES = [f"e{n}" for n in range(4000)]
QUERIES = [Query(name, "r") for name in ENTITIES[:300]]


def approximated(path):
    exact = linkwell.load(path)
    facts = bundle.read_bundle(path).contents.learnt_facts
    return gate.approximate(exact, facts, facts[:300])


def recall(path, queries):
    found, expected = (linkwell.load(path, exact=e).predict_batch(queries) for e in (False, True))
    pairs = zip(found, expected, strict=True)
    return np.mean([len({*dict(scored(a[0]))} & {*dict(scored(b[0]))}) / 10 for a, b in pairs])


def grouped_bundle(path, spread, width=24):
    """Rows lie around 40 centres. e0 is a hub, whose best answers are all known."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, width))[np.arange(4000) % 40] + spread * rng.normal(
        size=(4000, width)
    )
    facts = [(f"e{n}", "r", f"e{n + 40}") for n in range(1, 300)]
    facts += [("e0", "r", f"e{n}") for n in np.argsort(-table @ table[0])[:1500] if n]
    return make_bundle(path, ENTITIES, ["r"], facts, table, table, np.zeros((2, width)))


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    monkeypatch.setattr(gate, "INDEXED_FROM", 4000)


@pytest.fixture
def indexed(tmp_path):
    path = grouped_bundle(tmp_path / "bundle", 0.3)
    approximated(path)
    return path


def test_an_index_is_tuned_to_its_recall_and_the_manifest_says_so(indexed):
    stated = json.loads((indexed / "manifest.json").read_bytes())["approximation"]
    assert 0 < stated["probes"] <= 16
    assert stated["recall_at_10"] >= 0.99
    assert stated["mrr_loss"] < 0.002
    assert recall(indexed, QUERIES) >= 0.98


def test_queries_that_the_lists_cannot_serve_go_to_the_scan_and_the_rest_do_not(tmp_path):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.normal(size=(40, 12))[np.arange(4000) % 40], np.zeros((4000, 48))])
    table += 0.1 * rng.normal(size=table.shape)
    vectors, is_odd = table.copy(), np.arange(4000) % 25 == 0
    vectors[is_odd, :12] = 0  # these read only what no list has in common
    facts = [(f"e{n}", "r", f"e{n + 400}") for n in range(300)]
    path = make_bundle(tmp_path / "b", ENTITIES, ["r"], facts, table, vectors, np.zeros((2, 60)))
    assert approximated(path).approximation.probes < 13
    is_stray = linkwell.load(path).scorer.shortlist.is_stray(
        np.pad(np.float32(vectors), ((0, 0), (0, 60)))
    )
    assert is_stray[is_odd].mean() > 0.85
    assert is_stray[~is_odd].mean() < 0.02
    assert recall(path, [Query(name, "r") for name in ENTITIES[1000:2000]]) >= 0.99


def test_an_index_that_would_lose_answers_stays_off(tmp_path):
    path = grouped_bundle(tmp_path / "bundle", 30, width=64)
    before = linkwell.load(path).bundle.model_version
    version, approximation, [finding] = approximated(path)
    assert (version, approximation, "is off" in finding) == (before, None, True)
    assert recall(path, QUERIES) == 1


@pytest.mark.parametrize(("directions", "width"), [(6, 8), (15, 16), (60, 0)])
def test_a_table_is_narrowed_as_far_as_its_scores_allow(tmp_path, monkeypatch, directions, width):
    monkeypatch.setattr(gate, "INDEXED_FROM", 10**6)
    monkeypatch.setattr(gate, "_NARROWED_FROM", 0)
    monkeypatch.setattr(gate, "_NARROW_WIDTHS", (8, 16))
    monkeypatch.setattr(quantising, "_MIN_WEIGHTS", 10**9)
    rng = np.random.default_rng(0)
    mixtures = np.linalg.qr(rng.normal(size=(60, directions))).Q.T
    table, parts = rng.normal(size=(4000, directions)) @ mixtures, rng.normal(size=(4000, 60))
    facts = [(f"e{n}", "r", f"e{n + 400}") for n in range(1000)]
    path = make_bundle(tmp_path / "b", ENTITIES, ["r"], facts, table, parts, np.zeros((2, 60)))
    approximation = approximated(path).approximation
    assert (approximation.narrow_width if approximation else 0) == width
    assert (linkwell.load(path).scorer.shortlist is None) == (width == 0)
    assert recall(path, [Query(name, "r") for name in ENTITIES[2000:2300]]) >= 0.99


@pytest.mark.parametrize("kind", ["lists", "narrowing"])
def test_even_a_poor_shortlist_keeps_every_promise_but_the_best_order(indexed, kind):
    model, exact = linkwell.load(indexed), linkwell.load(indexed, exact=True)
    rng, lists = np.random.default_rng(0), model.bundle.lists
    if kind == "lists":
        shuffled = Lists(rng.permutation(lists.members), lists.centroids, 0 * lists.strays)
        model.scorer.use_lists(shuffled, 8, 96)
        assert model.predict_tail("e0", "r") == exact.predict_tail("e0", "r")  # a hub
    else:
        model.scorer.use_narrowing(Narrowing(*rng.standard_normal((2, 24, 4), np.float32)), 48)
    together = model.predict_batch(QUERIES[:5], 10)
    assert together[1].predictions != exact.predict_tail("e1", "r")
    for (head, relation, _), answer in zip(QUERIES, together, strict=False):
        everything = model.predict_tail(head, relation, 4000)
        assert everything[:10] == answer.predictions == model.predict_tail(head, relation)
        assert {p.entity for p in everything} == {
            p.entity for p in exact.predict_tail(head, relation, 4000)
        }
        assert [p.score for p in everything] == sorted((p.score for p in everything), reverse=True)
        with_known = model.predict_tail(head, relation, 200, include_known=True)
        triples = model.score_triples((head, relation, p.entity) for p in with_known)
        assert [t.rank for t in triples] == list(range(1, 201))
        assert [t.score for t in triples] == pytest.approx([p.score for p in with_known], abs=1e-4)


@pytest.mark.parametrize(
    ("probes", "width", "index"),
    [
        (1, 0, Lists(np.full(4000, 3), np.ones((3, 24), np.float32), np.eye(24, dtype="f4"))),
        (0, 4, Narrowing(np.ones((24, 4), np.float32), np.ones((23, 4), np.float32))),
    ],
)
def test_an_index_that_does_not_fit_the_table_is_refused(tmp_path, probes, width, index):
    path = grouped_bundle(tmp_path / "bundle", 1)
    bundle.add_approximation(path, Approximation(False, probes, 1, 1, 0, narrow_width=width), index)
    with pytest.raises(linkwell.DamagedError, match="does not fit the table"):
        linkwell.load(path)


@pytest.mark.parametrize(("least", "is_on"), [(0.9, True), (1.01, False)])
def test_the_8_bit_encoder_is_on_only_past_the_gate_and_ignores_its_batch(
    trained_bundle, tmp_path, monkeypatch, least, is_on
):
    monkeypatch.setattr(quantising, "_MIN_WEIGHTS", 1000)
    monkeypatch.setattr(gate, "MIN_RECALL", least)
    monkeypatch.setattr(gate, "MAX_MRR_LOSS", 0.02)
    path = shutil.copytree(trained_bundle, tmp_path / "bundle")
    approximated(path)
    assert (path / bundle.FAST_ENCODER).exists() == is_on
    model, exact = linkwell.load(path), linkwell.load(path, exact=True)
    entities, relations, _ = model.knowledge.base.graph.queries()  # with each entity several times
    vectors, expected = (m.scorer.encode(entities, relations) for m in (model, exact))
    assert np.array_equal(
        expected, linkwell.load(trained_bundle).scorer.encode(entities, relations)
    )
    assert (0 < np.abs(vectors - expected).max() < 0.05 * np.abs(expected).max()) == is_on
    for at in range(0, len(entities), 20) if is_on else ():
        assert np.array_equal(
            model.scorer.encode(entities[at, None], relations[at, None])[0], vectors[at]
        )


def test_an_8_bit_encoder_that_would_fail_at_load_stays_off(trained_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(quantising, "_MIN_WEIGHTS", 1000)
    monkeypatch.setattr(scorer, "INT8_TOLERANCE", 1e-5)
    path = shutil.copytree(trained_bundle, tmp_path / "bundle")
    _, approximation, [finding] = approximated(path)
    assert (approximation, "moves the scores" in finding) == (None, True)
    assert not (path / bundle.FAST_ENCODER).exists()


@pytest.mark.parametrize("outlier", [1, 10**5])
def test_the_table_is_served_in_16_bits_unless_an_outlier_leaves_too_few(
    tmp_path, monkeypatch, outlier
):
    monkeypatch.setattr(gate, "_SHORTENED_FROM", 0)
    table = np.random.default_rng(0).normal(size=(4000, 24))
    table[-1] *= outlier
    facts = [(f"e{n}", "r", f"e{n + 400}") for n in range(300)]
    path = make_bundle(tmp_path / "b", ENTITIES, ["r"], facts, table, table, np.zeros((2, 24)))
    approximated(path)
    assert (path / bundle.SHORT_TABLE).exists() == (outlier == 1)
    models = linkwell.load(path), linkwell.load(path, exact=True)
    for ask in (
        lambda model: [own.score for own in model.predict_tail("e7", "r")],
        lambda model: [own.similarity for own in model.similar_entities("e7")],
        lambda model: [own.score for own in model.score_triples([("e1", "r", "e2")])],
        lambda model: [
            own.score for own in model.score_triples((e, "r", "e2") for e in ENTITIES[:9])
        ],
    ):
        ours, exact = map(ask, models)
        assert ours == pytest.approx(exact, rel=1e-4, abs=2e-3)
        assert ours != exact or outlier > 1


def test_a_large_table_is_mapped_and_never_answers_once_written_over(
    trained_bundle, tmp_path, monkeypatch
):
    usual = linkwell.load(trained_bundle)
    monkeypatch.setattr(bundle, "MAPPED_FROM_BYTES", 4000)
    path = shutil.copytree(trained_bundle, tmp_path / "bundle")
    model, query = (
        linkwell.load(path),
        (usual.vocabulary.entities.names[0], usual.vocabulary.relations.names[0]),
    )
    with open(f"/proc/{os.getpid()}/maps") as maps:  # noqa: PTH123
        assert str(path / "table.npy") in maps.read()
    assert model.predict_tail(*query) == usual.predict_tail(*query)

    (path / "table.npy").chmod(0o600)
    with (path / "table.npy").open("rb+") as table:
        shutil.rmtree(path)
        assert model.predict_tail(*query) == usual.predict_tail(*query)
        table.truncate(0)
    with pytest.raises(linkwell.ModelError, match="written over"):
        model.predict_tail(*query)


def test_metrics_as_served_are_those_of_the_answers_that_a_poor_index_gives(indexed, tmp_path):
    model, exact = linkwell.load(indexed), linkwell.load(indexed, exact=True)
    lists = model.bundle.lists
    members = np.random.default_rng(0).permutation(lists.members)
    shuffled = Lists(members, lists.centroids, 0 * lists.strays)
    model.scorer.use_lists(shuffled, 8, 96)
    facts = [(h, "r", exact.predict_tail(h, "r", 1)[0].entity) for h in ENTITIES[1000:1020]]
    measured = evaluate_bundle(model, write_facts(tmp_path / "f.tsv", facts), None, ReadOptions())
    assert measured.as_served.mrr == pytest.approx(served_mrr(model, facts), abs=1e-3)
    assert measured.as_served.mrr < served_mrr(exact, facts) - 0.1


@pytest.mark.parametrize("errors_cancel", [True, False])
def test_a_tight_scan_is_on_only_where_rounding_errors_cancel(tmp_path, monkeypatch, errors_cancel):
    monkeypatch.setattr(gate, "INDEXED_FROM", 10**6)
    monkeypatch.setattr(gate, "_TIGHTENED_FROM", 0)
    monkeypatch.setattr(gate, "_NARROWED_FROM", 10**9)
    monkeypatch.setattr(quantising, "_MIN_WEIGHTS", 10**9)
    rng = np.random.default_rng(0)
    table, parts = rng.normal(size=(2, 4000, 300))
    if not errors_cancel:  # all but the first column of a query round to zero, and they all agree
        table[:, 1:] = table[:, 1, None]
        parts[:, 0], parts[:, 1:] = 1, 0.003
    facts = [(f"e{n}", "r", f"e{n + 400}") for n in range(100)]
    path = make_bundle(tmp_path / "b", ENTITIES, ["r"], facts, table, parts, np.zeros((2, 300)))
    _, approximation, [finding] = approximated(path)
    assert (approximation and approximation.tight_scan, "is on" in finding) == (
        errors_cancel or None,
        errors_cancel,
    )
    assert recall(path, QUERIES) == 1
