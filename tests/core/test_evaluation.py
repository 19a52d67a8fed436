from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.errors import ModelError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.metrics import Metrics, filtered_rank
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Names, Vocabulary, fully_known
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.ranking.top_k import NOTHING
from support import facts_of


class Listed(TableScorer):
    """Its scores [E, 2R, E] are given, or are the same [E] for every query."""

    def __init__(self, scores, relations):
        size = np.shape(scores)[-1]
        super().__init__(np.eye(size, dtype=np.float32), size)
        self.scores = np.broadcast_to(np.float32(scores), (size, 2 * len(relations), size))

    def encode_rows(self, rows, relations):
        return self.scores[rows.argmax(axis=1), relations]

    def score_table(self, vectors):
        return vectors.copy()


def evaluated(entities, relations, scores, train, test, retracted=()):
    """The evaluator, and its evaluation of `test`."""
    names = Vocabulary(Names("entity", entities), Names("relation", relations))
    knowledge = Knowledge.of(names, names.encode(train))
    knowledge = knowledge.overlaid(names.encode([]), names.encode(retracted))
    ranker, facts = Ranker(Listed(scores, relations), knowledge), names.encode(test)
    evaluator = Evaluator(ranker, fully_known(facts))
    return evaluator, evaluator.evaluate("test", facts)


def test_five_equal_scores_give_rank_three():
    ranks = filtered_rank(np.ones((1, 5), np.float32), np.array([2]), NOTHING)
    assert ranks.tolist() == [3]
    assert Metrics.of(ranks) == Metrics(1, 1 / 3, hits_at_1=0, hits_at_3=1, hits_at_10=1)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("answer", "ab")
def test_a_score_that_is_not_finite_is_an_error(bad, answer):
    with pytest.raises(ModelError, match="NaN or infinite"):
        evaluated("abc", "r", [bad, 1, 2], facts_of("a r b"), [("c", "r", answer)])


def test_a_fact_with_an_unknown_name_is_a_miss():
    test = facts_of("a r c / a r z / a s b")
    _, result = evaluated("abc", "r", [1, 2, 3], facts_of("a r b"), test)
    assert (result.facts, result.facts_with_unknown_names) == (3, 2)
    assert result.by_side["tail"].mrr == pytest.approx(1 / 3)
    assert result.by_relation["(not in training)"] == Metrics(2, 0, 0, 0, 0)


def test_categories_follow_the_mean_number_of_heads_and_tails():
    train = facts_of(
        "a one b / c one d / a down b / a down c / b up a / c up a"
        "/ a many b / a many c / d many b / d many c"
    )
    relations = ["one", "down", "up", "many"]
    evaluator, result = evaluated("abcd", relations, [1, 2, 3, 4], train, train[1:5])
    assert evaluator.ranker.knowledge.base.graph.categories() == ["1-1", "1-n", "n-1", "m-n"]
    assert {kind: m.queries for kind, m in result.by_category.items()} == {
        "1-1": 2,
        "1-n": 4,
        "n-1": 2,
    }


facts = st.tuples(st.sampled_from("abcde"), st.sampled_from("rs"), st.sampled_from("abcde"))


@given(st.lists(facts, min_size=2, max_size=25, unique=True), st.integers(0, 999))
def test_ranks_equal_the_mean_position_in_a_plain_sort(all_facts, seed):
    train, test, retracted = all_facts[::3], all_facts[1::3], all_facts[2::3]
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
            or ((given, relation, name) if wants_tail else (name, relation, given))
            not in (all_facts if as_served else train + test)
        }
        if as_served and not loops:
            rivals.pop(given, None)
        if answer not in rivals:
            return np.inf
        ranked = sorted(rivals.values(), reverse=True)
        return mean(at for at, score in enumerate(ranked, 1) if score == rivals[answer])

    evaluator, result = evaluated("abcde", "rs", scores, train, test, retracted)
    alone, served = (
        np.array([position(fact, side, as_served) for side in (1, 0) for fact in test])
        for as_served in (False, True)
    )
    assert (result.overall, result.as_served) == (Metrics.of(alone), Metrics.of(served))
    ids = evaluator.ranker.knowledge.vocabulary.encode(test)
    assert evaluator.model_ranks(ids).tolist() == served.tolist()
