"""The most suspect facts of an audit's file, as far as a served graph still has them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import Knowledge
from linkwell_serving.review.rated import MAX_LISTED, RatedFact

_COLUMNS = *Fact._fields, "probability", "wrong_end", "expected", "reason"


class Suspect(NamedTuple):
    fact: Fact
    probability: float
    reason: str
    expected: Fact | None


def read_suspects(path: Path) -> list[Suspect]:
    from linkwell_core.io.opening.files import File  # a server otherwise needs no Arrow
    from linkwell_core.io.opening.tables import open_table

    table = open_table(File(path, path, None), len(_COLUMNS))
    rows, suspects = chain.from_iterable(table), []
    titles = table.titles or next((row.cells for row in rows), [])
    if missing := [name for name in _COLUMNS if name not in titles]:
        raise InputError(
            f"{path} has no column {missing[0]}; give a file that linkwell audit wrote"
        )
    for line, cells, problem in islice(rows, MAX_LISTED):
        named = dict(zip(titles, cells, strict=False))
        *names, chance, end, expected, reason = (named.get(name, "") for name in _COLUMNS)
        try:
            if problem or not 0 <= float(chance or 0) <= 1:
                raise ValueError
        except ValueError:
            raise InputError(f"{path} line {line} {problem or 'has no probability'}") from None
        if chance:  # or else time ran out before it was judged
            fact = Fact(*names)
            other = fact._replace(**{end: expected}) if expected and end in Fact._fields else None
            suspects.append(Suspect(fact, float(chance), reason, other))
    return suspects


def still_known(suspects: list[Suspect], knowledge: Knowledge) -> Iterator[RatedFact]:
    ids_of = knowledge.vocabulary.fact
    for fact, probability, reason, expected in suspects:
        with suppress(InputError):  # a name that this bundle no longer has
            ids, other = ids_of(*fact, suggest=False), expected and ids_of(*expected, suggest=False)
            if knowledge.contains(np.array([ids]))[0]:
                yield RatedFact(ids, probability, None, reason, other)
