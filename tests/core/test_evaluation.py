from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.errors import ModelError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.metrics import Metrics, filtered_rank
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.vocabulary import Names, Vocabulary, fully_known
from support import facts_of

NOTHING = (np.empty(0, int), np.empty(0, int))


def evaluator(entities, relations, train, held_out):
    vocabulary = Vocabulary(Names("entity", entities), Names("relation", relations))
    learnt, true = (
        Graph(fully_known(vocabulary.encode(facts)), len(relations))
        for facts in (train, train + held_out)
    )
    return Evaluator(vocabulary, learnt, true)


def same_scores(*scores):
    return lambda entities, _: np.tile(np.float32(scores), (len(entities), 1))


def test_five_equal_scores_give_rank_three():
    ranks = filtered_rank(np.ones((1, 5), np.float32), np.array([2]), NOTHING)
    assert ranks.tolist() == [3]
    assert Metrics.of(ranks) == Metrics(1, 1 / 3, hits_at_1=0, hits_at_3=1, hits_at_10=1)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("answer", [0, 1])
def test_a_score_that_is_not_finite_is_an_error(bad, answer):
    with pytest.raises(ModelError, match="NaN or infinite"):
        filtered_rank(np.float32([[bad, 1, 2]]), np.array([answer]), NOTHING)


def test_a_fact_with_an_unknown_name_is_a_miss():
    test = facts_of("a r c / a r z / a s b")
    judge = evaluator("abc", "r", facts_of("a r b"), test)
    result = judge.evaluate(same_scores(1, 2, 3), "test", judge.vocabulary.encode(test))
    assert (result.facts, result.facts_with_unknown_names) == (3, 2)
    assert result.by_side["tail"].mrr == pytest.approx(1 / 3)
    assert result.by_relation["(not in training)"] == Metrics(2, 0, 0, 0, 0)


def test_categories_follow_the_mean_number_of_heads_and_tails():
    train = facts_of(
        "a one b / c one d / a down b / a down c / b up a / c up a"
        "/ a many b / a many c / d many b / d many c"
    )
    judge = evaluator("abcd", ["one", "down", "up", "many"], train, [])
    assert judge.learnt.categories() == ["1-1", "1-n", "n-1", "m-n"]
    result = judge.evaluate(same_scores(1, 2, 3, 4), "test", judge.vocabulary.encode(train[1:5]))
    assert {kind: m.queries for kind, m in result.by_category.items()} == {
        "1-1": 2,
        "1-n": 4,
        "n-1": 2,
    }


facts = st.tuples(st.sampled_from("abcde"), st.sampled_from("rs"), st.sampled_from("abcde"))


@given(st.lists(facts, min_size=2, max_size=25, unique=True), st.integers(0, 999))
def test_ranks_equal_the_mean_position_in_a_plain_sort(all_facts, seed):
    train, test = all_facts[::2], all_facts[1::2]
    scores = np.random.default_rng(seed).integers(3, size=(5, 4, 5)).astype(np.float32)

    def position(fact, wants_tail, as_served):
        head, relation, tail = fact
        given, answer = (head, tail) if wants_tail else (tail, head)
        row = scores["abcde".index(given), "rs".index(relation) + (0 if wants_tail else 2)]
        loops = any(h == t and r == relation for h, r, t in train)
        rivals = {
            name: score
            for name, score in zip("abcde", row, strict=True)
            if name == answer
            or ((given, relation, name) if wants_tail else (name, relation, given)) not in all_facts
        }
        if as_served and not loops:
            rivals.pop(given, None)
        if answer not in rivals:
            return np.inf
        ranked = sorted(rivals.values(), reverse=True)
        return mean(at for at, score in enumerate(ranked, 1) if score == rivals[answer])

    judge = evaluator("abcde", "rs", train, test)
    measured = judge.ranks(lambda e, r: scores[e, r], judge.vocabulary.encode(test))
    for ranks, as_served in zip(measured, (False, True), strict=True):
        assert ranks.tolist() == [position(f, side, as_served) for side in (1, 0) for f in test]
