"""Finds the files of facts in a folder: its splits, or the parts of one exported graph."""

import re
from itertools import islice
from pathlib import Path

from linkwell_core.errors import InputError
from linkwell_core.io.delimited import plain_suffix, read_rows
from linkwell_core.io.graph_databases import ExportHeader
from linkwell_core.io.headers import MAX_TITLE_ROWS
from linkwell_core.io.rdf import RDF_SUFFIXES
from linkwell_core.io.records import TABLE_SUFFIXES

_SPLIT_STEMS = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test", "testing"),
}


def find_files(folder: Path, notes: list[str]) -> dict[str, list[Path]]:
    entries = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    stems = {stem for stems in _SPLIT_STEMS.values() for stem in stems}
    if not any(_stem(path) in stems for path in entries) and (parts := _parts(folder, entries)):
        if others := [path.name for path in entries if path not in parts]:
            notes.append(f"{folder}: not read: {', '.join(others)}")
        return {"train": parts}
    splits = _splits(folder, entries, notes)
    if unread := [
        p.name for p in entries if p not in splits.values() and plain_suffix(p) == ".csv"
    ]:
        notes.append(f"{folder}: not read: {', '.join(unread)}; --labels takes a node file")
    return {split: [path] for split, path in splits.items()}


def _parts(folder: Path, entries: list[Path]) -> list[Path]:
    """The files that say what they are: RDF, and CSV with a graph database's header."""
    tables = [path for path in entries if plain_suffix(path) in (".csv", ".tsv")]
    exports = [p for p in tables if ExportHeader.among([*islice(read_rows(p, 2), MAX_TITLE_ROWS)])]
    parts = exports + [path for path in entries if plain_suffix(path) in RDF_SUFFIXES]
    if exports and (plain := [path for path in tables if path not in exports]):
        raise InputError(
            f"{folder} holds a graph's export, but {plain[0].name} has no node or edge header; "
            "put its header on its first line, or move it away"
        )
    return parts


def _splits(folder: Path, entries: list[Path], notes: list[str]) -> dict[str, Path]:
    files, suffixes = {}, (*TABLE_SUFFIXES, *RDF_SUFFIXES)
    for split, stems in _SPLIT_STEMS.items():
        found = [p for p in entries if _stem(p) in stems and plain_suffix(p) in suffixes]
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
                f"{folder} has no train file; give a folder with train, valid and test files, "
                "one with a graph database's export, or one file of facts"
            )
    return files


def _stem(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).stem
