"""Facts in the files that a graph's own store loads, under the ids that it gave them."""

import hashlib
import logging
from abc import ABC, abstractmethod
from typing import BinaryIO
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.csv

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.graph.vocabulary import Vocabulary

_BLANK = "_:"
_ROWS_AT_ONCE = 2**14

log = logging.getLogger(__name__)


class LoadFormat(ABC):
    suffix: str

    def __init__(self, vocabulary: Vocabulary, known: Ids, base: str | None) -> None:
        """Refuses unless it could write facts like the `known` ones [N, 3]."""
        self._vocabulary = vocabulary

    def can_hold(self, facts: Ids) -> Mask:
        return np.ones(len(facts), np.bool_)

    def write(self, file: BinaryIO, facts: Ids, probabilities: Floats) -> None:
        for start in range(0, max(1, len(facts)), _ROWS_AT_ONCE):
            own = slice(start, start + _ROWS_AT_ONCE)
            self._write(file, self._vocabulary.decode(facts[own]), probabilities[own], start == 0)

    @abstractmethod
    def _write(
        self, file: BinaryIO, facts: list[Fact], chances: Floats, is_first: bool
    ) -> None: ...


class NTriples(LoadFormat):
    suffix = ".nt"

    def __init__(self, vocabulary: Vocabulary, known: Ids, base: str | None) -> None:
        super().__init__(vocabulary, known, base)
        self._base, names = base, vocabulary.entities.names
        if base is not None and not _is_iri(base):
            raise InputError(
                f"--base {quoted(base)} is no IRI; give one such as https://example.org/"
            )
        self._is_blank = np.array([name.startswith(_BLANK) for name in names])
        for name in () if base else (*vocabulary.relations.names, *names):
            if not (name.startswith(_BLANK) or _is_iri(name)):
                raise InputError(
                    f"N-Triples names everything by an IRI, and {quoted(name)} is none; give one "
                    "to put before such names, as in --base https://example.org/"
                )

    def can_hold(self, facts: Ids) -> Mask:
        """Another file cannot name a graph's blank node."""
        has_blank: Mask = self._is_blank[facts[:, 0]] | self._is_blank[facts[:, 2]]
        if has_blank.any():
            log.info("Left out %s about a blank node.", counted(int(has_blank.sum()), "suggestion"))
        return ~has_blank

    def _write(self, file: BinaryIO, facts: list[Fact], chances: Floats, is_first: bool) -> None:
        for fact in facts:
            iris = (name if _is_iri(name) else f"{self._base}{quote(name)}" for name in fact)
            file.write("<{}> <{}> <{}> .\n".format(*iris).encode())


class Neo4j(LoadFormat):
    """Its header names one id space for each end, so one file holds one pair of them."""

    suffix = ".csv"

    def __init__(self, vocabulary: Vocabulary, known: Ids, base: str | None) -> None:
        super().__init__(vocabulary, known, base)
        prefixes = (vocabulary.id_space_of(name) for name in vocabulary.entities.names)
        spaces, self._spaces = np.unique_inverse([*prefixes])
        self._pair, *others = np.unique(self._spaces[known[:, ::2]], axis=0)
        self._start, self._end = spaces[self._pair].tolist()
        if others:
            pairs = (
                " to ".join(map(quoted, spaces[own].tolist())) for own in (self._pair, others[0])
            )
            raise InputError(
                "a Neo4j file joins one pair of id spaces, and these facts go from {} and from {}; "
                "write a file for each --relation".format(*pairs)
            )

    def can_hold(self, facts: Ids) -> Mask:
        fits: Mask = (self._spaces[facts[:, ::2]] == self._pair).all(axis=1)
        return fits

    def _write(self, file: BinaryIO, facts: list[Fact], chances: Floats, is_first: bool) -> None:
        columns = {}
        for title, space, at in ((":START_ID", self._start, 0), (":END_ID", self._end, 2)):
            ids = [fact[at].removeprefix(space and f"{space}:") for fact in facts]
            columns[f"{title}({space})" if space else title] = ids
        columns[":TYPE"] = [fact.relation for fact in facts]
        _write_csv(file, columns, "probability:float", chances, is_first)


class Neptune(LoadFormat):
    suffix = ".csv"

    def _write(self, file: BinaryIO, facts: list[Fact], chances: Floats, is_first: bool) -> None:
        """An edge's id follows from its fact, so loading a file twice adds nothing."""
        digests = (hashlib.sha256("\0".join(fact).encode()).hexdigest()[:24] for fact in facts)
        columns = {"~id": [f"linkwell-{digest}" for digest in digests]}
        for title, at in (("~from", 0), ("~to", 2), ("~label", 1)):
            columns[title] = [fact[at] for fact in facts]
        _write_csv(file, columns, "probability:Float", chances, is_first)


LOAD_FORMATS: dict[str, type[LoadFormat]] = {
    "ntriples": NTriples,
    "neo4j": Neo4j,
    "neptune": Neptune,
}


def _is_iri(name: str) -> bool:
    from pyoxigraph import NamedNode

    try:
        return bool(NamedNode(name))
    except ValueError:
        return False


def _write_csv(
    file: BinaryIO, texts: dict[str, list[str]], title: str, chances: Floats, is_first: bool
) -> None:
    """An id stays as it is, even if a spreadsheet would take it for a formula."""
    table = pa.table(
        {name: pa.array(own, pa.string()) for name, own in texts.items()} | {title: chances}
    )
    if is_first:
        file.write(f"{','.join(table.column_names)}\n".encode())
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
