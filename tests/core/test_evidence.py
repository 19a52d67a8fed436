"""Which reasons are given for a fact, and whether their counts are true."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.rules.explainer import Explainer
from linkwell_core.rules.mining import mine_rules
from linkwell_core.rules.paths import PathFinder
from linkwell_core.rules.rules import Rules


def explainer_of(facts, mines=True):
    vocabulary = Vocabulary.of(facts := sorted(map(Fact._make, facts)))
    ids = vocabulary.encode(facts)
    knowledge = Knowledge.of(vocabulary, ids)
    rules = mine_rules(knowledge.links, ids) if mines else Rules.joined([])
    explainer = Explainer(knowledge, PathFinder(rules, knowledge.relation_count))
    return lambda *fact, limit=3: explainer.explain(*vocabulary.fact(*fact), limit)


def diseases():
    """Each has a gene of its own, and five of 300 signs. One more is like the first."""
    rng = np.random.default_rng(0)
    facts = {(f"d{n}", "sign", f"s{s}") for n in range(200) for s in rng.integers(300, size=5)}
    facts |= {(f"d{n}", "gene", f"g{n}") for n in range(200)}
    return facts | {(d, "sign", f"rare{n}") for d in ("d0", "new") for n in range(3)}


def test_two_that_share_rare_neighbours_explain_each_other():
    best, *_ = explainer_of(diseases())("new", "gene", "g0")
    assert (best.kind, best.weak) == ("likeness", False)
    assert str(best) == (
        "(new, sign, rare0), (new, sign, rare1), (new, sign, rare2); d0 shares these, and has "
        "(d0, gene, g0); no other shares them"
    )


def test_a_rule_that_names_an_entity_gives_its_record():
    facts = [(f"p{n}", "born_in", "Lyon" if n < 30 else "Rome") for n in range(60)]
    facts += [(f"p{n}", "speaks", "French" if n < 28 else "Italian") for n in range(1, 60)]
    best, *_ = explainer_of(facts, mines=False)("p0", "speaks", "French")
    assert (best.facts[0], best.support, best.cases) == (("p0", "born_in", "Lyon"), 27, 29)
    assert str(best).endswith("that holds for 27 of 29 that share it")


def test_the_best_there_is_is_shown_and_called_weak():
    facts = diseases() | {(f"d{n}", "sign", "fever") for n in range(200)}
    [only] = explainer_of(facts | {("new", "sign", "fever")}, mines=False)("new", "gene", "g7")
    assert (only.support, only.cases, only.weak) == (1, 200, True)
    assert str(only).startswith("weak: (new, sign, fever)")


def test_a_path_avoids_a_hub_and_is_not_repeated_under_other_relations():
    teams = [[f"p{5 * team + n}" for n in range(5)] for team in range(30)]
    facts = [(a, "knows", b) for own in teams for a in own for b in own if a < b]
    for relation in ("in", "works_in", "listed_in"):
        facts += [(p, relation, f"team{at}") for at, own in enumerate(teams) for p in own]
        facts += [(p, relation, "a crowd") for own in teams[:4] for p in own]
    found = explainer_of(facts)("p0", "knows", "p1", limit=10)
    middles = [{name for fact in e.facts for name in fact[::2]} - {"p0", "p1"} for e in found]
    assert "team0" in set.union(*middles[:3])
    assert "a crowd" not in set.union(*middles[:3])
    assert len({*map(frozenset, middles)}) == len(middles) > 3


names = st.sampled_from("abcdefg")


@given(st.sets(st.tuples(names, st.sampled_from("rs"), names), min_size=15, max_size=40))
@settings(max_examples=25)
def test_a_likeness_shows_other_facts_and_counts_as_brute_force_does(facts):
    explain, entities = explainer_of(facts, mines=False), {n for f in facts for n in f[::2]}
    for head, relation, tail in ((h, min(facts)[1], t) for h in entities for t in entities):
        for evidence in explain(head, relation, tail, limit=100):
            *shared, conclusion = evidence.facts
            assert {*evidence.facts} <= facts - {(head, relation, tail)}
            end = 0 if conclusion.tail == tail else 2
            entity, own = (head, tail)[end // 2], shared[: len(shared) // 2]

            def has(other, fact, entity=entity):
                return tuple(other if name == entity else name for name in fact) in facts

            cases = [other for other in entities - {entity} if all(has(other, f) for f in own)]
            held = [(o, relation, tail) if end == 0 else (head, relation, o) for o in cases]
            assert (evidence.cases, evidence.support) == (len(cases), len(facts.intersection(held)))
