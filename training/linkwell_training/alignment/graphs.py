"""The two graphs as ids, and the parts of the seed pairs."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.sorting import distinct_rows
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.sources import read_source

# Of the seed pairs, these shares are hidden at first: one to fit on, and one to choose by.
_FITTING_SHARE = 0.15
_CHECKING_SHARE = 0.1
_MAX_HIDDEN = 3000
MIN_SEEDS_TO_HIDE = 40
NO_PAIRS = np.empty((0, 2), np.int64)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    """One graph. Its ids are shuffled, so that no tie is broken by the order of the names."""

    source: str
    names: Names
    facts: Ids
    relation_count: int

    @classmethod
    def read(cls, path: Input, options: ReadOptions, rng: np.random.Generator) -> Self:
        """A file, or all the splits of a folder."""
        source = read_source(path, options)
        source.report.log()
        facts = [fact for split in source.splits.values() for fact in split]
        ordered = Vocabulary.of(facts)
        shuffled = [ordered.entities.names[at] for at in rng.permutation(len(ordered.entities))]
        vocabulary = Vocabulary(Names("entity", shuffled), ordered.relations)
        ids = distinct_rows(vocabulary.encode(facts))
        return cls(str(path), vocabulary.entities, ids, len(ordered.relations))

    def __len__(self) -> int:
        return len(self.names)


Sides = tuple[Side, Side]


@dataclass(frozen=True)
class Seeds:
    """Pairs [N, 2] of a left and a right entity."""

    shown: Ids
    fitting: Ids
    checking: Ids

    @classmethod
    def split(cls, pairs: Ids, rng: np.random.Generator) -> Self:
        pairs = rng.permutation(pairs)
        shares = (_FITTING_SHARE, _CHECKING_SHARE) if len(pairs) >= MIN_SEEDS_TO_HIDE else (0, 0)
        sizes = [min(_MAX_HIDDEN, round(share * len(pairs))) for share in shares]
        fitting, checking, shown = np.split(pairs, np.cumsum(sizes))
        return cls(shown, fitting, checking)

    @property
    def all(self) -> Ids:
        return np.concatenate([self.shown, self.fitting, self.checking])


def unpaired(sides: Sides, seeds: Ids) -> tuple[Ids, Ids]:
    """The entities of each side that are in none of `seeds`, in order."""
    left, right = (
        np.setdiff1d(np.arange(len(s)), ids) for s, ids in zip(sides, seeds.T, strict=True)
    )
    return left, right
