"""Names, labels and evidence as the columns of a file."""

import json
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from linkwell_core.arrays import Ids
from linkwell_core.graph.vocabulary import UNKNOWN, Names
from linkwell_core.io.output.writing import JSON, escape_tsv_breaks
from linkwell_core.rules.evidence import Evidence, in_words

_by_id: WeakKeyDictionary[Names, dict[str, Any]] = WeakKeyDictionary()


class Cells:
    """UNKNOWN and None stay empty."""

    def __init__(self, suffix: str) -> None:
        self.suffix = suffix

    def names(self, kind: Names, ids: Ids) -> Any:
        return _taken(kind, "names", kind.names, ids)

    def labels(self, kind: Names, ids: Ids) -> Any:
        return _taken(kind, self.suffix, self._fitting(map(kind.label, range(len(kind)))), ids)

    def texts(self, texts: Iterable[str | None]) -> Any:
        return pa.array(self._fitting(texts), pa.string())

    def evidence(self, found: Sequence[Sequence[Evidence] | None]) -> Any:
        """In words, or in JSON lines as a list."""
        if self.suffix != ".jsonl":
            return self.texts(None if own is None else in_words(own) for own in found)
        lists = (None if own is None else json_evidence(own) for own in found)
        return pa.array([json.dumps(own, ensure_ascii=False) for own in lists], JSON)

    def _fitting(self, texts: Iterable[str | None]) -> Iterable[str | None]:
        return (
            (text and escape_tsv_breaks(text) for text in texts) if self.suffix == ".tsv" else texts
        )


def json_evidence(evidence: Sequence[Evidence]) -> list[dict[str, Any]]:
    return [
        {name: v for name, v in own._asdict().items() if v != ()} | {"confidence": own.confidence}
        for own in evidence
    ]


def _taken(kind: Names, column: str, texts: Iterable[str | None], ids: Ids) -> Any:
    """All the `texts` are converted once, and every later chunk picks from those."""
    columns = _by_id.setdefault(kind, {})
    if column not in columns:
        columns[column] = pa.array(texts, pa.large_string())
    return columns[column].take(pa.array(ids, mask=ids == UNKNOWN)).cast(pa.string())
