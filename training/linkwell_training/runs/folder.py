"""Gives a job the folder of its run, without ever losing the run that is there.

Under --force the new run grows in a subfolder, and replaces the old one when it is complete, or
when it is interrupted and has weights.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from linkwell_core.errors import InputError
from linkwell_core.system.files import (
    FolderKind,
    check_new_folder,
    entries_of,
    new_file,
    remove_folder,
    remove_scratch,
    writing,
)
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_training.runs.storage import DATA_FILES, REPLACEMENT, VALIDATED

_LOCK = ".lock"

log = logging.getLogger(__name__)


class Place(NamedTuple):
    path: Path
    resumes: bool


@contextmanager
def run_folder(out: Path, kind: FolderKind, resume: bool, force: bool) -> Iterator[Place]:
    """Where to work. The first of the `kind`'s markers is that of a job that it can resume."""
    if resume and force:
        raise InputError(f"--resume continues a {kind.name} and --force replaces it; pass only one")
    _check_ours(out, kind)  # before a lock is put among a stranger's files
    with _sole_writer(out):
        place = _choose(out, kind, resume, force)
        if place.path == out:
            yield place
            return
        try:
            yield place
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and (place.path / VALIDATED).is_file():
                _replace(out, kind)
            elif kind.marks(place.path):
                log.warning("%s still holds the earlier run; the new one is %s", out, place.path)
            else:
                remove_folder(place.path)
            raise
        _replace(out, kind)


def _check_ours(out: Path, kind: FolderKind) -> None:
    with writing(out):
        replacement = out / REPLACEMENT
        if kind.marks(out) and not replacement.exists():
            return
        # A kill may have left the first files of a run, or half of a replacement.
        spared = [_LOCK, REPLACEMENT, *DATA_FILES] if (out / _LOCK).is_file() else []
        if kind.marks(replacement):
            spared += kind.files
    check_new_folder(replacement, kind, True, DATA_FILES)
    if not kind.marks(out):
        check_new_folder(out, kind, True, spared)


def _choose(out: Path, kind: FolderKind, resume: bool, force: bool) -> Place:
    replacement, [marker, *_] = out / REPLACEMENT, kind.markers
    if kind.marks(replacement) and not kind.marks(out):
        _replace(out, kind)
    for path in (replacement, out):
        if resume and (path / marker).is_file():
            return Place(path, True)
    if not kind.marks(out):
        _check_ours(out, kind)
        return Place(out, False)
    if (out / marker).is_file() and not force:
        raise InputError(
            f"{out} holds a {kind.name}; pass --resume to continue it, --force to replace it, or "
            "choose another name"
        )
    check_new_folder(out, kind, force, (_LOCK, REPLACEMENT))
    if replacement.exists():
        remove_folder(replacement)
    with writing(out):
        replacement.mkdir()
    return Place(replacement, False)


def _replace(out: Path, kind: FolderKind) -> None:
    """By copies, with the markers last, so that after a kill at any point it can be done again.

    The folder itself stays, since it may be a mount point or someone's working folder.
    """
    replacement = out / REPLACEMENT
    with deferred_interrupts(lambda: None):
        for name in (*kind.markers, *kind.files):
            (out / name).unlink(missing_ok=True)
        for file in sorted(entries_of(replacement), key=lambda file: file.name in kind.markers):
            with new_file(out / file.name, force=True) as scratch:
                shutil.copyfile(file, scratch)
        remove_folder(replacement)


@contextmanager
def _sole_writer(out: Path) -> Iterator[None]:
    """Keep other jobs out. A job that wrote nothing leaves no lock, nor a folder that it made."""
    lock, is_new = filelock.FileLock(out / _LOCK, blocking=False), not out.exists()
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"another process is training in {out}") from error
    try:
        remove_scratch(out)
        yield
    finally:
        lock.release()
        with suppress(OSError):
            if entries_of(out) in ([], [out / _LOCK]):
                (out / _LOCK).unlink(missing_ok=True)
                if is_new:
                    out.rmdir()
