"""Decides what each attribute is good for: comparing as a column, reading as text, or nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkwell_core.graph.attributes import is_foreign
from linkwell_core.io.rdf import RDF_TYPE
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import (
    CATEGORY,
    DATE,
    NUMBER,
    PLACE,
    TYPE,
    Column,
    Values,
    as_number,
    short_name,
)
from linkwell_core.side.rows import Rows
from linkwell_core.side.storage import Schema
from linkwell_core.side.words import DESCRIPTION, LABEL, SYNONYMS, Passage, readable_words
from linkwell_training.data.dataset import Dataset

_MOST = {PLACE: 2, CATEGORY: 4, NUMBER: 4, DATE: 2}  # columns; each slows every answer
_MIN_ENTITIES, _LEAST_SHARE = 10, 0.02  # that have a column; the share is of the facts' ends
_MAX_CATEGORIES, _MAX_CATEGORY_LENGTH = 50_000, 80
_QUANTILES = 33
_SAMPLED = 2000  # texts, that show whether they are words
_MIN_WORDS, _WORDS_PER_TEXT = 20, 0.1  # distinct ones, so that "person12" is no text
_LATITUDE = re.compile(r"(?i)(.*?)lat(?:itude)?(_?deg\w*)?")
_LONGITUDE = "(?i){}(?:lon|lng|long|longitude){}"
_IDENTIFIER = re.compile(r"(?i:(.*[^a-z])?(id|idx|index))|.*[a-z]I[dD]")


class Attribute(NamedTuple):
    type: str  # as the reader gave most of its values
    values: dict[int, list[str]]  # by entity


class Description:
    """What a data set says of its entities, beside the facts."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._entities = dataset, dataset.vocabulary.entities

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """With the entities' types. Of a text in several languages, English is taken."""
        values: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for batch in self._dataset.attributes.to_batches(2**16):
            for entity, name, kind, value, language in zip(
                *batch.to_pydict().values(), strict=True
            ):
                own = values[name][self._entities.ids[entity]]
                own.append(f"\0{value}" if is_foreign(language) else value)
                kinds[name][kind] += 1
        found = {
            name: Attribute(
                kinds[name].most_common(1)[0][0],
                {at: [v for v in own if v[:1] != "\0"] or [own[0][1:]] for at, own in by.items()},
            )
            for name, by in values.items()
        }
        types, typed = self._dataset.vocabulary.types, defaultdict(list)
        for entity, kind in zip(*(own.tolist() for own in types.pairs), strict=True):
            typed[entity].append(types.names.names[kind])
        return found | ({TYPE: Attribute("text", typed)} if self._has_types else {})

    @cached_property
    def schema(self) -> Schema:
        """The columns are those that most facts have a value of."""
        degrees = self._dataset.graph("train").degrees(len(self._entities))
        shares = {
            name: degrees[[*own.values]].sum() / degrees.sum()
            for name, own in self.attributes.items()
        }
        columns, counts = [], Counter[str]()
        for column in sorted(self._columns(), key=lambda own: -shares[own.attributes[0]]):
            if (
                counts[column.kind] < _MOST[column.kind]
                and shares[column.attributes[0]] >= _LEAST_SHARE
            ):
                columns.append(column)
                counts[column.kind] += 1
        compared = {name for column in columns for name in column.attributes}
        lengths = {
            name: np.mean([len(own[0]) for own in values.values()])
            for name, (kind, values) in self.attributes.items()
            if kind == "text" and name != TYPE
            if _is_prose([own[0] for own in values.values()], name in compared)
        }
        return Schema(
            tuple(columns),
            (*dict.fromkeys([*sorted(lengths, key=lengths.__getitem__), DESCRIPTION]),),
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Of all that a new entity may be given a value of. A relation keeps its own name."""
        own = sorted(self._dataset.attributes["name"].unique().to_pylist())
        names = dict.fromkeys([*own, *[TYPE] * self._has_types, LABEL, SYNONYMS, DESCRIPTION])
        return tuple(name for name in names if name not in self._dataset.vocabulary.relations.ids)

    @property
    def _has_types(self) -> bool:
        """In RDF they are facts, and as an attribute would give away those that are held out."""
        vocabulary = self._dataset.vocabulary
        return bool(vocabulary.types.members) and RDF_TYPE not in vocabulary.relations.ids

    def compared(self, columns: Sequence[Column]) -> Attributes | None:
        if not columns:
            return None
        parts = []
        for column in columns:
            parts.append(np.full((len(self._entities) + 1, column.width), np.nan, np.float32))
            first = self.attributes.get(column.attributes[0])
            for entity in first.values if first else ():
                parts[-1][entity] = column.parsed(
                    column.text_in(self._of(entity, column.attributes))
                )
        return Attributes(tuple(columns), Rows.of(np.hstack(parts)))

    def passages(
        self, texts: Sequence[str], entities: Sequence[int] | None = None
    ) -> list[Passage]:
        names, labels = self._entities.names, self._entities.labels
        return [
            Passage.of(names[at], labels.get(names[at], ()), self._of(at, texts), texts)
            for at in (range(len(names)) if entities is None else entities)
        ]

    def _of(self, entity: int, names: Sequence[str]) -> Values:
        present = (name for name in names if name in self.attributes)
        return {name: self.attributes[name].values.get(entity, ()) for name in present}

    def _columns(self) -> Iterator[Column]:
        usable = {n: own for n, own in self.attributes.items() if len(own.values) >= _MIN_ENTITIES}
        for pair in _coordinate_pairs([n for n, own in usable.items() if own.type == NUMBER]):
            if np.abs(_numbers(usable[pair[0]], NUMBER)).max() <= 90:
                yield Column(PLACE, pair)
                usable = {name: own for name, own in usable.items() if name not in pair}
        for name, attribute in usable.items():
            if attribute.type == "coordinates":
                yield Column(PLACE, (name,))
            elif attribute.type in (NUMBER, DATE) and not _IDENTIFIER.fullmatch(short_name(name)):
                kind = NUMBER if attribute.type == NUMBER else DATE
                if len(np.unique(numbers := _numbers(attribute, kind))) > 1:
                    quantiles = np.quantile(numbers, np.linspace(0, 1, _QUANTILES))
                    yield Column(kind, (name,), quantiles=tuple(quantiles.tolist()))
            elif categories := _categories(name, attribute):
                yield Column(CATEGORY, (name,), categories=categories)


def has_words(texts: Sequence[str]) -> bool:
    """Whether they are language, and not ids."""
    sample = texts[:: 1 + len(texts) // _SAMPLED]
    words = [
        [own for own in readable_words(text) if own[2:] or not own.isascii()] for text in sample
    ]
    least = max(_MIN_WORDS, _WORDS_PER_TEXT * sum(map(bool, words)))
    return len({word.casefold() for own in words for word in own}) >= least


def _is_prose(values: list[str], is_category: bool) -> bool:
    """Codes such as KATL say nothing to a sentence encoder."""
    return has_words([own for own in values if not own.isupper() and "://" not in own]) and (
        not is_category or len({*values}) > _MIN_WORDS
    )


def _coordinate_pairs(names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if found := _LATITUDE.fullmatch(name):
            pattern = _LONGITUDE.format(*(re.escape(part or "") for part in found.groups()))
            yield from [(name, other) for other in names if re.fullmatch(pattern, other)][:1]


def _numbers(attribute: Attribute, kind: str) -> list[float]:
    numbers = []
    for values in attribute.values.values():
        with suppress(ValueError):
            numbers.append(as_number(min(values), kind))
    return [own for own in numbers if np.isfinite(own)] or [0.0]


def _categories(name: str, attribute: Attribute) -> tuple[str, ...]:
    """None, unless most entities share their value with another, and not all with one."""
    column = Column(CATEGORY, (name,))
    counts = Counter(str(column.text_in({name: own})) for own in attribute.values.values())
    shared = {text: count for text, count in counts.most_common(_MAX_CATEGORIES) if count > 1}
    is_short = name == TYPE or np.mean([*map(len, counts)]) <= _MAX_CATEGORY_LENGTH
    is_usual = 2 * sum(shared.values()) >= len(attribute.values)
    return tuple(shared) if is_short and is_usual and len(counts) > 1 else ()
