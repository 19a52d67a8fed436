"""Updates from a trained run, through export and the predictor."""

import math
import os
import signal
from collections import Counter

import pytest
import torch

import linkwell
from linkwell_core.reading.sources import Source
from linkwell_core.revision import Retraction, revise
from linkwell_training.families import model_from
from linkwell_training.run import MEASURED, Run
from linkwell_training.warm_start import carried_over
from support import facts_of, write_facts

NEW = facts_of("Aix country France / Aix currency euro / Aix same_country_as Lyon")
WRONG = facts_of("Kyoto country Japan")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_weights_follow_their_names_and_a_new_entity_starts_like_its_kind(trained_run):
    run = Run.open(trained_run)
    old, model = run.dataset.vocabulary, run.load_model(MEASURED)
    new = Source({"train": [*NEW, *facts_of("Abe born_in Kyoto")]})
    dataset = revise(run.dataset, new, Retraction(entities=["Berlin"]), 0).dataset
    vocabulary = dataset.vocabulary
    warm = model_from(carried_over(model, old, dataset, run.settings)[0], run.settings, vocabulary)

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
    halfway = (model.entities[old.entities.id("Kyoto")] + model.entities.mean(dim=0)) / 2
    torch.testing.assert_close(warm.entities[vocabulary.entities.id("Abe")], halfway)


def test_a_new_entitys_bias_is_that_of_old_ones_with_as_many_facts(trained_run):
    run = Run.open(trained_run)
    old, model = run.dataset.vocabulary, run.load_model(MEASURED)
    dataset = revise(run.dataset, Source({"train": NEW}), Retraction(), 0).dataset
    names = dataset.vocabulary.entities.names
    counts = Counter(names[at] for at in dataset.train[:, ::2].ravel())
    model.bias.data = torch.tensor([2 * math.log(counts[name]) - 1 for name in old.entities.names])
    biases = carried_over(model, old, dataset, run.settings)[0]["bias"]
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

    def interrupt(progress):
        if progress.task == "training" and progress.fraction > 0.5:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        linkwell.update(trained_run, out=out, epochs=6, on_progress=interrupt, **changes)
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
    assert not list(tmp_path.iterdir())
