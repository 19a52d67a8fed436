"""Reasons to doubt a run's figures, or its data."""

import numpy as np

from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.mirrors import mirror_pairs
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.io.summary import lookalikes
from linkwell_training.data.dataset import Dataset, chance_difference


def doubts(dataset: Dataset, evaluation: Evaluation | None) -> list[str]:
    """`evaluation` is of the split that the run's figures come from."""
    vocabulary = dataset.vocabulary
    found = [lookalikes(vocabulary.entities), lookalikes(vocabulary.relations)]
    if evaluation:
        found = [_no_better(evaluation), _mirrored(dataset, evaluation.split), *found]
    return [doubt for doubt in found if doubt]


def _no_better(evaluation: Evaluation) -> str | None:
    served, baseline = evaluation.as_served.mrr, evaluation.details.baseline.mrr
    if served > baseline + chance_difference(evaluation.facts):
        return None
    return (
        f"The model is no better than giving the most frequent answers, beyond chance: its MRR is "
        f"{served:.3f} against {baseline:.3f}. It may need more time, or more facts per entity."
    )


def _mirrored(dataset: Dataset, split: str) -> str | None:
    held, learnt = fully_known(dataset.measured(split)), len(dataset.train)
    own, other = mirror_pairs(np.concatenate([dataset.train, held]))
    if not (count := len(np.unique(own[(own >= learnt) & (other < learnt)]))):
        return None
    return (
        f"{count:,} of the {len(held):,} {split} facts ({count / len(held):.0%}) mirror a training "
        "fact, as (b, child, a) does (a, parent, b). They are easy, so the figures may be higher "
        "than on new facts. Given one file, linkwell's own split keeps mirrors together."
    )
