import numpy as np
import pytest

from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.rules.rules import Rules
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.reranking.examples import layout_for
from linkwell_training.reranking.hiding import hidden_examples, hidden_folds


def random_graph(valid):
    """Validation asks about only the first of four relations."""
    names = Names("entity", [f"e{n}" for n in range(400)]), Names("relation", "rstu")
    rng = np.random.default_rng(0)
    train = np.unique(rng.integers((400, 4, 400), size=(4000, 3)), axis=0)
    asked = rng.integers((400, 1, 400), size=(valid, 3))
    return Dataset(Vocabulary(*names), train, asked, asked[:0], ())


def test_folds_are_apart_and_lean_toward_what_validation_asks():
    dataset = random_graph(100)
    folds = np.array(hidden_folds(dataset, 0, is_single=False))
    assert len(folds) == 3 and folds.sum(axis=0).max() == 1
    shares = np.bincount(dataset.train[folds[0], 1]) / np.bincount(dataset.train[:, 1])
    assert shares[0] == pytest.approx(0.25, abs=0.04) and 0 < shares[1:].max() < 0.07
    assert hidden_folds(random_graph(20_000), 0, is_single=False) == []


def test_neither_the_model_nor_the_links_know_a_hidden_fact():
    dataset = random_graph(100)
    ranker = Ranker(None, dataset.knowledge, Rules.joined([]))
    folds = hidden_folds(dataset, 0, is_single=True)
    examples = hidden_examples(ranker, dataset, folds, Clock(), lambda _: None)
    assert len(examples) == pytest.approx(2 * folds[0].sum(), abs=6)
    assert np.median(examples.ranks) > 150  # nothing can be learnt of random facts
    rows = np.flatnonzero(examples.targets < examples.candidate_count)
    linked = examples.inputs.features[
        rows, examples.targets[rows], layout_for(ranker).features.index("is_linked")
    ]
    assert linked.mean() < 0.15
