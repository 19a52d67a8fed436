from dataclasses import replace
from itertools import count, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkwell_core.errors import DamagedError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.ranking.top_k import NOTHING
from linkwell_core.rules import mining, proposing
from linkwell_core.rules.choosing import Trial
from linkwell_core.rules.counting import Counter, try_bodies
from linkwell_core.rules.explainer import Explainer
from linkwell_core.rules.paths import PathFinder
from linkwell_core.rules.rules import Rules
from linkwell_core.rules.support import QueryRules, walk_rules
from linkwell_core.rules.walking import MAX_LENGTH, NONE, QUERY_WIDTH
from linkwell_core.system import clock

E, R = 9, 3
graphs = st.sets(
    st.tuples(st.integers(0, E - 1), st.integers(0, R - 1), st.integers(0, E - 1)),
    min_size=12,
    max_size=26,
)


def numbered(entities, relations):
    return Vocabulary(*(Names("name", map(str, range(n))) for n in (entities, relations)))


def links_of(facts, entities=E, relations=R):
    return Graph(np.array(sorted(facts), np.int64), relations).links.walkable(entities)


def mined(facts, entities=E, relations=R, **options):
    facts = np.array(sorted(map(tuple, facts)), np.int64)
    return mining.mine_rules(links_of(map(tuple, facts), entities, relations), facts, **options)


def recounted(links, rules):
    return Counter(links).counted(rules)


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


def walked(links, rules, entity, relation, given, size, excluded=NOTHING):
    candidates = np.array([given + [NONE] * (size - len(given))])
    query, own = (
        (np.array([entity]), np.array([relation])),
        QueryRules.of(rules, links.relation_count),
    )
    support = walk_rules(links, own, query, excluded, candidates)
    return candidates[0], support[0]


@given(graphs)
@settings(max_examples=25)
def test_a_rules_counts_equal_brute_force(facts):
    rules = mined(facts)
    for at in range(0, len(rules), 3):
        pairs = joined_pairs(facts, rules.bodies[at])
        support = sum((h, rules.relations[at], t) in facts for h, t in pairs)
        assert (rules.cases[at], rules.support[at]) == (len(pairs), support)
    assert not rules.sampled.any()
    assert (rules.support >= 2).all()


@given(graphs, st.integers(0, E - 1), st.integers(0, R - 1))
@settings(max_examples=25)
def test_a_path_of_other_facts_is_found_for_exactly_the_rules_that_have_one(facts, head, relation):
    links, rules = links_of(facts), mined(facts)
    finder = PathFinder(rules, R)
    pairs = [joined_pairs(facts, body) for body in rules.bodies[rules.relations == relation]]
    for tail in range(E):
        found = [*finder.find(links, head, relation, tail, limit=1000)]
        assert len(found) == sum((head, tail) in joined for joined in pairs)
        for reason in found:
            assert (reason.links[0][0], reason.links[-1][2]) == (head, tail)
            assert all(a[2] == b[0] for a, b in pairwise(reason.links))
            steps = {(h, r, t) if r < R else (t, r - R, h) for h, r, t in reason.links}
            assert steps <= facts - {(head, relation, tail)}


@given(graphs, st.integers(0, E - 1), st.integers(0, 2 * R - 1))
@settings(max_examples=25)
def test_a_new_candidates_support_equals_brute_force(facts, entity, relation):
    links, rules, (side, forward) = links_of(facts), mined(facts), divmod(relation, R)
    own = rules.select((rules.relations == forward) & (rules.hit_rates[:, side] > 0))
    pairs = [joined_pairs(facts, body) for body in own.bodies]
    _, supports = walked(links, rules, entity, relation, list(range(E)), E)
    for candidate, support in enumerate(supports):
        head, tail = (candidate, entity) if side else (entity, candidate)
        if (head, forward, tail) not in facts:
            fired = own.select(np.array([(head, tail) in joined for joined in pairs], bool))
            lengths, strengths = (fired.bodies != NONE).sum(axis=1), fired.strengths
            expected = dict(
                zip(("best", "second", "third"), [*sorted(strengths)[::-1], 0, 0, 0], strict=False)
            )
            expected |= {
                "best_of_one_step": strengths[lengths == 1].max(initial=0),
                "best_of_two_steps": strengths[lengths == 2].max(initial=0),
                "confidence_sum": strengths.sum(),
                "rule_count": len(fired),
                "nearness": (1 / lengths).max(initial=0),
            }
            assert {name: support[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@given(graphs)
@settings(max_examples=25)
def test_every_path_between_a_facts_ends_is_proposed_and_no_other(facts):
    head, relation, tail = fact = min(facts)
    steps, paths, expected = {*facts, *((t, r + R, h) for h, r, t in facts)}, [([head], [])], set()
    for _ in range(MAX_LENGTH):
        paths = [
            ([*path, t], [*body, r])
            for path, body in paths
            for h, r, t in steps
            if h == path[-1] != tail and t not in path
        ]
        expected |= {tuple(body) for path, body in paths if path[-1] == tail}
    bodies, _ = proposing.propose_bodies(links_of(facts), np.array([fact]), 10)
    assert {tuple(body[body != NONE]) for body in bodies} == expected - {(relation,)}


def test_proposals_are_the_same_when_they_are_gathered_in_parts(monkeypatch):
    facts = np.unique(np.random.default_rng(0).integers([200, 3, 200], size=(9000, 3)), axis=0)
    links, own = links_of(map(tuple, facts), 200), facts[facts[:, 1] == 0]
    parts, by_body = [], proposing._by_body
    monkeypatch.setattr(proposing, "_by_body", lambda *a: parts.append(1) or by_body(*a))
    forward, backward = (proposing.propose_bodies(links, f, 20) for f in (own, own[::-1].copy()))
    assert len(parts) > 4
    np.testing.assert_equal(forward, backward)


def test_a_planted_rule_is_mined_with_its_counts():
    rng = np.random.default_rng(0)
    firm, city = rng.integers(300, 350, 300), rng.integers(350, 400, 400)
    facts = {(p, 0, firm[p]) for p in range(300)} | {(f, 1, city[f]) for f in range(300, 350)}
    facts |= {(p, 2, city[firm[p]]) for p in range(240)}
    rules = mined(facts, 400)
    rules = rules.select(rules.relations == 2)
    planted = (rules.bodies == [0, 1, NONE, NONE, NONE]).all(axis=1)
    assert (rules.support[planted].tolist(), rules.cases[planted].tolist()) == ([240], [300])
    assert rules.hit_rates[planted].min() > 0.9


def test_a_rule_that_finds_only_what_another_finds_is_not_worth_walking():
    shares = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [0] * 5], np.float32)
    costs, unused = np.array([400.0, 410, 420, 1]), np.zeros(4)
    trial = Trial(hit_rates=unused, merits=unused, steps=costs, reached=unused, shares=shares)
    assert trial.worth_walking(np.arange(4)).tolist() == [0, 2]  # there is work for only two


def test_rules_offer_no_excluded_or_known_candidate_and_none_twice():
    links = links_of({(0, 0, t) for t in range(1, 8)} | {(0, 1, 1), (0, 1, 2)})
    rules = recounted(links, rules_of((1, [0])))
    candidates, _ = walked(links, rules, 0, 1, [8, 4], 7, (np.zeros(2, np.int64), np.array([3, 6])))
    assert candidates.tolist() == [8, 4, 5, 7, NONE, NONE, NONE]


def test_work_is_bounded_at_an_entity_with_a_million_links():
    size = 1_000_001
    members = np.arange(1, size)
    hub = np.column_stack([members, np.zeros((size - 1, 2), np.int64)])
    friends = np.column_stack([members[:-1], np.ones(size - 2, np.int64), members[1:]])
    knowledge = Knowledge.of(numbered(size, 2), np.concatenate([hub, friends]))
    links = knowledge.links
    # Member of what a friend is a member of; and from the hub, the same path backwards.
    rules = recounted(links, rules_of((0, [1, 0]), (0, [1, 1, 0])))
    assert rules.sampled.all()

    from_hub = rules_of((2, [2, 3, 0, 2, 3])).bodies
    (*_, [work], _), _ = try_bodies(links, 2, from_hub, np.array([[0, 1]]))
    assert 0 < work <= 2 * MAX_LENGTH * QUERY_WIDTH
    candidates, _ = walked(links, rules, 0, 2, [], 8)
    assert (candidates == NONE).all()  # every path ends at a known answer
    # A sample from one end would miss this path.
    across = replace(rules_of((1, [0, 2, 1])), support=np.array([9]), cases=np.array([9]))
    found = Explainer(knowledge, PathFinder(across, 2)).explain(5, 1, 777_777)
    assert found[0].facts == (("5", "0", "0"), ("777776", "0", "0"), ("777776", "1", "777777"))


def test_mining_gives_the_same_rules_on_any_number_of_threads():
    facts = np.unique(np.random.default_rng(0).integers([60, 6, 60], size=(400, 3)), axis=0)
    one, many = (mined(facts, 60, 6, threads=threads) for threads in (1, 4))
    assert len(one) > 100
    np.testing.assert_equal(vars(one), vars(many))


def test_when_time_is_short_every_relation_gets_a_smaller_share(monkeypatch, caplog):
    facts = np.unique(np.random.default_rng(0).integers([100, 8, 100], size=(4000, 3)), axis=0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=count(step=1e-3).__next__))
    hurried = mined(facts, 100, 8, seconds=0.2)
    assert set(hurried.relations.tolist()) == set(range(8))
    assert clock.time.monotonic() < 0.22
    assert not caplog.text
    assert len(mined(facts, 100, 8, seconds=0)) == 0
    assert "no time to mine rules for 8 relations" in caplog.text


def test_ids_that_compiled_code_could_not_walk_are_refused():
    for facts in ({(0, 0, E)}, {(E, 0, 0)}, {(-1, 0, 1)}, {(1, 0, -1)}):
        with pytest.raises(DamagedError):
            links_of(facts)
    for rule in ((R, [0]), (0, [2 * R]), (0, []), (0, [0, -2])):
        assert not rules_of(rule).fit(R)
    assert rules_of((R - 1, [2 * R - 1])).fit(R)
