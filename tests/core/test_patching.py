"""A graph that is changed step by step, against sets of facts and a graph built in one go."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.graph.knowledge import Kind, Knowledge
from linkwell_core.graph.patching import folded
from linkwell_core.graph.vocabulary import Names, Vocabulary

E, NEW, R = 5, 3, 2
NAMES = Vocabulary(Names("entity", map(str, range(E))), Names("relation", "rs"))
GROWN = replace(NAMES, entities=NAMES.entities.extended("xyz"))
EVERY_FACT = np.argwhere(np.ones((E + NEW, R, E + NEW)))


def fact_sets(count, **sizes):
    return st.sets(st.tuples(*(st.integers(0, n - 1) for n in (count, R, count))), **sizes)


def ids(facts):
    return np.array(sorted(facts), np.int64).reshape(-1, 3)


def among_all(mask):
    return {*map(tuple, EVERY_FACT[mask].tolist())}


@given(
    fact_sets(E, min_size=1),
    fact_sets(E),
    st.lists(
        st.tuples(fact_sets(E + NEW), fact_sets(E + NEW), st.booleans()), min_size=1, max_size=4
    ),
)
def test_each_step_has_its_own_facts_and_leaves_the_earlier_ones_as_they_were(learnt, held, steps):
    walked, held, false = {*learnt}, held - learnt, set()
    knowledge, seen = Knowledge.of(NAMES, ids(learnt)).overlaid(ids(held), ids([])), []
    for added, retracted, is_tidied in steps:
        retracted -= added
        knowledge = knowledge.changed(GROWN, ids(added), ids(retracted))
        knowledge = knowledge.tidied() if is_tidied else knowledge
        walked, held = (walked | added) - retracted, held - added - retracted
        false = (false | retracted) - added
        seen.append((knowledge, walked, held, false))

    for knowledge, walked, held, false in seen:
        assert among_all(knowledge.contains(EVERY_FACT)) == walked | held
        assert len(knowledge) == len(walked | held)
        barred = among_all(knowledge.bars(EVERY_FACT))
        assert false <= barred
        assert all(h == t for h, _, t in barred - false)
        assert barred.isdisjoint(walked | held)
        assert knowledge.links.facts().tolist() == ids(walked).tolist()
        layer = folded(knowledge.links).base
        for entity in range(E + NEW):
            near = {b for h, _, t in walked for a, b in ((h, t), (t, h)) if a == entity}
            bounds = layer.first_neighbour.take([entity, entity + 1], mode="clip")
            assert layer.neighbours[slice(*bounds)].tolist() == sorted(near)


def test_only_a_whole_graph_with_no_path_to_a_learnt_entity_is_of_strangers():
    names = replace(NAMES, entities=NAMES.entities.extended([f"n{n}" for n in range(60)]))
    chain = [(E + n, 0, E + n + 1) for n in range(29)]
    island = [(E + 30 + n, 0, E + 31 + n) for n in range(29)]
    base, everyone = Knowledge.of(NAMES, ids([(0, 0, 1)])), np.arange(E + 60)
    kinds = base.changed(names, ids([(0, 1, E), *chain, *island]), ids([])).kinds(everyone)
    assert kinds.tolist() == [Kind.LEARNT] * E + [Kind.NEWCOMER] * 30 + [Kind.STRANGER] * 30
    assert base.changed(names, ids(island[:3]), ids([])).kinds(everyone).max() == Kind.NEWCOMER
