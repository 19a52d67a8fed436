"""Files and folders that appear whole or not at all, and never replace anything by accident."""

import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from linkwell_core.errors import InputError

_SCRATCH_PREFIX = ".linkwell-"


def check_new_file(path: Path, force: bool) -> None:
    """Refuse a destination that exists, unless it is a plain file and `force` is set."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file; give the name of a file to write")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or pass --force to replace it")


def check_new_folder(path: Path, force: bool, own_files: Collection[str]) -> None:
    """Refuse a destination that holds anything, unless all is `own_files` and `force` is set."""
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file; give the name of a folder to write")
    names = sorted(entry.name for entry in path.iterdir() if not _is_scratch(entry))
    foreign = [name for name in names if name not in own_files]
    if foreign:
        raise InputError(
            f"{path} holds {foreign[0]}, which this command does not write and will not "
            "delete; choose a new or empty folder"
        )
    if names and not force:
        raise InputError(f"{path} exists; choose another name, or pass --force to replace it")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block succeeds."""
    path = path.resolve()
    scratch = _scratch_beside(path, Path.touch)
    try:
        yield scratch
        _flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder, which takes the place of `path` if the block succeeds."""
    path = path.resolve()
    scratch = _scratch_beside(path, Path.mkdir)
    previous = scratch.with_name(f"{scratch.name}-previous")
    try:
        yield scratch
        for file in scratch.iterdir():
            _flush(file)
        if path.exists():
            path.rename(previous)
        scratch.rename(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as scratch:
        scratch.write_bytes(content)


def remove_scratch(folder: Path) -> None:
    """Delete the half-written files that a killed process left in `folder`."""
    for entry in folder.iterdir():
        if _is_scratch(entry) and entry.is_file():
            entry.unlink()


def _is_scratch(path: Path) -> bool:
    return path.name.startswith(_SCRATCH_PREFIX)


def _scratch_beside(path: Path, create: Callable[[Path], None]) -> Path:
    scratch = path.with_name(f"{_SCRATCH_PREFIX}{secrets.token_hex(6)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        create(scratch)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return scratch


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
