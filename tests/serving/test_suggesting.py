"""What a probability promises, and the commands that list and rate whole facts."""

import csv
import json
import statistics
from itertools import pairwise

import numpy as np
import pyarrow.parquet
import pytest

import linkwell
from linkwell_serving.bulk import suggesting
from linkwell_training.data.dataset import Dataset
from linkwell_training.runs.storage import Run
from support import WEAK_MODEL, read_facts, run_cli, write_facts


@pytest.fixture(scope="module")
def splits(reranked):
    return {path.stem: read_facts(path) for path in (reranked / "data").iterdir()}


@pytest.fixture(scope="module")
def model(reranked):
    return linkwell.load(reranked / "bundle")


@pytest.fixture
def rows(tmp_path):
    def written(verb, *arguments, **options):
        written.result = verb(*arguments, out=tmp_path / "out.parquet", force=True, **options)
        return pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()

    return written


@pytest.fixture(scope="module")
def flights(shared):
    """Airports in regions, with most routes inside one. 20 lack their return, and 20 pairs both."""

    def build(folder):
        rng = np.random.default_rng(0)
        pairs = [(a, b) for a in range(300) for b in range(a + 1, a - a % 10 + 10)]
        pairs = [(f"a{a}", f"a{b}") for a, b in rng.permutation(pairs)[:1250]]
        routes = [(a, "route", b) for a, b in pairs[20:]] + [(b, "route", a) for a, b in pairs[40:]]
        write_facts(folder / "returns.tsv", [(b, "route", a) for a, b in pairs[20:40]])
        linkwell.train(write_facts(folder / "f.tsv", routes), folder / "run", config=WEAK_MODEL)
        linkwell.export(folder / "run", folder / "bundle")

    return shared("flights", build)


def fact_of(row):
    return row["head"], row["relation"], row["tail"]


@pytest.mark.parametrize("rerank", [True, False])
def test_nothing_is_likely_where_nothing_is_missing_or_the_question_is_senseless(
    reranked, splits, rerank
):
    model = linkwell.load(reranked / "bundle", rerank=rerank)
    answered = [fact[:2] for fact in splits["train"][::5] + splits["valid"]]
    senseless = [(f"{kind}{n}", "lives_in") for kind in ("city", "firm") for n in range(20, 40)]
    senseless = [query for query in senseless if query[0] in model.vocabulary.entities.ids]
    for queries in (answered, senseless):
        assert max(a.predictions[0].probability for a in model.predict_batch(queries, 1)) < 0.05


def test_suggestions_are_the_missing_facts_and_claim_no_more_than_they_deliver(
    reranked, splits, rows
):
    found = rows(linkwell.suggest, reranked / "bundle")
    chances = [row["probability"] for row in found]
    assert all(1 > a >= b >= 0.1 for a, b in pairwise(chances))
    assert rows.result.levels == {
        p: sum(c >= p for c in chances) for p in (0.9, 0.7, 0.5, 0.3, 0.1)
    }
    assert {*map(fact_of, found)}.isdisjoint(splits["train"] + splits["valid"])
    # 300 people have no home, and the test file has half of those. Four in five follow the rule.
    hits = sum(fact_of(row) in splits["test"] for row in found)
    assert hits > 105
    assert sum(chances) == pytest.approx(hits, rel=0.25)


def test_a_fact_has_one_number_and_its_two_queries_come_close(reranked, model, rows, tmp_path):
    found = rows(linkwell.suggest, reranked / "bundle", top=60)
    facts, chances = [*map(fact_of, found)], [row["probability"] for row in found]
    scored = rows(linkwell.score, reranked / "bundle", write_facts(tmp_path / "f.tsv", facts[::-1]))
    assert [row["probability"] for row in scored[::-1]] == pytest.approx(chances, rel=1e-4)
    assert [s.probability for s in model.score_triples(facts)] == pytest.approx(chances, rel=1e-4)
    for (head, relation, tail), chance in zip(facts, chances, strict=True):
        sides = [
            model.predict_tail(head, relation, candidates=[tail])[0].probability,
            model.predict_head(tail, relation, candidates=[head])[0].probability,
        ]
        assert min(sides) - 1e-4 <= chance <= max(sides) + 1e-4
        assert sides == pytest.approx([chance] * 2, abs=0.25)


def test_options_choose_among_the_same_suggestions(labelled, rows, monkeypatch):
    everything = rows(linkwell.suggest, labelled, min_probability=0)
    monkeypatch.setattr(suggesting, "_SIFTED_FROM", 10)
    assert rows(linkwell.suggest, labelled, top=7) == everything[:7]
    assert rows(linkwell.suggest, labelled, top=400)[:350] == everything[:350]
    assert rows(linkwell.suggest, labelled, min_probability=0.3) == [
        row for row in everything if row["probability"] >= 0.3
    ]
    assert rows(linkwell.suggest, labelled, relations="lives in", top=7) == everything[:7]
    assert rows(linkwell.suggest, labelled, relations="works_at", top=7) == []  # all have one
    capitals = rows(linkwell.suggest, labelled, types="capital")
    assert (
        capitals
        == [r for r in everything if r["probability"] >= 0.1 and r["tail"][-1] == "0"]
        != []
    )
    assert capitals[0]["relation_label"] == "lives in"


def test_the_return_of_a_known_flight_is_likely_and_a_two_way_fact_comes_once(flights, rows):
    returns, model = read_facts(flights / "returns.tsv"), linkwell.load(flights / "bundle")
    assert all(t in [p.entity for p in model.predict_tail(h, r, 3)] for h, r, t in returns)
    assert statistics.median(s.probability for s in model.score_triples(returns)) > 0.7
    found = rows(linkwell.suggest, flights / "bundle")
    assert len({frozenset(fact_of(row)) for row in found}) == len(found) > 60
    assert {fact_of(row) for row in found if row["mirror"] is None} == {*returns}
    assert {row["mirror"] for row in found} == {None, "route"}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_update_takes_suggestions_as_they_are(reranked, labelled, tmp_path, suffix, caplog):
    out = tmp_path / f"new{suffix}"
    linkwell.suggest(labelled, out=out, top=5, explain=True)
    linkwell.update(reranked / "run", out, out=tmp_path / "run", epochs=1)
    assert "Adding 5 facts, and removing 0" in caplog.text


def test_score_keeps_every_row_and_says_what_is_wrong_with_a_bad_one(labelled, splits, tmp_path):
    known, new = splits["train"][0], splits["test"][0]
    facts = [new, ("persn1", "lives_in", "city3"), known, ("Person no. 5", "lives in", "person5")]
    file = write_facts(tmp_path / "f.tsv", [*facts, new[:2]])
    ended = run_cli("score", labelled, file, "--out", tmp_path / "o.jsonl", "--explain")
    lines = [*map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())]
    assert (ended.returncode, "Scored 3 of 5 facts" in ended.stdout) == (2, True)
    assert [*map(fact_of, lines[:4])] == [*map(tuple, facts)]
    assert [line["known"] for line in lines] == [False, None, True, False, None]
    assert [line["probability"] is None for line in lines] == [False, True, True, False, True]
    assert "line 2: unknown entity 'persn1'; nearest" in lines[1]["error"]
    assert [type(line["evidence"]) for line in lines[:2]] == [list, type(None)]


def test_the_cli_prints_how_many_pass_each_level(reranked, tmp_path):
    printed = run_cli(
        "suggest", reranked / "bundle", "--top", 3, "--out", tmp_path / "o.csv"
    ).stdout
    rows = [*csv.reader((tmp_path / "o.csv").read_text().splitlines())]
    assert (rows[0], len(rows)) == (["head", "relation", "tail", "probability"], 4)
    assert int(printed.splitlines()[5].removeprefix("0.1 or more")) > 200
    ended = run_cli("suggest", reranked / "bundle", "--top", 0, "--out", tmp_path / "p.csv")
    assert (ended.returncode, "top cannot be 0" in ended.stderr) == (2, True)


def test_a_targets_extra_held_out_facts_make_no_fact_likelier(flights, tmp_path, monkeypatch):
    """Twice as many of its facts are held out, but the graph lacks no more for that."""
    linkwell.train(flights / "f.tsv", tmp_path / "run", config=WEAK_MODEL, target_relation="route")
    plain, targeted = (Run.open(own / "run").dataset for own in (flights, tmp_path))
    assert plain.surplus() == [1]
    assert targeted.surplus() == pytest.approx([len(targeted.test) / len(plain.test)], rel=0.02)

    def chances(bundle):
        linkwell.export(tmp_path / "run", bundle)
        answers = linkwell.load(bundle).predict_batch([(f"a{a}", "route") for a in range(300)], 5)
        return np.array([p.probability for answer in answers for p in answer.predictions])

    served = chances(tmp_path / "served")
    monkeypatch.setattr(Dataset, "surplus", lambda _: 1)
    as_fitted = chances(tmp_path / "as-fitted")
    is_low = (as_fitted > 1e-6) & (as_fitted < 0.2)  # where a chance is close to its odds
    assert np.median(served[is_low] / as_fitted[is_low]) == pytest.approx(0.5, rel=0.05)
