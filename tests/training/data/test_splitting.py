import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell.demo.geography import geography
from linkwell_core.errors import InputError
from linkwell_core.io.options import DataOptions
from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.splitting import hold_out
from support import facts_of, write_facts, write_splits

ids = st.integers(0, 9)


@given(
    st.sets(st.tuples(ids, st.integers(0, 3), ids), min_size=1, max_size=120), st.integers(0, 99)
)
def test_a_split_is_a_partition_that_keeps_every_name_in_training(facts, seed):
    parts = [list(map(tuple, part.tolist())) for part in hold_out(np.array(list(facts)), seed, 2)]
    assert sorted(fact for part in parts for fact in part) == sorted(facts)
    assert {e for h, _, t in parts[0] for e in (h, t)} == {e for h, _, t in facts for e in (h, t)}
    assert {r for _, r, _ in parts[0]} == {r for _, r, _ in facts}


def test_a_fact_with_a_name_of_its_own_goes_to_training(tmp_path):
    path = write_facts(tmp_path / "f.tsv", [*geography()[:30], ("z", "country", "Argentina")])
    for seed in range(40):
        dataset = load_dataset(path, seed)
        assert dataset.vocabulary.entities.id("z") in dataset.train[:, 0]


def test_the_split_follows_the_seed_and_not_the_order_of_rows(cities, tmp_path):
    dataset = load_dataset(cities, 1)
    assert (len(dataset.train), len(dataset.valid), len(dataset.test)) == (616, 38, 34)
    assert not dataset.notes
    reversed_rows = write_facts(tmp_path / "f.tsv", geography()[::-1])
    assert dataset.differences(load_dataset(reversed_rows, 1)) == []
    assert "test facts" in dataset.differences(load_dataset(cities, 2))


def test_two_processes_make_the_same_split(cities):
    code = (
        "import pathlib, sys; from linkwell_training.data.dataset import load_dataset;"
        "data = load_dataset(pathlib.Path(sys.argv[1]), 7);"
        "print(data.vocabulary.to_json(), data.valid.tolist(), data.test.tolist())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, cities], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second


def test_a_sparse_graph_holds_out_fewer_and_says_how_many(tmp_path):
    facts = [(f"h{n}", "r", f"t{n}") for n in range(98)] + facts_of("a r b / a r a")
    dataset = load_dataset(write_facts(tmp_path / "f.tsv", facts), 0)
    assert (len(dataset.train), len(dataset.valid), len(dataset.test)) == (99, 1, 0)
    assert "only 1 of the usual 10" in dataset.notes[0]


def named(dataset, split):
    entities, relations = dataset.vocabulary.entities.names, dataset.vocabulary.relations.names
    return {(entities[h], relations[r], entities[t]) for h, r, t in dataset.splits[split]}


@pytest.fixture(scope="module")
def two_way(tmp_path_factory):
    """Routes in both directions, parents with their children, and likes that mirror nothing."""
    pairs = np.random.default_rng(0).integers(150, size=(3, 500, 2)).astype(str).tolist()
    facts = [fact for a, b in pairs[0] for fact in ((a, "route", b), (b, "route", a))]
    facts += [fact for a, b in pairs[1] for fact in ((a, "parent", b), (b, "child", a))]
    facts += [(a, "likes", b) for a, b in pairs[2]]
    return write_facts(tmp_path_factory.mktemp("two-way") / "f.tsv", facts)


@pytest.mark.parametrize("target", [None, "parent"])
def test_a_test_fact_takes_its_mirror_along_and_a_few_validation_facts_do_not(two_way, target):
    dataset = load_dataset(two_way, 0, DataOptions(target_relation=target))
    mirrors = {"route": "route", "parent": "child", "child": "parent"}
    train, valid, test = (named(dataset, split) for split in dataset.splits)
    assert len(test) >= 90
    assert {(t, mirrors[r], h) for h, r, t in test if r in mirrors} <= test
    lone = {(h, r, t) for h, r, t in valid if (t, mirrors.get(r), h) in train}
    assert lone == {*dataset.vocabulary.decode(dataset.lone_facts)}
    assert 0.1 < len(lone) / len(valid) < 0.25


def test_a_target_relation_is_held_out_more_and_alone_is_measured(two_way):
    dataset = load_dataset(two_way, 0, DataOptions(target_relation="likes"))
    assert {r for _, r, _ in named(dataset, "test")} == {"likes"}
    assert len({r for _, r, _ in named(dataset, "valid")}) == 4
    assert 45 <= len(dataset.measured("valid")) <= 55
    assert set(dataset.measured("valid")[:, 1]) == {dataset.vocabulary.relations.id("likes")}
    with pytest.raises(InputError, match=r"unknown relation 'like'; nearest .*'likes'"):
        load_dataset(two_way, 0, DataOptions(target_relation="like"))


def test_a_folder_without_validation_holds_it_out_from_training_and_not_from_test(tmp_path):
    facts = geography()
    dataset = load_dataset(write_splits(tmp_path, train=facts[1:], test=facts[:1]), 0)
    assert (len(dataset.valid), len(dataset.test)) == (38, 1)  # some more, for the mirrors
    assert len(dataset.joined(*dataset.final_splits)) == len(facts) - 1
    assert len(dataset.joined(*dataset.known_splits)) == len(facts) - 1
