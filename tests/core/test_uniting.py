import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.graph import uniting
from linkwell_core.graph.adjacency import Graph

facts = st.sets(st.tuples(st.integers(0, 5), st.just(0), st.integers(0, 5)))


@given(st.lists(facts, max_size=3), st.lists(st.booleans(), min_size=7, max_size=7), st.booleans())
def test_the_answers_are_the_sorted_union(monkeypatch, graphs, has_own, is_cramped):
    monkeypatch.setattr(uniting, "_MOST_GUESSED", 1 if is_cramped else 1000)
    links = [Graph(np.array([*own], np.int64).reshape(-1, 3), 1).links for own in graphs]
    found = uniting.united(links, np.arange(7), np.zeros(7, np.int64), np.array(has_own))
    expected = {(head, tail) for own in graphs for head, _, tail in own}
    expected |= {(entity, entity) for entity in range(7) if has_own[entity]}
    assert [*zip(*found, strict=True)] == sorted(expected)
