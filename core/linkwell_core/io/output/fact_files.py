"""Writes whole facts with what was found of each, in rows that can be read as facts again."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

import pyarrow as pa

from linkwell_core.arrays import Ids
from linkwell_core.graph.facts import Fact, Facts
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.output.cells import Cells
from linkwell_core.io.output.destination import Destination
from linkwell_core.io.output.writing import WriteTable

_ROWS_AT_ONCE = 2**16


class FactFormat(Cells):
    """The columns are the fact's names, its figures, its labels if any exist, and then the rest."""

    def __init__(self, vocabulary: Vocabulary, suffix: str) -> None:
        super().__init__(suffix)
        self.entities = vocabulary.entities
        self._kinds = vocabulary.entities, vocabulary.relations, vocabulary.entities

    def writer(self, out: Destination, schema: pa.Schema) -> AbstractContextManager[WriteTable]:
        out.check_fit(chain(*(kind.names for kind in self._kinds[:2])))
        return out.writer(schema)

    def table(self, facts: Ids, figures: Mapping[str, Any], rest: Mapping[str, Any]) -> pa.Table:
        """Of `facts` [N, 3], in which UNKNOWN stays empty. So does NaN among the `figures`."""
        roles = [*zip(Fact._fields, self._kinds, facts.T, strict=True)]
        columns = {role: self.names(kind, ids) for role, kind, ids in roles}
        columns |= {name: pa.array(own, from_pandas=True) for name, own in figures.items()}
        columns |= {
            f"{role}_label": self.labels(kind, ids) for role, kind, ids in roles if kind.labels
        }
        return pa.table(columns | dict(rest))


def write_facts(splits: Mapping[str, Sequence[Fact]], out: Destination) -> None:
    """By name. If there are several splits, a column says which each is in."""
    every = {split: Facts.of(facts) for split, facts in splits.items()}
    out.check_fit(chain.from_iterable(facts.names for facts in every.values()))
    titles = [*Fact._fields, *["split"] * (len(splits) > 1)]
    schema = pa.schema(dict.fromkeys(titles, pa.string()))
    with out.writer(schema) as write:
        for split, facts in every.items():
            names = pa.array(facts.names, pa.large_string())
            for start in range(0, len(facts), _ROWS_AT_ONCE):
                columns = [*map(names.take, facts.codes[start : start + _ROWS_AT_ONCE].T)]
                write(
                    pa.table(
                        [*columns, pa.repeat(split, len(columns[0]))][: len(titles)], schema=schema
                    )
                )
