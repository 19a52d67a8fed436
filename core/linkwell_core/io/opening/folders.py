"""Finds the files that a source is made of: its splits, and the parts of each."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from linkwell_core.errors import InputError
from linkwell_core.io.opening.downloads import located
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.inputs import Frame, Input, Paths
from linkwell_core.io.opening.tables import TABLE_SUFFIXES

RDF_SUFFIXES = (".nt", ".ttl", ".nq", ".trig", ".n3", ".rdf", ".owl", ".xml", ".jsonld")
_SPLIT_STEMS = {
    "train": "train|training",
    "valid": "valid|validation|val|dev",
    "test": "test|testing",
}
# How Spark, Dask, Hugging Face and Neo4j number the parts of one table.
_PART = re.compile(r"(^|[-_.])(part[-_.]?\d+|\d+-of-\d+|headers?$).*", re.IGNORECASE)
_NOT_DATA = re.compile(r"readme|licen[cs]e|changelog|notice|citation", re.IGNORECASE)
_MAX_DEPTH = 8


class Group(NamedTuple):
    """The parts of one table, or one file."""

    name: str  # of its relation, if it has none
    parts: list[File | Frame]
    is_named: bool = True  # by the user, or by its place. Other files must show that they are data.
    is_split: bool = False

    def __str__(self) -> str:
        first = self.parts[0]
        return f"{first} and {len(self.parts) - 1:,} more" if self.parts[1:] else str(first)


def find_groups(data: Input, encoding: str | None, notes: list[str]) -> dict[str, list[Group]]:
    """By split. What is not split gives only `train`."""
    if isinstance(data, Frame):
        return {"train": [Group("link", [data])]}
    paths = data if isinstance(data, Paths) else [located(data)]
    roots = [File(path, path, encoding).unpacked() for path in paths]
    if len(roots) > 1:
        splits: dict[str, list[Group]] = defaultdict(list)
        for root in roots:
            split = _split_of(root) if "train" in map(_split_of, roots) else None
            splits[split or "train"] += _groups(
                [root], "link" if _split_of(root) else root.stem, True
            )
        return {split: splits[split] for split in _SPLIT_STEMS if split in splits}
    if not roots[0].path.is_dir():
        return {"train": [Group("link" if _split_of(roots[0]) else _name(roots[0]), [*roots])]}
    folder, name = roots[0], _name(roots[0])
    for _ in range(_MAX_DEPTH):  # as when an archive holds one folder
        inner = [entry for entry in folder.entries() if entry.path.is_dir() or _is_data(entry)]
        if len(inner) != 1 or not inner[0].path.is_dir() or _split_of(inner[0]):
            break
        folder = inner[0]
    if any(map(_split_of, folder.entries())):
        return _splits(folder, notes)
    if others := [entry.name for entry in _files(folder) if not _is_data(entry)]:
        notes.append(f"{folder}: not read: {', '.join(others[:10])}{', ...' * bool(others[10:])}")
    if not (groups := _groups([folder], name, False)):
        raise InputError(f"{folder} has no train file, nor any other table or RDF file")
    return {"train": groups if groups[1:] else [groups[0]._replace(is_named=True)]}


def parts_of(data: Input, encoding: str | None) -> list[File | Frame]:
    """Of a source that has no splits, such as queries or labels."""
    groups = find_groups(data, encoding, [])
    return [part for own in groups.values() for group in own for part in group.parts]


def _splits(folder: File, notes: list[str]) -> dict[str, list[Group]]:
    entries, splits = folder.entries(), {}
    for split in _SPLIT_STEMS:
        found = [entry for entry in entries if _split_of(entry) == split]
        word = re.compile(f"(?<![a-z]){split}", re.IGNORECASE)
        alike = [entry.name for entry in entries if word.search(entry.stem) and entry not in found]
        if len({(_name(entry), entry.suffix, entry.path.suffix) for entry in found}) > 1:
            raise InputError(
                f"{folder} has two {split} files, {found[0].name} and {found[1].name}; keep one"
            )
        if groups := _groups(found, "link", True):
            splits[split] = [group._replace(is_split=True) for group in groups]
            if alike:
                notes.append(f"{folder}: read {found[0].name}, and not {', '.join(alike)}")
        elif found:
            raise InputError(f"{found[0]} holds no facts")
        elif alike:
            raise InputError(
                f"{folder} has no {split} file, but has {alike[0]}; rename that to {split}.tsv or "
                f"{split}.csv to use it, or move it away"
            )
        elif split == "train":
            raise InputError(f"{folder} has no train file, though it has another split")
    if unread := [e.name for e in entries if not _split_of(e) and e.suffix in (".csv", ".dict")]:
        notes.append(f"{folder}: not read: {', '.join(unread)}; --labels takes a node file")
    return splits


def _groups(roots: list[File], name: str, is_named: bool) -> list[Group]:
    """A split, or a part with no name of its own, has the `name` of what it belongs to."""
    found: dict[tuple[Path, str, str], list[File | Frame]] = defaultdict(list)
    for root in roots:
        for file in filter(_is_data, _files(root)) if root.path.is_dir() else [root]:
            found[file.shown.parent, _name(file), file.suffix].append(file)
    groups = []
    for (parent, own, _), parts in found.items():
        is_inside = parent != roots[0].shown and roots[0].path.is_dir()
        own = (
            own
            if not re.fullmatch(f"({'|'.join(_SPLIT_STEMS.values())})(2id)?", own, re.I)
            else name
        )
        parts.sort(key=lambda part: "header" not in str(part).rpartition(str(parent))[2].lower())
        groups.append(Group(own or (parent.stem if is_inside else name), parts, is_named))
    return groups


def _files(folder: File, depth: int = _MAX_DEPTH) -> list[File]:
    entries = folder.entries() if depth else []
    return [f for e in entries for f in (_files(e, depth - 1) if e.path.is_dir() else [e])]


def _is_data(file: File) -> bool:
    is_table = file.suffix in (*TABLE_SUFFIXES, *RDF_SUFFIXES) or not _name(file)
    return is_table and not _NOT_DATA.fullmatch(file.stem)


def _name(file: File) -> str:
    return _PART.sub("", file.stem.removesuffix(".tar"))


def _split_of(entry: File) -> str | None:
    if entry.suffix not in (*TABLE_SUFFIXES, *RDF_SUFFIXES, ""):
        return None
    name = _name(entry).lower().removesuffix("2id")
    return next((own for own, stems in _SPLIT_STEMS.items() if re.fullmatch(stems, name)), None)
