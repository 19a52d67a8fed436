"""Changed data sets, against plain sets of names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.sources import Source, read_source
from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.revision import Retraction, revise
from support import facts_of, write_splits

facts = st.builds(
    Fact, st.sampled_from("abcdefgh"), st.sampled_from("rs"), st.sampled_from("bcdefghi")
)


def named(dataset, ids):
    entities, relations = (
        [*dataset.vocabulary.entities.names, "?"],
        dataset.vocabulary.relations.names,
    )
    return {Fact(entities[h], relations[r], entities[t]) for h, r, t in ids}


def splits_of(dataset):
    return [named(dataset, ids) for ids in dataset.splits.values()]


@given(
    st.sets(facts, min_size=25, max_size=60),
    st.lists(st.sets(facts, max_size=20), min_size=1, max_size=3),
    st.randoms(),
)
def test_updates_keep_every_fact_once_and_hold_out_none_that_was_learnt(first, additions, random):
    dataset = load_dataset(
        as_input(dict(zip(Fact._fields, zip(*sorted(first), strict=True), strict=True))), 0
    )
    graph, learnt = set(first), set()
    for new in additions:
        learnt |= splits_of(dataset)[0]
        wrong = set(random.sample(sorted(graph), 3)) - new
        revision = revise(dataset, Source({"train": sorted(new)}), Retraction(sorted(wrong)), 0)
        assert (revision.added, revision.removed) == (len(new - graph), len(wrong))
        dataset, graph = revision.dataset, graph - wrong | new
        train, valid, test = splits_of(dataset)
        assert sorted([*train, *valid, *test]) == sorted(graph)
        assert learnt.isdisjoint(valid | test)
        assert not {(t, r, h) for h, r, t in test if h != t} & train
        names = dataset.vocabulary.entities.names
        assert names == sorted({name for fact in train for name in fact[::2]})
        retracted = named(dataset, dataset.barred)
        assert retracted.isdisjoint(graph)
        assert {f for f in wrong if not dataset.vocabulary.unknown_names([f])} <= retracted


@pytest.fixture
def given_splits(tmp_path):
    splits = {"train": "a r b / b r c / c s d", "valid": "a r c", "test": "b r a / a r d"}
    return load_dataset(write_splits(tmp_path, **splits), 0)


def test_a_test_fact_that_is_added_is_no_longer_a_test_fact(given_splits):
    new = Source({"train": facts_of("b r a / a r c / e r a"), "test": facts_of("e r b / a r b")})
    assert splits_of(revise(given_splits, new, Retraction(), 0).dataset) == [
        set(facts_of(text))
        for text in ("a r b / b r c / c s d / b r a / e r a", "a r c", "a r d / e r b")
    ]


def test_a_retracted_entity_or_relation_takes_its_facts_and_its_name(given_splits):
    dataset = revise(given_splits, Source(), Retraction(entities=["d"], relations=["s"]), 0).dataset
    assert splits_of(dataset) == [
        set(facts_of(text)) for text in ("a r b / b r c", "a r c", "b r a")
    ]
    assert (dataset.vocabulary.entities.names, dataset.vocabulary.relations.names) == (
        [*"abc"],
        ["r"],
    )


def facts_with(dataset, name):
    return sorted(fact for fact in set.union(*splits_of(dataset)) if name in fact)


def test_a_retraction_outlasts_its_names_and_what_comes_back_is_never_held_out(cities):
    old = load_dataset(cities, 0)
    languages = facts_with(old, "language")
    gone = revise(old, Source(), Retraction([*languages, *facts_with(old, "Lyon")]), 0).dataset
    assert len(gone.barred) == 0
    back = revise(gone, Source({"train": languages}), Retraction(), 0).dataset
    assert set(languages) <= splits_of(back)[0]
    assert Fact("Lyon", "country", "France") in named(back, back.barred)


@pytest.mark.parametrize(("kind", "name"), [("entities", "Lyon"), ("relations", "language")])
def test_a_name_that_only_retracted_facts_still_have_can_be_forgotten(cities, kind, name):
    old, other = load_dataset(cities, 0), Fact("Kyoto", "country", "Japan")
    gone = revise(old, Source(), Retraction([other, *facts_with(old, name)]), 0).dataset
    assert revise(gone, Source(), Retraction(**{kind: [name]}), 0).dataset.retracted == (other,)


def test_an_erased_fact_leaves_the_data_set_that_never_had_it(given_splits, tmp_path):
    never = load_dataset(
        write_splits(tmp_path / "never", train="a r b / c s d", valid="a r c", test="a r d"), 0
    )
    erased = facts_of("b r c / b r a / a s b")
    # One was retracted before, one is retracted at the same time, and one was never true.
    old = revise(given_splits, Source(), Retraction([erased[0], erased[2]]), 0).dataset
    absent = facts_of("d r a")
    revision = revise(old, Source(), Retraction(erased[1:2], erased=erased + absent), 0)
    assert revision.dataset.differences(never) == []
    assert (revision.erased, revision.relearnt.tolist()) == (3, [0, 1, 2])
    assert "does not have, such as ('d', 'r', 'a')" in revision.dataset.notes[-1]


def test_labels_stand_for_names_and_rdf_types_come_and_go_with_their_facts(tmp_path):
    def read(text):
        (tmp_path / "g.ttl").write_text(
            f"@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . {text}"
        )
        return tmp_path / "g.ttl"

    old = load_dataset(
        read('<a> a <A>, <C> ; <r> <b> ; rdfs:label "Paris" . <r> rdfs:label "near" .'), 0
    )
    new = read_source(read("<a> a <B> ; <r> <c> ."))
    new.splits["train"] = [*new.splits["train"], Fact("Paris", "near", "file:///d")]
    dataset = revise(old, new, Retraction([Fact("Paris", "type", "file:///C")]), 0).dataset
    described = dataset.vocabulary.descriptions()
    assert described.types == {"file:///a": ["file:///A", "file:///B"]}
    assert described.labels["file:///r"] == ["near"]
    assert ("file:///a", "file:///r", "file:///d") in set.union(*splits_of(dataset))


def test_a_header_in_other_words_is_not_learnt(given_splits):
    with pytest.raises(InputError, match="may begin with a header"):
        revise(given_splits, Source({"train": facts_of("who did what / a r d")}), Retraction(), 0)


@pytest.mark.parametrize(
    ("retraction", "message"),
    [
        (Retraction(facts_of("a r bb")), "unknown entity 'bb'; nearest"),
        (Retraction(facts_of("c r a")), "both added and retracted"),
        (Retraction(erased=facts_of("a r bb")), "unknown entity 'bb'; nearest"),
        (Retraction(erased=facts_of("c r a")), "both added and erased"),
        (Retraction(entities=["c"]), "both added and retracted"),
    ],
)
def test_a_doubtful_retraction_is_refused(given_splits, retraction, message):
    with pytest.raises(InputError, match=message):
        revise(given_splits, Source({"train": facts_of("c r a")}), retraction, 0)
