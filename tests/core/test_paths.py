from dataclasses import replace
from itertools import count, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linkwell_core.native.library import FEATURE_COUNT, MAX_LENGTH, NONE, library
from linkwell_core.paths.features import WALK_WIDTH, PathFeatures

from linkwell_core.errors import DamagedError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.links import Links
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.rules import mining
from linkwell_core.rules.evidence import Explainer
from linkwell_core.rules.mining import mine_rules, recounted
from linkwell_core.rules.rules import Rules

E, R = 9, 3
NOTHING = np.empty(0, np.int64), np.empty(0, np.int64)
graphs = st.sets(
    st.tuples(st.integers(0, E - 1), st.integers(0, R - 1), st.integers(0, E - 1)),
    min_size=12,
    max_size=26,
)


def numbered(entities, relations):
    return Vocabulary(*(Names("name", map(str, range(n))) for n in (entities, relations)))


def links_of(facts, entities=E, relations=R):
    return Links(Graph(np.array(sorted(facts), np.int64), relations), entities)


def rules_of(*rules):
    """From (relation, body)."""
    bodies = np.array([[*body] + [NONE] * (MAX_LENGTH - len(body)) for _, body in rules], np.int32)
    relations = np.array([relation for relation, _ in rules])
    return Rules.uncounted(relations, bodies, np.ones((len(rules), 2), np.float32))


def joined_pairs(facts, body):
    """The ends of every path along `body` that visits no entity twice."""
    steps = {*facts, *((t, r + R, h) for h, r, t in facts)}
    paths = [[entity] for entity in range(E)]
    for wanted in body[body != NONE]:
        paths = [
            [*path, t]
            for path in paths
            for h, r, t in steps
            if (h, r) == (path[-1], wanted) and t not in path
        ]
    return {(path[0], path[-1]) for path in paths}


def described(links, rules, entity, relation, pool, size, excluded=NOTHING):
    pools = np.array([pool + [NONE] * (size - len(pool))])
    features = np.zeros((1, size, FEATURE_COUNT), np.float32)
    query = np.array([entity]), np.array([relation])
    PathFeatures(links, rules).fill(*query, excluded, pools, features)
    return pools[0], features[0]


@given(graphs)
@settings(max_examples=25)
def test_a_rules_counts_equal_brute_force(facts):
    rules = mine_rules(links_of(facts))
    for at in range(0, len(rules), 3):
        pairs = joined_pairs(facts, rules.bodies[at])
        support = sum((h, rules.relations[at], t) in facts for h, t in pairs)
        assert (rules.cases[at], rules.support[at]) == (len(pairs), support)
    assert not rules.sampled.any()
    assert (rules.support >= 2).all()


@given(graphs, st.integers(0, E - 1), st.integers(0, R - 1))
@settings(max_examples=25)
def test_evidence_is_a_path_of_other_facts_for_exactly_the_rules_that_have_one(
    facts, head, relation
):
    links = links_of(facts)
    rules = mine_rules(links)
    explainer = Explainer(links, rules, numbered(E, R))
    pairs = [joined_pairs(facts, body) for body in rules.bodies[rules.relations == relation]]
    for tail in range(E):
        found = explainer.explain(head, relation, tail, limit=1000)
        assert len(found) == sum((head, tail) in joined for joined in pairs)
        assert all(a.confidence >= b.confidence for a, b in pairwise(found))
        for evidence in found:
            at = head
            for h, r, t in (map(int, fact) for fact in evidence.facts):
                assert (h, r, t) in facts - {(head, relation, tail)}
                at = {h: t, t: h}[at]
            assert at == tail


@given(graphs, st.integers(0, E - 1), st.integers(0, 2 * R - 1))
@settings(max_examples=25)
def test_a_new_candidates_features_equal_brute_force(facts, entity, relation):
    links, (side, forward) = links_of(facts), divmod(relation, R)
    rules = mine_rules(links)
    own = rules.select((rules.relations == forward) & (rules.hit_rates[:, side] > 0))
    pairs = [joined_pairs(facts, body) for body in own.bodies]
    _, features = described(links, rules, entity, relation, list(range(E)), E)
    for candidate, row in enumerate(features):
        head, tail = (candidate, entity) if side else (entity, candidate)
        if (head, forward, tail) not in facts:
            fired = own.strengths[np.array([(head, tail) in joined for joined in pairs], bool)]
            is_linked = any({h, t} == {head, tail} for h, _, t in facts)
            popularity = sum(f[1] == forward and f[0 if side else 2] == candidate for f in facts)
            expected = [
                max(fired, default=0),
                np.log1p(len(fired)),
                float(is_linked),
                np.log1p(popularity),
            ]
            assert row[[0, 8, 16, 21]] == pytest.approx(expected, abs=1e-6)


def test_a_planted_rule_is_mined_with_its_counts():
    rng = np.random.default_rng(0)
    firm, city = rng.integers(300, 350, 300), rng.integers(350, 400, 400)
    facts = {(p, 0, firm[p]) for p in range(300)} | {(f, 1, city[f]) for f in range(300, 350)}
    facts |= {(p, 2, city[firm[p]]) for p in range(240)}
    rules = mine_rules(links_of(facts, 400))
    rules = rules.select(rules.relations == 2)
    planted = (rules.bodies == [0, 1, NONE, NONE, NONE]).all(axis=1)
    assert (rules.support[planted].tolist(), rules.cases[planted].tolist()) == ([240], [300])
    assert rules.hit_rates[planted].min() > 0.9


def test_rules_offer_no_excluded_or_known_candidate_and_none_twice():
    links = links_of({(0, 0, t) for t in range(1, 8)} | {(0, 1, 1), (0, 1, 2)})
    rules = recounted(links, rules_of((1, [0])))
    pool, _ = described(links, rules, 0, 1, [8, 4], 7, (np.zeros(2, np.int64), np.array([3, 6])))
    assert pool.tolist() == [8, 4, 5, 7, NONE, NONE, NONE]


def test_work_is_bounded_at_an_entity_with_a_million_links():
    size = 1_000_001
    members = np.arange(1, size)
    hub = np.column_stack([members, np.zeros((size - 1, 2), np.int64)])
    friends = np.column_stack([members[:-1], np.ones(size - 2, np.int64), members[1:]])
    links = Links(Graph(np.concatenate([hub, friends]), 2), size)
    # Member of what a friend is a member of; and from the hub, the same path backwards.
    rules = recounted(links, rules_of((0, [1, 0]), (0, [1, 1, 0])))
    assert rules.sampled.all()

    from_hub, sums, start = rules_of((2, [2, 3, 0, 2, 3])).bodies, np.zeros((1, 4)), np.array([0])
    library().try_bodies(links.arrays, 2, 1, from_hub, 1, start, start + 1, WALK_WIDTH, sums)
    assert 0 < sums[0, 3] <= 2 * MAX_LENGTH * WALK_WIDTH
    pool, _ = described(links, rules, 0, 2, [], 8)
    assert (pool == NONE).all()  # every path ends at a known answer
    # A sample from one end would miss this path.
    across = replace(rules_of((1, [0, 2, 1])), support=np.array([9]), cases=np.array([9]))
    [evidence] = Explainer(links, across, numbered(size, 2)).explain(5, 1, 777_777, 3)
    assert evidence.facts == (("5", "0", "0"), ("777776", "0", "0"), ("777776", "1", "777777"))


def test_mining_gives_the_same_rules_on_any_number_of_threads():
    facts = np.unique(np.random.default_rng(0).integers([60, 6, 60], size=(400, 3)), axis=0)
    one, many = (mine_rules(Links(Graph(facts, 6), 60), threads) for threads in (1, 4))
    assert len(one) > 100
    np.testing.assert_equal(vars(one), vars(many))


def test_when_time_is_short_every_relation_gets_a_smaller_share(monkeypatch, caplog):
    facts = np.unique(np.random.default_rng(0).integers([100, 8, 100], size=(4000, 3)), axis=0)
    links = Links(Graph(facts, 8), 100)
    monkeypatch.setattr(mining, "time", SimpleNamespace(monotonic=count(step=1e-3).__next__))
    hurried = mine_rules(links, seconds=0.2)
    assert set(hurried.relations.tolist()) == set(range(8))
    assert mining.time.monotonic() < 0.22
    assert not caplog.text
    assert len(mine_rules(links, seconds=0)) == 0
    assert "no time to mine rules for 8 relations" in caplog.text


def test_ids_that_compiled_code_could_not_walk_are_refused():
    for facts in ({(0, 0, E)}, {(E, 0, 0)}, {(-1, 0, 1)}, {(1, 0, -1)}):
        with pytest.raises(DamagedError):
            links_of(facts)
    for rule in ((R, [0]), (0, [2 * R]), (0, []), (0, [0, -2])):
        with pytest.raises(DamagedError):
            rules_of(rule).check(R)
