"""Reads a graph's facts, as names, from files, folders, an archive or a data frame."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Descriptions, Fact, Facts, counted
from linkwell_core.graph.sorting import rows_in, without_repeats
from linkwell_core.io.names import resolved
from linkwell_core.io.opening.folders import find_groups
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.parts import Beside, PartReader
from linkwell_core.io.report import Report


@dataclass(frozen=True)
class Source:
    """Distinct facts by split. What is not split gives only `train`."""

    splits: dict[str, Sequence[Fact]] = field(default_factory=dict)
    descriptions: Descriptions = field(default_factory=Descriptions)
    report: Report = field(default_factory=Report)
    has_splits: bool = False


def read_source(
    data: Input, options: ReadOptions | None = None, beside: Beside | None = None
) -> Source:
    """A fact in two splits stays in the earlier one."""
    options, report = options or ReadOptions(), Report()
    groups = find_groups(data, options.encoding, report.notes)
    source = Source({}, Descriptions(), report, len(groups) > 1 or groups["train"][0].is_split)
    reader, codes, rows = PartReader(options, beside, report), {}, {}
    for split, own in groups.items():
        # The types that a test file gives would reveal its facts.
        into = Descriptions() if split == "test" else source.descriptions
        parts = [reader.facts(group, own, into) for group in own]
        codes[split] = np.concatenate([facts for facts, _ in parts])
        rows[split] = len(codes[split]) + sum(repeats for _, repeats in parts)
        if reader.relations is None:
            relations = np.flatnonzero(np.bincount(codes[split][:, 1]))
            reader.relations = {*reader.coder.names.take(relations).to_pylist()}

    keys, entities = reader.coder.names.to_pylist(), beside.graph.entities.ids if beside else {}
    names = _resolve(keys, codes, entities, source)
    origins = {split: own[0] if len(own) == 1 else data for split, own in groups.items()}
    for split, facts in codes.items():
        if not len(facts):
            aside = "".join(f"; {note}" for note in report.notes if "set aside" in note)
            aside = aside or "; it describes entities, as --labels takes" * bool(reader.node_files)
            raise InputError(f"{origins[split]} holds no facts{aside}")
        facts = without_repeats(facts) if names is not keys or groups[split][1:] else facts
        if repeats := rows[split] - len(facts):
            report.notes.append(f"{origins[split]}: dropped {counted(repeats, 'duplicate fact')}")
        source.splits[split] = Facts(names, _not_in_earlier(facts, split, source, origins))
    if reader.node_files:
        reader.describe({*names, *entities}, source.descriptions)
    if options.relation and not reader.has_edge_list:
        report.notes.append("--relation is not used, since the facts name their own")
    return source


def _resolve(
    keys: list[str], codes: dict[str, Ids], known: Container[str], source: Source
) -> list[str]:
    """The names that `keys` stand for. `codes` become places among those."""
    describes = np.zeros(len(keys), np.bool_)
    for split in codes.keys() - {"test"}:
        describes[codes[split]] = True
    if not (found := resolved(keys, describes, known, source.descriptions, source.report)):
        return keys
    codes.update({split: found[1][facts] for split, facts in codes.items()})
    return found[0]


def _not_in_earlier(facts: Ids, split: str, source: Source, origins: dict[str, Any]) -> Ids:
    for earlier, taken in source.splits.items():
        is_taken = rows_in(facts, Facts.of(taken).codes)
        if overlap := int(is_taken.sum()):
            facts = facts[~is_taken]
            source.report.notes.append(
                f"{origins[split]}: left out {counted(overlap, 'fact')} also in {origins[earlier]}"
            )
    if not len(facts):
        raise InputError(f"{origins[split]} holds no facts that are not in an earlier split")
    return facts
