import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Names, Vocabulary

E, R = 5, 2
NAMES = Vocabulary(Names("entity", "abcde"), Names("relation", "rs"))
EVERY_FACT = np.indices((E, R, E)).reshape(3, -1).T
QUERIES = tuple(np.indices((E, 2 * R)).reshape(2, -1))


def as_facts(pairs):
    """Of answers to QUERIES, in their order."""
    links = zip(*(own[pairs[0]].tolist() for own in QUERIES), pairs[1].tolist(), strict=True)
    return [(e, r, a) if r < R else (a, r - R, e) for e, r, a in links]


@given(st.lists(st.sampled_from([*map(tuple, EVERY_FACT.tolist())]), min_size=1, unique=True))
def test_an_overlay_adds_to_what_is_known_and_barred_and_leaves_the_base_as_it_was(facts):
    learnt, added, retracted = (facts[at::3] for at in range(3))
    base = Knowledge.of(NAMES, np.array(learnt))
    knowledge = base.overlaid(*(np.array(own, int).reshape(-1, 3) for own in (added, retracted)))
    known = {*learnt, *added}
    looping = {r for h, r, t in known if h == t}
    barred = {*retracted, *((e, r, e) for e in range(E) for r in range(R) if r not in looping)}

    for method, expected in (
        (knowledge.answers, known),
        (knowledge.barred, barred),
        (knowledge.excluded, known | barred),
        (base.answers, learnt),
    ):
        assert sorted(as_facts(method(*QUERIES))) == sorted(2 * [*expected])  # once from each end
    assert {*map(tuple, EVERY_FACT[knowledge.contains(EVERY_FACT)])} == known
    assert {*map(tuple, EVERY_FACT[knowledge.bars(EVERY_FACT)])} == barred
    assert (
        knowledge.answer_counts(*QUERIES).sum()
        == knowledge.degrees(np.arange(E)).sum()
        == 2 * len(known)
    )
    assert knowledge.seen_answers(0).tolist() == sorted({t for _, r, t in known if r == 0})
