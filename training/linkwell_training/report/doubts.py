"""Reasons to doubt a run's figures, or its data."""

from collections import defaultdict

import numpy as np

from linkwell_core.errors import quoted
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.mirrors import mirror_pairs
from linkwell_core.graph.vocabulary import Names, fully_known
from linkwell_training.data.dataset import Dataset, chance_difference

_SHOWN = 3


def doubts(dataset: Dataset, evaluation: Evaluation | None) -> list[str]:
    """`evaluation` is of the split that the run's figures come from."""
    vocabulary = dataset.vocabulary
    found = [_case_twins(vocabulary.entities), _case_twins(vocabulary.relations)]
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


def _case_twins(names: Names) -> str | None:
    by_letters = defaultdict(list)
    for name in names.names:
        by_letters[name.casefold()].append(name)
    if not (twins := [group for group in by_letters.values() if len(group) > 1]):
        return None
    examples = "; ".join(" and ".join(map(quoted, group[:2])) for group in twins[:_SHOWN])
    return (
        f"{sum(map(len, twins)):,} {names.kind} names differ from another only in case, and are "
        f"kept apart: {examples}."
    )
