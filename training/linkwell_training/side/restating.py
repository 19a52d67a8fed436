"""Finds an attribute that only says again what a relation does, such as a country's code."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import quoted
from linkwell_core.side.columns import TYPE, short_name
from linkwell_training.data.dataset import Dataset
from linkwell_training.side.describing import Attribute, Description

_MIN_FACTS, _SAMPLED = 10, 5000  # of a relation
_NEARLY_ALL, _MOST = 0.95, 0.4
_USUALLY = 0.7  # a value's entities have the fact, of which some are held out
_MAX_CHECKED, _MAX_WARNINGS = 20, 5  # the largest relations, and the fullest attributes


def restatements(dataset: Dataset, description: Description) -> list[str]:
    """Warnings, for the relations that are measured."""
    relations, found = dataset.vocabulary.relations, []
    measured = Counter(dataset.measured("valid")[:, 1].tolist())
    fullest = sorted(description.attributes.items(), key=lambda own: -len(own[1].values))
    for relation, _ in measured.most_common(_MAX_CHECKED):
        facts = dataset.train[dataset.train[:, 1] == relation]
        facts = facts[np.isin(facts[:, 0], facts[:_SAMPLED, 0])][: 2 * _SAMPLED]
        for name in _restating(facts[:, ::2], dict(fullest[:_MAX_CHECKED])):
            found.append(
                f"The attribute {quoted(short_name(name))} restates "
                f"{quoted(relations.shown(relation))}: its value gives the other end away. The "
                "figures for that relation flatter it, unless the facts that you lack have the "
                "attribute too; if they do not, leave it out."
            )
    return found[:_MAX_WARNINGS]


def _restating(pairs: Ids, attributes: dict[str, Attribute]) -> Iterator[str]:
    for name, attribute in attributes.items():
        if name != TYPE and any(_pairs_off(own, attribute) for own in (pairs, pairs[:, ::-1])):
            yield name


def _pairs_off(pairs: Ids, attribute: Attribute) -> bool:
    """Whether values and answers go one to one, for at least `_MOST` of the `pairs`.

    A relation may do two jobs, as when both a country and a continent contain an airport.
    """
    values = attribute.values
    met = Counter((min(values[own]), answer) for own, answer in pairs.tolist() if own in values)
    by_value, by_answer = Counter[str](), Counter[int]()
    for own in {own for own in pairs[:, 0].tolist() if own in values}:
        by_value[min(values[own])] += 1
    for (_, answer), count in met.items():
        by_answer[answer] += count
    matched = [
        count
        for (value, answer), count in met.items()
        if count > 1 and count >= max(_USUALLY * by_value[value], _NEARLY_ALL * by_answer[answer])
    ]
    return len(matched) > 1 and sum(matched) >= max(_MIN_FACTS, _MOST * len(pairs))
