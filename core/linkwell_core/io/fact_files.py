"""Writes whole facts with what was found of each, in rows that can be read as facts again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from linkwell_core.arrays import Ids
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.cells import Cells
from linkwell_core.io.writing import WriteTable, choose_format, table_writer
from linkwell_core.system.files import new_file


class FactFormat(Cells):
    """The columns are the fact's names, its figures, its labels if any exist, and then the rest."""

    def __init__(self, vocabulary: Vocabulary, suffix: str) -> None:
        super().__init__(suffix)
        self.entities = vocabulary.entities
        self._kinds = vocabulary.entities, vocabulary.relations, vocabulary.entities

    @contextmanager
    def writer(self, out: Path, force: bool, schema: pa.Schema) -> Iterator[WriteTable]:
        choose_format(out, chain(*(kind.names for kind in self._kinds[:2])))
        with (
            new_file(out, force) as scratch,
            scratch.open("wb") as file,
            table_writer(file, self.suffix, schema) as write,
        ):
            yield write

    def table(self, facts: Ids, figures: Mapping[str, Any], rest: Mapping[str, Any]) -> pa.Table:
        """Of `facts` [N, 3], in which UNKNOWN stays empty. So does NaN among the `figures`."""
        roles = [*zip(Fact._fields, self._kinds, facts.T, strict=True)]
        columns = {role: self.names(kind, ids) for role, kind, ids in roles}
        columns |= {name: pa.array(own, from_pandas=True) for name, own in figures.items()}
        columns |= {
            f"{role}_label": self.labels(kind, ids) for role, kind, ids in roles if kind.labels
        }
        return pa.table(columns | dict(rest))
