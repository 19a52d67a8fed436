"""What was read, in the same words for `inspect` and for the start of a training."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.arrays import Ids
from linkwell_core.errors import quoted
from linkwell_core.graph import attributes
from linkwell_core.graph.facts import Fact, Facts, counted
from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_core.io.columns.content import DATE, MEASUREMENT
from linkwell_core.io.labels import only_described, read_labels
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.opening.rows import mask
from linkwell_core.io.options import DataOptions
from linkwell_core.io.sources import Source, read_source
from linkwell_core.system.printing import Printable

_FIRST_FACTS, _LISTED, _EXAMPLES = 3, 10, 3
_INVISIBLE = r"[\x{ad}\x{200b}-\x{200f}\x{2060}\x{feff}]"
_MOSTLY, _MIN_VALUES = 0.8, 10


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """Counts are of the training facts, the largest first, and by label."""

    columns: list[str]  # what each file's were taken for
    first_facts: list[Fact]
    facts: dict[str, int]  # by split
    entities: int
    labelled: int
    relations: dict[str, int]
    types: dict[str, int]
    attributes: dict[str, int]  # the values of each, with its type
    notes: list[str]  # what was set aside
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        yield from self.main_lines()
        for title, own in (("Set aside, or not used:", self.notes), ("Warnings:", self.warnings)):
            yield title if own else f"{title} none."
            yield from (f"  {line}" for line in own)

    def main_lines(self) -> Iterator[str]:
        """Without the notes and warnings."""
        yield from self.columns[:_LISTED]
        if self.columns[_LISTED:]:
            yield f"... and {len(self.columns) - _LISTED:,} more"
        yield "First facts: " + ", ".join(f"({', '.join(fact)})" for fact in self.first_facts)
        splits = ", ".join(f"{count:,} in {split}" for split, count in self.facts.items())
        yield (
            f"{counted(sum(self.facts.values()), 'fact')}{f' ({splits})' * (len(self.facts) > 1)} "
            f"about {counted(self.entities, 'entity')}, {self.labelled:,} of them with a label."
        )
        for kind, counts in (
            ("relation", self.relations),
            ("type", self.types),
            ("attribute", self.attributes),
        ):
            if counts:
                largest = f", of which the largest {_LISTED}" * (len(counts) > _LISTED)
                yield f"{counted(len(counts), kind)}{largest}:"
                yield from (f"{count:>12,}  {name}" for name, count in [*counts.items()][:_LISTED])


@dataclass(frozen=True)
class Reading:
    """A graph as `train` takes it."""

    source: Source
    vocabulary: Vocabulary  # of the training facts
    train: Ids  # those, by its ids
    attributes: Any
    summary: Summary


def read_graph(data: Input, options: DataOptions) -> Reading:
    source = read_source(data, options)
    facts, report, layers = Facts.of(source.splits["train"]), source.report, [source.descriptions]
    vocabulary = Vocabulary.of(facts).described(source.descriptions)
    if options.labels is not None:
        layers.append(read_labels(options.labels, vocabulary, options.encoding, report))
        vocabulary = vocabulary.described(layers[1])
    if described := only_described(vocabulary, layers):
        names = Names("entity", sorted([*vocabulary.entities.names, *described]))
        vocabulary = reduce(Vocabulary.described, layers, Vocabulary(names, vocabulary.relations))
        report.notes.append(
            f"{counted(len(described), 'entity')}, such as {quoted(min(described))}, "
            "will be known by a description alone, with no fact"
        )
    entities, relations, types = vocabulary.entities, vocabulary.relations, vocabulary.types
    train, values = (
        vocabulary.encode(facts),
        attributes.merged((own.attributes for own in layers), entities.names),
    )
    report.warnings.extend(
        filter(None, (lookalikes(entities), lookalikes(relations), _values(vocabulary, train)))
    )
    counts = values.group_by(["name", "type"]).aggregate([([], "count_all")]).to_pylist()
    summary = Summary(
        columns=[*report.readings],
        first_facts=[
            Fact(entities.shown(h), relations.shown(r), entities.shown(t))
            for h, r, t in train[:_FIRST_FACTS].tolist()
        ],
        facts={split: len(own) for split, own in source.splits.items()},
        entities=len(entities),
        labelled=len(entities.labels),
        relations=_counts(relations, np.bincount(train[:, 1]).tolist()),
        types=_counts(types.names, [*map(len, types.members)]),
        attributes=dict(
            Counter(
                {
                    f"{own['name']} ({own['type']})": own["count_all"]
                    for own in sorted(counts, key=str)
                }
            ).most_common()
        ),
        notes=[*dict.fromkeys(report.notes)],
        warnings=[*dict.fromkeys(report.warnings)],
    )
    return Reading(source, vocabulary, train, values, summary)


def lookalikes(names: Names) -> str | None:
    """A warning of names that differ only in case, spaces or how their letters are encoded."""
    texts = pa.array(names.names, pa.large_string())
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _INVISIBLE, "")
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring(texts, "  ", " ")))
    codes = plain.dictionary_encode().indices.to_numpy()
    if not len(twins := np.flatnonzero(np.bincount(codes)[codes] > 1)):
        return None
    # Those that differ in case are the least surprising, so they come last.
    groups: dict[int, list[str]] = {}
    for at in twins.tolist():
        groups.setdefault(codes[at], []).append(names.names[at])
    pairs = sorted(
        (own[:2] for own in groups.values()), key=lambda pair: pair[0].lower() == pair[1].lower()
    )
    shown = "; ".join(
        " and ".join(map(quoted if a.lower() == b.lower() else ascii, (a[:80], b[:80])))
        for a, b in pairs[:_EXAMPLES]
    )
    how = "in case" if pairs[0][0].lower() == pairs[0][1].lower() else "in case, spaces or encoding"
    count = f"{len(twins):,} {names.kind} names"
    return f"{count} differ from another only {how}, and are kept apart: {shown}."


def _values(vocabulary: Vocabulary, facts: Ids) -> str | None:
    names = pa.array(vocabulary.entities.names, pa.large_string())
    is_value = mask(pc.match_substring_regex(names, f"^({MEASUREMENT}|{DATE})$"))
    values, sizes = np.bincount(facts[:, 1], is_value[facts[:, 2]]), np.bincount(facts[:, 1])
    if not len(found := np.flatnonzero((values >= _MOSTLY * sizes) & (sizes >= _MIN_VALUES))):
        return None
    listed = ", ".join(quoted(vocabulary.relations.shown(at)) for at in found[:_EXAMPLES].tolist())
    return (
        f"The tails of {listed} are amounts or dates, and each becomes an entity; they are better "
        "given as columns of a --labels file."
    )


def _counts(names: Names, counts: list[int]) -> dict[str, int]:
    shown = Counter(map(names.shown, range(len(names))))
    titles = (
        names.shown(at) if shown[names.shown(at)] == 1 else names.names[at]
        for at in range(len(names))
    )
    return dict(Counter(dict(zip(titles, counts, strict=True))).most_common())
