"""Files and folders that appear whole or not at all, and never replace anything by accident.

Each is written in a hidden scratch folder beside its destination, whose writer holds a lock. The
next writer there removes any scratch that a killed process left.
"""

import errno
import os
import secrets
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from linkwell_core.errors import InputError, SetupError

_SCRATCH_PREFIX = ".linkwell-"
_LOCK, _NEW, _PREVIOUS = "lock", "new", "previous"  # in a scratch folder
_SECONDS_TO_LOCK = 60  # a scratch folder this young may be about to get its lock
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class FolderKind:
    """What a command writes, and so what its --force may replace."""

    name: str
    files: Collection[str]
    # Other programs write a report.html too. One of these files, with that text in it, shows
    # that the folder is ours.
    markers: Collection[str]
    signature: bytes = b'"format_version"'

    def marks(self, folder: Path) -> bool:
        paths = (folder / name for name in self.markers)
        return any(path.is_file() and self.signature in path.read_bytes() for path in paths)


def check_new_file(path: Path, force: bool) -> None:
    """Refuse a destination that exists, unless it is a plain file and `force` is set."""
    with writing(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; give the name of a file to write")
        if path.exists() and not force:
            raise _taken(path)


def check_new_folder(
    path: Path, kind: FolderKind | None = None, force: bool = False, spared: Collection[str] = ()
) -> None:
    """Refuse a destination that holds anything but `spared`, unless `force` may replace it."""
    with writing(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; give the name of a folder to write")
        entries = [entry for entry in entries_of(path) if entry.name not in spared]
        own_files = kind.files if kind and kind.marks(path) else ()
        foreign = [entry for entry in entries if entry.name not in own_files or entry.is_dir()]
    if foreign:
        raise InputError(
            f"{path} holds {foreign[0].name}, which this command did not write and will not "
            "delete; choose a new or empty folder"
        )
    if entries and not force:
        raise _taken(path)


def check_not_input(out: Path, *inputs: object) -> None:
    """Refuse a destination that is one of `inputs`, or holds one, under any name."""
    with writing(out):
        written = [out, *entries_of(out)] if out.exists() else []
    for path in (one for own in inputs for one in (own if isinstance(own, tuple) else [own])):
        if isinstance(path, Path) and os.path.exists(path) and any(map(path.samefile, written)):  # noqa: PTH110
            raise InputError(f"writing {out} would replace the input {path}; choose another name")


def entries_of(folder: Path) -> list[Path]:
    """Without scratch. Nothing, if there is no such folder."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted(entry for entry in entries if not entry.name.startswith(_SCRATCH_PREFIX))


@contextmanager
def new_file(path: Path, force: bool) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block succeeds."""
    with _scratch_for(path) as (scratch, target):
        check_new_file(path, force)
        yield scratch / _NEW
        with writing(path):
            _flush(scratch / _NEW)
            if not force:
                try:
                    target.touch(exist_ok=False)
                except FileExistsError:
                    raise _taken(path) from None
            (scratch / _NEW).replace(target)


@contextmanager
def new_folder(path: Path, kind: FolderKind | None = None, force: bool = False) -> Iterator[Path]:
    """Yield a scratch folder, which takes the place of `path` if the block succeeds."""
    with _scratch_for(path) as (scratch, target):
        check_new_folder(path, kind, force)
        (scratch / _NEW).mkdir()
        yield scratch / _NEW
        with writing(path):
            for file in entries_of(scratch / _NEW):
                _flush(file)
            check_new_folder(path, kind, force)  # it may have been filled since
            if force and target.exists():
                target.rename(scratch / _PREVIOUS / target.name)
            elif target.exists():
                target.rmdir()
            (scratch / _NEW).rename(target)  # which fails if another writer came first


def write_bytes(path: Path, content: bytes) -> None:
    """For a file in a folder that is ours."""
    with new_file(path, force=True) as scratch:
        scratch.write_bytes(content)


def make_read_only(path: Path) -> None:
    _flush(path)
    path.chmod(path.stat().st_mode & 0o444)


def remove_folder(path: Path) -> None:
    """At once, so that no half of it is ever seen."""
    with _scratch_for(path) as (scratch, target), writing(path):
        target.rename(scratch / _NEW)


def remove_scratch(folder: Path) -> None:
    """Clear up after the writers in `folder` that were killed."""
    for scratch in folder.glob(_SCRATCH_PREFIX + "[0-9a-f]" * 12):
        with suppress(OSError):  # its writer is alive, or is another user
            age = time.time() - scratch.stat().st_mtime
            if (scratch / _PREVIOUS).exists() or age > _SECONDS_TO_LOCK:
                with filelock.FileLock(scratch / _LOCK, blocking=False):
                    _restore(scratch)
                shutil.rmtree(scratch)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A full disk is the machine's fault, and any other failure that of the choice of `path`."""
    try:
        yield
    except OSError as error:
        kind = SetupError if error.errno in _DISK_ERRORS else InputError
        raise kind(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def _scratch_for(path: Path) -> Iterator[tuple[Path, Path]]:
    """A scratch folder, and where `path` leads."""
    target = Path(os.path.realpath(path))
    scratch = target.parent / f"{_SCRATCH_PREFIX}{secrets.token_hex(6)}"
    lock = filelock.FileLock(scratch / _LOCK)
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_scratch(target.parent)
            scratch.mkdir()
            lock.acquire()
            (scratch / _PREVIOUS).mkdir()
        yield scratch, target
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise
        raise SetupError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if lock.is_locked:
            _restore(scratch)
            lock.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _restore(scratch: Path) -> None:
    """Put back a folder that was moved aside for one that never came."""
    for previous in entries_of(scratch / _PREVIOUS):
        if (scratch / _NEW).exists() and not (target := scratch.with_name(previous.name)).exists():
            previous.rename(target)


def _taken(path: Path) -> InputError:
    return InputError(f"{path} exists; choose another name, or pass --force to replace it")


def _flush(path: Path) -> None:
    if path.stat().st_mode & stat.S_IWUSR:  # or `make_read_only` has done it
        with path.open("rb+") as file:
            os.fsync(file.fileno())
