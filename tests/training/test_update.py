"""Updates from a trained run, through export and the predictor."""

import math
import os
import signal
from collections import Counter

import numpy as np
import pytest
import torch

import linkwell
from linkwell.cli.main import app
from linkwell_core.io.sources import Source
from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.revision import Retraction, revise
from linkwell_training.fit.warm_start import carried_over
from linkwell_training.models.building import build_model, model_from
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import VALIDATED, Run
from support import WEAK_MODEL, facts_of, read_facts, write_facts, write_splits

NEW = facts_of("Aix country France / Aix currency euro / Aix same_country_as Lyon")
WRONG = facts_of("Kyoto country Japan")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupt(progress):
    if progress.task == "training" and progress.fraction > 0.5:
        os.kill(os.getpid(), signal.SIGINT)


def test_weights_follow_their_names_and_a_new_entity_starts_like_its_kind(trained_run):
    run = Run.open(trained_run)
    old, model = run.dataset.vocabulary, run.load_model(VALIDATED)
    new = Source({"train": [*NEW, *facts_of("Abe born_in Kyoto")]})
    revision = revise(run.dataset, new, Retraction(entities=["Berlin"]), 0)
    vocabulary = revision.dataset.vocabulary
    warm = model_from(carried_over(model, old, revision, run.settings)[0], run.settings, vocabulary)

    def scores(model, names, entity, relation, is_head=False):
        ids = (
            names.entities.id(entity),
            names.relations.id(relation) + is_head * len(names.relations),
        )
        with torch.no_grad():
            row = model(*torch.tensor(ids)[:, None])[0].tolist()
        return dict(zip(names.entities.names, row, strict=True))

    for query in (("Kyoto", "language"), ("euro", "currency", True)):
        before, after = scores(model, old, *query), scores(warm, vocabulary, *query)
        assert before.keys() - after.keys() == {"Berlin"}
        assert all(
            after[name] == pytest.approx(before[name], abs=1e-4) for name in before.keys() & after
        )
    guesses = scores(warm, vocabulary, "Aix", "continent")
    assert max(guesses, key=guesses.get) == "Europe"
    usual = model.entities[[name != "Berlin" for name in old.entities.names]].mean(dim=0)
    halfway = (model.entities[old.entities.id("Kyoto")] + usual) / 2
    torch.testing.assert_close(warm.entities[vocabulary.entities.id("Abe")], halfway)


def test_a_new_entitys_bias_is_that_of_old_ones_with_as_many_facts(trained_run):
    run = Run.open(trained_run)
    old, model = run.dataset.vocabulary, run.load_model(VALIDATED)
    revision = revise(run.dataset, Source({"train": NEW}), Retraction(), 0)
    dataset = revision.dataset
    names = dataset.vocabulary.entities.names
    counts = Counter(names[at] for at in dataset.train[:, ::2].ravel())
    model.bias.data = torch.tensor([2 * math.log(counts[name]) - 1 for name in old.entities.names])
    biases = carried_over(model, old, revision, run.settings)[0]["bias"]
    assert biases[names.index("Aix")].item() == pytest.approx(2 * math.log(counts["Aix"]) - 1)


def test_an_update_learns_the_new_forgets_the_retracted_and_leaves_the_old_run(
    trained_run, tmp_path
):
    before, out = contents(trained_run), tmp_path / "run"
    changes = {
        "new_facts": write_facts(tmp_path / "new.tsv", NEW),
        "retract": write_facts(tmp_path / "wrong.tsv", WRONG),
        "labels": {"id": ["Aix"], "label": ["Aix-en-Provence"]},
    }

    with pytest.raises(KeyboardInterrupt):
        linkwell.update(trained_run, out=out, epochs=4, on_progress=interrupt, **changes)
    with pytest.raises(linkwell.InputError, match="other changes"):
        linkwell.update(trained_run, changes["new_facts"], out=out, resume=True)
    result = linkwell.update(trained_run, out=out, resume=True, **changes)
    assert result.evaluations["test"].as_served.mrr > 0.7
    assert contents(trained_run) == before

    # A second update, with a new relation, still knows of the first one's retraction.
    twins = {"head": ["Aix"], "relation": ["twin"], "tail": ["Kyoto"]}
    linkwell.update(out, twins, out=tmp_path / "again", epochs=2)
    model = linkwell.load(linkwell.export(tmp_path / "again", tmp_path / "bundle").bundle)
    assert model.predict_tail("Aix-en-Provence", "continent", 1)[0].entity == "Europe"
    everything = {"k": 1000, "include_known": True, "explain": True}
    tails = model.predict_tail("Kyoto", "country", **everything)
    heads = model.predict_head("Japan", "country", **everything)
    assert ("Japan" in {p.entity for p in tails}, "Kyoto" in {p.entity for p in heads}) == (
        False,
        False,
    )
    assert "country" not in {p.relation for p in model.predict_relation("Kyoto", "Japan")}
    ranks = [
        triple.rank
        for triple in model.score_triples([*WRONG, ("Kyoto", "country", tails[0].entity)])
    ]
    assert ranks == [None, 1]
    paths = model.explain("Kyoto", "currency", "yen", 100).evidence
    assert paths
    assert not any(WRONG[0] in path.facts for path in paths)


def test_an_update_that_changes_nothing_or_would_touch_the_old_run_is_refused(
    trained_run, cities, tmp_path
):
    with pytest.raises(linkwell.InputError, match="nothing would change"):
        linkwell.update(trained_run, cities, out=tmp_path / "run")
    with pytest.raises(linkwell.InputError, match="old run untouched"):
        linkwell.update(trained_run, retract_entities="Lyon", out=trained_run, force=True)
    absent = {"head": ["Kyoto"], "relation": ["country"], "tail": ["France"]}
    with pytest.raises(linkwell.InputError, match="none of the facts to erase"):
        linkwell.update(trained_run, erase=absent, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("embeddings_only")
def test_new_names_are_counted_and_near_misses_are_named(trained_run, tmp_path, caplog):
    new = [("kyoto", "country", "Japan"), ("Aix", "contry", "France")]
    linkwell.update(trained_run, write_facts(tmp_path / "f.tsv", new), out=tmp_path / "r", epochs=1)
    assert "2 new entities: 'Aix', 'kyoto'." in caplog.messages
    assert [message for message in caplog.messages if "looks like" in message] == [
        "the new entity 'kyoto' looks like the known 'Kyoto', but is kept apart",
        "the new relation 'contry' looks like the known 'country', but is kept apart",
    ]


def test_a_retracted_entity_or_relation_is_in_no_byte_of_the_run_or_its_bundle(cities, tmp_path):
    own = facts_of("Zorblax country France / Lyon same_country_as Zorblax / Lyon quibbles Kyoto")
    own += facts_of("Zorblax currency yen / Kyoto quibbles Lyon")
    data = write_facts(tmp_path / "Zorblax.tsv", [*read_facts(cities), *own, own[0]])
    labels = {"id": ["Zorblax", "Lyon"], "label": ["Mr Vrumple", ""], "type": ["Xenoid", "Zorblax"]}
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))
    linkwell.train(data, first, config=WEAK_MODEL, rerank=False, labels=labels)
    wrong = write_facts(tmp_path / "wrong.tsv", [*own[3:], *WRONG])
    linkwell.update(first, retract=wrong, out=second, epochs=1)
    names = {"retract_entities": "Mr Vrumple", "retract_relations": "quibbles"}
    erased = write_facts(tmp_path / "erased.tsv", facts_of("Lyon country France"))
    again = {"id": ["Zorblax", "Lyon"], "label": ["Mr Vrumple", "Lyons"]}
    linkwell.update(second, out=tmp_path / "alone", epochs=1, labels=again, **names)
    linkwell.update(tmp_path / "alone", out=third, epochs=1, erase=erased)
    bundle = linkwell.export(third, tmp_path / "bundle").bundle

    words = [b"Zorblax", b"Vrumple", b"Xenoid", b"quibbles"]
    assert all(word in b"".join(contents(second).values()) for word in words)
    words.append(Run.open(second).identity.encode())
    files = [file for at in (tmp_path / "alone", third, bundle) for file in contents(at).items()]
    assert [(name, word) for name, held in files for word in words if word in held] == []
    assert Run.open(third).dataset.retracted == tuple(WRONG)
    # An erased fact is a candidate like any other: neither known nor barred.
    offered = linkwell.load(bundle).predict_tail("Lyon", "country", 1000)
    assert [p.known for p in offered if p.entity == "France"] == [False]


@pytest.mark.parametrize("family", ["acre-serial", "complex", "interstellar"])
def test_no_starting_weight_depends_on_an_erased_or_dropped_entitys_old_ones(cities, family):
    dataset, settings = load_dataset(cities, 0), Settings().updated({"model": family})
    old, retraction = dataset.vocabulary, Retraction(entities=["Berlin"], erased=WRONG)
    revision = revise(dataset, Source({"train": NEW}), retraction, 0)
    model = build_model(settings, old)
    expected, _ = carried_over(model, old, revision, settings)
    rows = [*map(old.entities.id, ("Kyoto", "Japan", "Berlin"))]
    for tensor in model.state_dict().values():
        if tensor.shape[:1] == (len(old.entities),):
            tensor[rows] = 10 * torch.randn_like(tensor[rows])
    torch.testing.assert_close(
        carried_over(model, old, revision, settings)[0], expected, rtol=0, atol=0
    )


@pytest.mark.usefixtures("embeddings_only")
def test_an_erased_fact_loses_its_top_rank_and_its_entities_learn_their_others_again(tmp_path):
    """Who likes whom is random, so only memory can rank one of these facts.

    The neighbours' vectors keep a hint, so an erased one is still above the median.
    """
    rng = np.random.default_rng(0)
    facts = sorted({(f"p{a}", "likes", f"q{b}") for a, b in rng.integers(150, size=(1200, 2))})
    secrets = facts[::150]
    data = write_splits(tmp_path / "data", train=facts, valid="p0 likes p1")
    config = {"model": "complex", "epochs": 20, "rerank": False, "complex": {"width": 64}}
    linkwell.train(data, tmp_path / "old", config=config)
    file = write_facts(tmp_path / "secrets.tsv", secrets)
    linkwell.update(tmp_path / "old", retract=file, out=tmp_path / "retracted", epochs=2)
    linkwell.update(tmp_path / "retracted", erase=file, out=tmp_path / "erased")

    def mrr(folder, asked):
        """Among the tails that the head never liked."""
        run, ranks = Run.open(tmp_path / folder), []
        model, names = run.load_model(VALIDATED), run.dataset.vocabulary.entities
        for head, _, tail in asked:
            scores = model(torch.tensor([names.id(head)]), torch.tensor([0]))[0]
            liked = {fact[2] for fact in facts if fact[0] == head}
            peers = [names.id(n) for n in names.names if n[0] == "q" and n not in liked]
            ranks.append(1 + (scores[peers] > scores[names.id(tail)]).sum().item())
        return np.mean(1 / np.array(ranks))

    kept = [f for f in facts if f not in secrets and any(f[0] == s[0] for s in secrets)]
    assert mrr("retracted", secrets) > 0.8
    assert mrr("erased", secrets) < 0.3
    assert mrr("erased", kept) > mrr("old", kept) - 0.05


def test_an_erasure_resumes_from_a_run_that_holds_no_clue_to_it(trained_run, tmp_path):
    file, out = write_facts(tmp_path / "secret.tsv", WRONG * 2), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        linkwell.update(trained_run, erase=file, out=out, epochs=1, on_progress=interrupt)
    stored = b"".join(contents(out).values())
    assert b"secret" not in stored
    assert Run.open(trained_run).identity.encode() not in stored
    other = write_facts(tmp_path / "other.tsv", facts_of("Lyon country France"))
    for changes in ({"erase": other}, {"retract": file}):
        with pytest.raises(linkwell.InputError, match="other changes"):
            linkwell.update(trained_run, out=out, resume=True, **changes)
    app(
        [*map(str, ["update", trained_run, "--erase", file, "--out", out, "--resume"])],
        standalone_mode=False,
    )
    assert (Run.open(out).result().status, Run.open(out).dataset.retracted) == ("complete", ())


def test_a_runs_columns_hold_for_new_facts_unless_their_header_says_otherwise(tmp_path):
    ring = [(f"e{n}", f"e{(n + 1) % 30}", "next") for n in range(30)]
    options = {"config": WEAK_MODEL, "columns": "1,3,2"}
    linkwell.train(write_facts(tmp_path / "f.tsv", ring), tmp_path / "run", **options)
    for rows in ([("e1", "e5", "next")], [("head", "relation", "tail"), ("e1", "next", "e5")]):
        new = write_facts(tmp_path / "new.tsv", rows)
        linkwell.update(tmp_path / "run", new, out=tmp_path / "new", epochs=1, force=True)
        dataset = Run.open(tmp_path / "new").dataset
        assert ("e1", "next", "e5") in dataset.vocabulary.decode(dataset.as_given().train)


def test_attributes_are_kept_replaced_and_forgotten_with_their_entity(tmp_path):
    ring = [(f"e{n}", "next", f"e{(n + 1) % 30}") for n in range(30)]
    nodes = {"id": ["e1", "e2", "e3"], "size": [1.5, 2.5, 3.5]}
    linkwell.train(
        write_facts(tmp_path / "f.tsv", ring), tmp_path / "run", labels=nodes, config=WEAK_MODEL
    )
    changes = {"labels": {"id": ["e2"], "size": [9]}, "retract_entities": "e3"}
    linkwell.update(tmp_path / "run", out=tmp_path / "new", epochs=1, **changes)
    assert [
        (*row.values(),)[:4] for row in Run.open(tmp_path / "new").dataset.attributes.to_pylist()
    ] == [
        ("e1", "size", "number", "1.5"),
        ("e2", "size", "number", "9"),
    ]
