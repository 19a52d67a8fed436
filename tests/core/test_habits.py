import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Names, Types, Vocabulary

E, R = 8, 3
entities = st.integers(0, E - 1)


def knowledge_of(facts, count=E, types=None):
    names = Names("entity", map(str, range(count))), Names("relation", map(str, range(R)))
    return Knowledge.of(Vocabulary(*names, Types(types or {})), np.array(sorted(facts)))


@given(st.sets(st.tuples(entities, st.integers(0, R - 1), entities), min_size=1), st.sets(entities))
def test_shares_equal_brute_force(facts, typed):
    known = knowledge_of(facts, types={"kind": sorted(typed)})
    holders = {r: {h for h, own, _ in facts if own == r} for r in range(R)}
    holders |= {r + R: {t for _, own, t in facts if own == r} for r in range(R)} | {"kind": typed}
    for relation in range(2 * R):
        usual = set(holders[relation])
        for entity in range(E):
            others = [own for trait, own in holders.items() if entity in own and trait != relation]
            shares = [len(own & holders[relation]) / (len(own) + 1) for own in others] or [0]
            found = known.base.habits.shares(known.links, np.array([entity]), np.array([relation]))[
                :, 0
            ]
            assert found == pytest.approx([max(shares), np.mean(shares), min(shares)])
            usual |= {entity} if max(shares) >= 0.45 else set()
        assert known.usual_holders(relation, 0.45).tolist() == sorted(usual)


def test_a_relation_of_one_answer_has_no_room_for_a_second():
    facts = [(n, 0, 100) for n in range(100)] + [(n, 1, t) for n in range(100) for t in (101, 102)]
    habits = knowledge_of([*facts, (100, 1, 101)], 103).base.habits
    single, double = habits.growth(np.array([0, 1]), np.array([1, 1]))
    assert single == 0
    assert double > 50
