"""Reads facts, as names, from a file or from a folder of splits."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from linkwell_core.columns import ROLES, read_table
from linkwell_core.delimited import plain_suffix
from linkwell_core.errors import InputError, quoted

_SPLIT_STEMS = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test", "testing"),
}
_MIN_ROWS_TO_SUSPECT = 5
_TEXT_SUFFIXES = (".txt", ".tsv", ".csv", "")


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str


@dataclass(frozen=True)
class Source:
    """Distinct facts by split, and what the user should know about how they were read.

    A single file gives only `train`.
    """

    splits: dict[str, list[Fact]]
    notes: list[str]


def read_source(path: Path, columns: str | None = None) -> Source:
    """Read a file or a split folder. A fact in two splits stays in the earlier one."""
    source = Source({}, [])
    files = _find_splits(path, source.notes) if path.is_dir() else {"train": path}
    for split, file in files.items():
        facts = _read_facts(file, columns, source.notes, is_graph=split == "train")
        for earlier, taken in source.splits.items():
            if overlap := set(facts).intersection(taken):
                facts = [fact for fact in facts if fact not in overlap]
                source.notes.append(
                    f"{file}: left out {counted(len(overlap), 'fact')} also in {files[earlier]}"
                )
        if not facts:
            raise InputError(f"{file} holds no facts that are not in an earlier split")
        source.splits[split] = facts
    return source


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _find_splits(folder: Path, notes: list[str]) -> dict[str, Path]:
    entries = sorted(path for path in folder.iterdir() if path.is_file())
    files = {}
    for split, stems in _SPLIT_STEMS.items():
        found = [p for p in entries if _stem(p) in stems and plain_suffix(p) in _TEXT_SUFFIXES]
        word = re.compile(f"(?<![a-z]){split}")
        alike = [p.name for p in entries if word.search(_stem(p)) and p not in found]
        if len(found) > 1:
            raise InputError(
                f"{folder} has two {split} files, {found[0].name} and {found[1].name}; keep one"
            )
        if found:
            files[split] = found[0]
            if alike:
                notes.append(f"{folder}: read {found[0].name}, and not {', '.join(alike)}")
        elif alike:
            raise InputError(
                f"{folder} has no {split} file, but has {alike[0]}; rename that to {split}.tsv or "
                f"{split}.csv to use it, or move it away"
            )
        elif split == "train":
            raise InputError(
                f"{folder} has no train file (.txt, .tsv or .csv, plain or gzipped); "
                "give a folder with train, valid and test files, or one file of facts"
            )
    return files


def _stem(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).stem


def _read_facts(path: Path, columns: str | None, notes: list[str], is_graph: bool) -> list[Fact]:
    """`is_graph` is false for a held-out sample, whose rows need not share any names."""
    table = read_table(path, columns)
    names: dict[str, str] = {}  # one string object for each name, however often it occurs
    facts = []
    for line, cells, problem in table.rows:
        if not problem and not all(cells):
            problem = f"has no {ROLES[cells.index('')]}"
            if not any(cells[1:]):
                problem += " or tail; separate the three columns with tabs or commas"
        if problem:
            raise InputError(f"{path} line {line} {problem}")
        facts.append(Fact._make(map(names.setdefault, cells, cells)))
    if not facts:
        raise InputError(f"{path} holds no facts")
    notes += table.notes
    distinct = list(dict.fromkeys(facts))
    if len(distinct) < len(facts):
        notes.append(f"{path}: dropped {counted(len(facts) - len(distinct), 'duplicate fact')}")
    if is_graph and not table.has_header and _starts_with_stranger(distinct):
        raise InputError(
            f"{path} may begin with a header: {', '.join(map(quoted, facts[0]))} occur nowhere "
            "else; if so, give the names of the head, relation and tail columns to --columns, "
            "and if that line is a fact, put a header (head, relation, tail) above it"
        )
    return distinct


def _starts_with_stranger(facts: list[Fact]) -> bool:
    """Whether the first row shares no name with the rest, in a graph where that is rare."""
    first, rest = set(facts[0]), facts[1:]
    if len(rest) < _MIN_ROWS_TO_SUSPECT or not all(map(first.isdisjoint, rest)):
        return False
    uses = Counter(name for fact in rest for name in fact)
    return sum(all(uses[name] == 1 for name in fact) for fact in rest) < len(rest) / 20
