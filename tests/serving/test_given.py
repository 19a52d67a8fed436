"""Facts that hold for one call, and the entities that they bring."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import linkwell
from commands import run_here
from linkwell import Fact
from linkwell.demo.geography import geography
from linkwell_core.graph.growing import extended, ids_of
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.newcomers.placing import Placer
from linkwell_core.ranking.top_k import NOTHING
from linkwell_serving.torchserve import Handler
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.runs.settings import settings_for
from linkwell_training.runs.storage import Run
from support import SMALL_MODEL, read_facts, write_facts

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def model(labelled):
    return linkwell.load(labelled)


@pytest.fixture(scope="module")
def train(reranked):
    return read_facts(reranked / "data" / "train.tsv")


@pytest.fixture(scope="module")
def seats(train):
    return {fact.head: fact.tail for fact in train if fact.relation == "based_in"}


def test_a_new_entity_is_answered_through_its_facts_with_honest_probabilities(model, seats):
    """Four in five live where their firm is based."""
    given = [Fact(f"new{n}", "works_at", f"firm{n}") for n in range(40)]
    queries = [(fact.head, "lives_in") for fact in given]
    best = [a.predictions[0] for a in model.predict_batch(queries, 1, explain=True, given=given)]
    assert [own.entity for own in best] == [seats[fact.tail] for fact in given]
    assert 0.2 < np.mean([own.probability for own in best]) < 0.9
    assert best[0].evidence[0].facts == (given[0], ("firm0", "based_in", seats["firm0"]))
    [senseless] = model.predict_tail("new0", "based_in", 1, given=given)
    assert senseless.probability < 0.1
    with pytest.raises(linkwell.UnknownNameError):
        model.predict_tail("new0", "lives_in")


def test_a_given_fact_is_known_and_a_new_entity_is_offered(model):
    given = pd.DataFrame({"head": ["<b>Firm 3</b>"], "relation": "based_in", "tail": "Newtown"})
    given.loc[1] = "nomad", "works_at", "firm3"
    fact = "nomad", "lives_in", "Newtown"
    assert model.predict_head("Newtown", "lives_in", 20, given=given)[0].probability > 0.02
    assert "Newtown" in [own.entity for own in model.predict_tail(*fact[:2], 2, given=given)]
    known, new = model.score_triples([("firm3", "based_in", "Newtown"), fact], given=given)
    assert (known.known, new.known) == (True, False)
    assert model.explain(*fact, given=given).triple == new


def test_a_whole_new_graph_is_answered_from_itself(labelled, reranked, train, tmp_path):
    def renamed(facts):
        return [(f"{h} II", r, f"{t} II") for h, r, t in facts]

    test = read_facts(reranked / "data" / "test.tsv")
    files = [
        write_facts(tmp_path / f"{n}.tsv", renamed(own)) for n, own in enumerate((test, train))
    ]
    ours = linkwell.evaluate(labelled, files[0], given=files[1])
    usual = linkwell.evaluate(labelled, reranked / "data")
    assert ours.as_served.mrr > 0.9 * usual.as_served.mrr > 3 * ours.details.baseline.mrr
    answers = linkwell.load(labelled).predict_tail(
        "person700 II", "lives_in", 200, given=renamed(train)
    )
    assert {own.entity[-3:] for own in answers} == {" II"}


def test_the_best_of_old_and_new_rows_are_those_of_a_plain_product(model):
    rng, count, scorer = np.random.default_rng(0), model.knowledge.entity_count, model.scorer
    table = scorer.rows(np.arange(count))
    for entities in (np.arange(200), np.arange(150, 230), np.array([3, 229])):
        rows = 1.5 * table[rng.integers(count, size=len(entities))]
        scorer = scorer.with_rows(count + entities, rows, entities != 3).tidied()
        table = np.resize(table, (max(len(table), count + entities[-1] + 1), table.shape[1]))
        table[count + entities] = rows
        vectors = scorer.encode(
            np.arange(len(table))[::-50].copy(), np.zeros(-(-len(table) // 50), int)
        )
        scores = vectors @ table.T
        assert scorer.score_all(vectors) == pytest.approx(scores, abs=1e-5)
        scores[:, count + 3] = -np.inf
        ids, best = scorer.top_k(vectors, 20, NOTHING)
        assert best == pytest.approx(-np.sort(-scores)[:, :20], abs=1e-5)
        firsts = np.arange(len(ids)), ids[:, 0].copy()
        assert (firsts[1] >= count).any()
        assert (scorer.top_k(vectors, 19, firsts)[0] == ids[:, 1:]).all()


@pytest.mark.parametrize("family", ["acre-parallel", "acre-serial", "complex", "interstellar"])
def test_every_family_places_entities_that_it_never_saw(family):
    """By the model alone: a city's currency from its country, and the city as an answer."""
    facts = [fact for fact in geography() if fact.relation != "same_country_as"]
    cities = [fact for fact in facts if fact.relation == "country"][::5]
    old = [fact for fact in facts if fact.head not in {city.head for city in cities}]
    names = Vocabulary.of(old)
    dataset = Dataset(names, (train := names.encode(old)), train[:0], train[:0], ())
    settings = settings_for(
        Shape.of(dataset), {"model": family, "complex": {"width": 32}} | SMALL_MODEL
    )
    examples = build_examples(dataset, settings, ("train",))
    torch.manual_seed(0)
    model = new_model(settings, names, examples)
    TrainingLoop.lasting(model, examples, settings, 60, 600).run()
    scorer = TorchScorer(model.eval())

    grown = extended(names, (city.head for city in cities))
    knowledge = Knowledge.of(names, train).changed(grown, ids_of(grown, cities), train[:0])
    new, count = np.flatnonzero(knowledge.is_new), len(names.entities)
    rows = Placer.fitted(scorer, dataset.knowledge).rows(scorer, knowledge, new)
    scorer = scorer.with_rows(new, rows, new > 0)
    asked = grown.encode([f for f in facts if f.relation == "currency" and f not in old])
    scores = scorer.score_all(scorer.encode(*asked.T[:2].copy()))[:, :count]
    assert (scores.argmax(axis=1) == asked[:, 2]).mean() > 0.6  # the euro alone would get 0.375


def test_refining_lets_an_entity_with_many_facts_win_its_own_queries(model, train):
    movers = [fact.head for fact in train if fact.relation == "lives_in"][:40]
    other = model.given([(name, "lives_in", "Newtown") for name in movers])
    ids = np.array([other.vocabulary.entities.id(name) for name in (*movers, "Newtown")])
    relations = np.full(len(movers), other.vocabulary.relations.id("lives_in"))
    everyone = np.array([other.vocabulary.entities.id(f"person{n}") for n in range(500, 540)])
    own, others = (
        other.scorer.score_all(other.scorer.encode(e, relations)) for e in (ids[:-1], everyone)
    )
    assert own[:, ids[-1]].mean() > others[:, ids[-1]].mean() + others[:, ids[-1]].std() / 2


def test_the_commands_take_a_file_of_given_facts(labelled, seats, tmp_path):
    given = "--given", write_facts(tmp_path / "given.tsv", [("Ada", "works_at", "firm9")])
    home, asked = seats["firm9"], ("--head", "Ada", "--relation", "lives_in")
    assert f"({home})" in run_here("predict", labelled, *asked, "-k", 1, *given).stdout
    assert "(Ada, works_at," in run_here("explain", labelled, *asked, "--tail", home, *given).stdout
    file = write_facts(tmp_path / "q.tsv", [("Ada", "lives_in", "?")])
    run_here("predict", labelled, file, "--out", tmp_path / "a.jsonl", *given)
    assert json.loads((tmp_path / "a.jsonl").read_text())["predictions"][0]["entity"] == home
    file = write_facts(tmp_path / "f.tsv", [("Ada", "lives_in", home)])
    run_here("score", labelled, file, "--out", tmp_path / "s.csv", *given)
    [row] = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    assert float(row["probability"]) > 0.2
    with pytest.raises(linkwell.InputError, match="input"):
        linkwell.score(labelled, file, given=given[1], out=given[1], force=True)


def test_torchserve_takes_given_facts_beside_plain_requests(labelled, seats):
    (handler := Handler()).initialize(
        SimpleNamespace(system_properties={"model_dir": labelled, "gpu_id": None})
    )
    asked = {"head": "Ada", "relation": "lives_in", "given": [["Ada", "works_at", "firm9"]]}
    items = [{"body": asked}, {"body": {"head": "person700", "relation": "lives_in", "k": 2}}]
    new, old = (reply["predictions"] for reply in handler.handle(items, None))
    assert (new[0]["entity"], len(old)) == (seats["firm9"], 2)


def test_what_cannot_be_given_is_refused_with_the_way_out(model):
    for given, cause in (
        ([("a", "adores", "firm1")], "unknown relation 'adores'.*linkwell update"),
        ([("Paris", "based_in", "b")], "fits 2 names"),
        ([("", "works_at", "firm1")], "must be a name"),
        ([("a\x00", "works_at", "firm1")], "a character that no name may have"),
        ([("a", "works_at")], "a triple is"),
        ("given.tsv", "a list or a data frame"),
    ):
        with pytest.raises(linkwell.InputError, match=cause):
            model.predict_tail("person1", "lives_in", given=given)


def test_a_format_4_bundle_takes_facts_but_new_entities_only_once_exported_again():
    model = linkwell.load(STORED / "format-4" / "bundle")
    head, relation, _ = read_facts(STORED / "format-4" / "facts.tsv")[0]
    fact = head, relation, model.predict_tail(head, relation)[0].entity
    assert model.score_triples([fact], given=[fact])[0].known
    with pytest.raises(linkwell.UnknownNameError, match="export its run again"):
        model.predict_tail(head, relation, given=[(head, relation, "somebody new")])


def test_the_report_measures_new_entities_by_their_facts(reranked):
    found = Run.open(reranked / "run").result().newcomers
    assert {"1 or 2", "a whole new graph"} <= {*found}
    assert all(
        row.served.mrr > row.baseline.mrr for row in found.values() if row.served.queries > 20
    )
    assert "<td>a whole new graph</td>" in (reranked / "run" / "report.html").read_text()
