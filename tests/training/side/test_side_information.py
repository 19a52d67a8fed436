"""Text and attributes, from a labels file through training and export to the answers."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import linkwell
from described import BARE, TOWNS, TRADES, Towns
from linkwell_core.io.options import DataOptions
from linkwell_core.journal.database import Journal
from linkwell_core.journal.marks import Change
from linkwell_serving.live.snapshot import Snapshot
from linkwell_training.data.dataset import load_dataset
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import Run
from linkwell_training.side import reading
from linkwell_training.side.describing import Description
from linkwell_training.side.fetching import fetch_encoder
from servers import serving
from support import LINKWELL, WEAK_MODEL, facts_of, write_facts

GRAPH = Towns()


@pytest.fixture(scope="module")
def towns(shared):
    def build(folder):
        GRAPH.write(folder)
        options = {"labels": folder / "labels.tsv", "text_model": folder / "encoder"}
        linkwell.train(folder / "data", folder / "run", config=WEAK_MODEL, **options)
        (folder / "encoder").rename(folder / "moved")  # a run needs it no more
        linkwell.export(folder / "run", folder / "bundle")

    return shared("towns", build)


@pytest.fixture(scope="module")
def model(towns):
    return linkwell.load(towns / "bundle")


def best(model, head, relation, **options):
    return model.predict_tail(head, relation, 1, **options)[0].entity


def test_text_and_places_answer_what_the_links_cannot(towns, model):
    result = Run.open(towns / "run").result()
    text, test = result.reranking.text, result.evaluations["test"]
    assert text.is_on and text.with_text.mrr > text.without_text.mrr + 0.15
    assert result.reranking.attributes == ["lat, lon", "zone"]
    relations = {name: own.served.mrr for name, own in test.details.by_relation.items()}
    assert relations["trade"] > 0.7 and relations["road"] > 0.2 and test.overall.mrr < 0.1
    served = linkwell.evaluate(towns / "bundle", towns / "data").as_served.mrr
    assert served == pytest.approx(test.as_served.mrr, abs=0.02)
    assert "Text is on, also in the figures below" in (towns / "run/report.html").read_text()


def test_only_the_attribute_that_restates_a_relation_gets_a_warning(towns):
    [warning] = [own for own in Run.open(towns / "run").result().warnings if "restates" in own]
    assert warning.startswith("The attribute 'zone' restates 'in'")


def test_an_entity_with_only_a_description_is_asked_about_and_offered(model):
    bare = range(TOWNS - BARE, TOWNS)
    assert model.get_entity(f"t{bare[0]}").entity.fact_count == 0
    assert np.mean([best(model, f"t{n}", "trade") == f"k{GRAPH.trades[n]}" for n in bare]) > 0.7
    offered = (model.predict_head(f"k{GRAPH.trades[n]}", "trade", 10) for n in bare)
    found = [f"t{n}" in {p.entity for p in own} for n, own in zip(bare, offered, strict=True)]
    assert np.mean(found) > 0.7


def test_given_values_describe_a_new_entity(model):
    hits = [
        best(model, "new", "trade", given=[("new", "description", f"{word} tuni")]) == f"k{n}"
        for n, word in enumerate(TRADES[:20])
    ]
    assert np.mean(hits) > 0.7
    for place in ((42, 2), (48, 8)):
        given = [("new", "lat", str(place[0])), ("new", "lon", str(place[1]))]
        found = model.predict_tail("new", "road", 3, given=[*given, ("new", "in", "z1")])
        assert np.median([GRAPH.kilometres(place, own.entity) for own in found]) < 200  # of 480
    with pytest.raises(linkwell.UnknownNameError):
        model.get_entity("new")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (("new", "lat", "north"), "'lat' takes a number, such as 12.5, not 'north'"),
        (("new", "description", ""), "a value is a text of 1 to 4,096 characters"),
        (("new", "height", "3"), "unknown relation 'height'"),
    ],
)
def test_a_value_that_cannot_be_used_is_refused(model, value, cause):
    with pytest.raises(linkwell.InputError, match=cause):
        model.predict_tail("t1", "road", given=[value])


def test_a_given_folder_brings_its_nodes_properties(towns, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/edges.csv").write_text("~from,~to,~label\nnew,z1,in\n")
    (tmp_path / "new/nodes.csv").write_text(
        f"~id,name,description,colour\nnew,T,{TRADES[7]} tuni,red\n"
    )
    claims = write_facts(tmp_path / "claims.tsv", facts_of("new trade k7 / new trade k8"))
    linkwell.score(towns / "bundle", claims, out=tmp_path / "out.tsv", given=tmp_path / "new")
    header, *rows = (line.split("\t") for line in (tmp_path / "out.tsv").read_text().splitlines())
    right, wrong = (float(row[header.index("probability")]) for row in rows)
    assert right > 10 * wrong


def test_evidence_gives_the_distance_and_its_share_of_the_facts(model):
    roads = [
        (h, t) for h, r, t in model.vocabulary.decode(model.knowledge.links.facts()) if r == "road"
    ]
    lengths = np.array([GRAPH.kilometres(GRAPH.places[int(h[1:])], t) for h, t in roads])
    head, tail = roads[lengths.argsort()[len(roads) // 4]]
    length = np.sort(lengths)[len(roads) // 4]
    found = model.explain(head, "road", tail).evidence[-1]
    assert (found.kind, found.cases, found.weak) == ("attribute", len(roads), False)
    assert found.support == pytest.approx((lengths <= length).sum(), abs=2)
    assert re.fullmatch(rf"{length:.0f} km apart; 2\d% of road facts are this close", str(found))
    assert found.facts[0] == (
        head,
        "lat, lon",
        "{:.2f}, {:.2f}".format(*GRAPH.places[int(head[1:])]),
    )
    far = max((f"t{n}" for n in range(TOWNS)), key=lambda t: GRAPH.kilometres(GRAPH.places[0], t))
    assert "attribute" not in {own.kind for own in model.explain("t0", "road", far).evidence}


def test_entities_are_found_by_meaning_after_those_that_are_spelt_so(model):
    assert model.find_entities("smithy")[0].name == "k0"
    first, *others = (own.name for own in model.find_entities(TRADES[3], 5))
    assert first == "k3" and {GRAPH.trades[int(own[1:])] for own in others} == {3}
    assert model.find_entities("599 t")[0].name == "t599"


def test_a_server_takes_values_and_an_update_learns_them(towns, tmp_path):
    value, journal = ("new", "description", f"{TRADES[5]} tuni"), tmp_path / "journal.db"
    with serving(towns / "bundle", f"--journal={journal}") as server:
        client = linkwell.connect(server.address)
        assert client.add_facts(
            [value, ("new", "lat", "45"), ("new", "lon", "5")]
        ).new_entities == ["new"]
        assert best(client, "new", "trade") == "k5"
        assert "new" in {own.entity for own in client.predict_head("k5", "trade", 10)}
        assert "new" in {own.name for own in client.find_entities(value[2])}
        near = min((f"t{n}" for n in range(500)), key=lambda t: GRAPH.kilometres((45, 5), t))
        assert "km apart" in str(client.explain("new", "road", near).evidence[-1])
        client.retract_facts([("new", "lat", "45")])
        assert not client.explain("new", "road", near).evidence
    linkwell.update(towns / "run", out=tmp_path / "run", journal=journal, epochs=1)
    run = Run.open(tmp_path / "run")
    assert run.dataset.vocabulary.relations.names == ["in", "road", "trade"]
    rows = [own for own in run.dataset.attributes.to_pylist() if own["entity"] == "new"]
    assert [(own["name"], own["value"]) for own in rows] == [value[1:], ("lon", "5")]
    side, ids = run.load_reranking().side, run.dataset.vocabulary.entities.ids
    texts = [f"new: {value[2]}", f"T 599: {GRAPH.texts[599]}"]
    assert (side.text.sentences.base[[ids["new"], ids["t599"]]] == side.text.encoder(texts)).all()


def test_answers_depend_on_the_journal_and_not_on_the_steps_it_was_read_in(model, tmp_path):
    writes = "new lat 44 / new lon 3 / new lat 47 / t1 description bala / new description daro"
    changes = [Change(True, fact) for fact in facts_of(writes)]
    changes += [Change(False, fact) for fact in facts_of("new lat 44 / t1 description bala")]
    journal, stepwise = Journal(str(tmp_path / "journal.db"), create=True), Snapshot.of(model)
    for change in changes:
        journal.append([change])
        stepwise = stepwise.caught_up(journal)
    at_once, queries = Snapshot.of(model).caught_up(journal), [("new", "road"), ("t1", "trade")]
    assert stepwise.model.predict_batch(queries) == at_once.model.predict_batch(queries)
    assert best(at_once.model, "t1", "road") == best(model, "t1", "road")


@pytest.mark.parametrize("name", ["side.safetensors", "text.onnx"])
def test_damaged_side_information_is_refused_by_name(towns, tmp_path, name):
    file = shutil.copytree(towns / "bundle", tmp_path / "bundle") / name
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(linkwell.DamagedError, match=name):
        linkwell.load(file.parent)


def reader_of(data, monkeypatch, labels=None, **settings):
    monkeypatch.setattr(reading, "fetch_encoder", lambda _: pytest.fail("it was fetched"))
    dataset = load_dataset(data, 0, DataOptions(labels=labels))
    return reading.Reader.of(dataset, Description(dataset), Settings(**settings))


def test_opaque_ids_and_no_text_fetch_nothing(towns, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    names = [f"/m/0{n:x}" for n in range(4096, 5096)] + [f"person{n}" for n in range(1000)]
    facts = [(head, "r", tail) for head, tail in rng.choice(names, (9000, 2))]
    assert reader_of(write_facts(tmp_path / "ids.tsv", facts), monkeypatch) is None
    assert reader_of(towns / "data", monkeypatch, towns / "labels.tsv", text=False) is None


def test_with_no_network_it_says_so_and_trains_without_text(towns, tmp_path):
    config = tmp_path / "small.toml"
    config.write_text('time_limit = "6s"\ncomplex.width = 8')
    command = [*LINKWELL, "train", towns / "data", "--labels", towns / "labels.tsv"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    command += ["--config", config, "--out", tmp_path / "run"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=True)
    assert "training without text: the text model Xenova/all-MiniLM-L6-v2" in done.stderr
    assert Run.open(tmp_path / "run").result().reranking.text is None


@pytest.mark.parametrize(
    ("spoilt", "cause"), [(None, "needs tokenizer.json"), ("model.onnx", "does not run")]
)
def test_a_chosen_text_model_that_cannot_be_used_is_refused_before_any_work(
    towns, tmp_path, spoilt, cause
):
    if spoilt:
        (tmp_path / "tokenizer.json").write_bytes((towns / "moved/tokenizer.json").read_bytes())
        (tmp_path / spoilt).write_text("no model")
    with pytest.raises(linkwell.InputError, match=cause):
        linkwell.train(towns / "data", tmp_path / "run", text_model=tmp_path)
    assert not (tmp_path / "run").exists()


def test_the_usual_encoder_puts_like_meanings_together():
    try:
        encoder = fetch_encoder(Settings().text_model)
    except linkwell.InputError as error:
        pytest.skip(str(error))
    dog, puppy, tax, nothing = encoder(["a dog", "a young puppy", "income tax", ""]) / 400
    assert np.linalg.norm(dog) == pytest.approx(1, abs=0.02) and not nothing.any()
    assert dog @ puppy > 0.5 > 0.25 > dog @ tax
