"""A file's bytes and text, through any compression, and an archive as a folder."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from linkwell_core.errors import InputError, quoted

MAX_LINE_LENGTH = 100_000
# Real data unpacks to far less. Past this, a small file would keep a reader busy for very long.
_MAX_UNPACKING, _ALWAYS_UNPACKED = 100, 32 * 10**6
_BLOCK_SIZE = 2**20  # characters
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
# Bytes that do not decode become these surrogates; NULs mean UTF-16 or a binary file.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_FAULTS = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError


def _open_zstd(path: Path, mode: str) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.input_stream(path, compression="zstd"))


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
}
_OPENERS |= {".tgz": gzip.open, ".tbz2": bz2.open, ".txz": lzma.open}


class _Unpacked:
    """A scratch folder, which goes when the last of its files does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="linkwell-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class File:
    """Or a folder."""

    path: Path
    shown: Path  # in an archive, this is not where it lies
    encoding: str | None = None
    _home: _Unpacked | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return str(self.shown)

    @property
    def name(self) -> str:
        return self.shown.name

    @property
    def suffix(self) -> str:
        """In lower case, looking through any compression."""
        return self._plain.suffix.lower()

    @property
    def stem(self) -> str:
        return self._plain.stem

    @property
    def _plain(self) -> Path:
        name = self.shown if self.name not in ("", "..") else self.shown.resolve()
        return name.with_suffix("") if name.suffix.lower() in _OPENERS else name

    def beside(self, name: str) -> "File":
        return replace(self, path=self.path.with_name(name), shown=self.shown.with_name(name))

    def entries(self) -> list["File"]:
        """Of a folder, without the hidden ones and the marks that Spark and macOS leave."""
        with self._reading():
            names = sorted(path.name for path in self.path.iterdir() if path.name[0] not in "._")
        return [replace(self, path=self.path / name, shown=self.shown / name) for name in names]

    def unpacked(self) -> "File":
        """An archive as a folder. Anything else stays as it is."""
        if not (_ARCHIVE.search(self.name) and self.path.is_file()):
            return self
        self._check_packing()
        home, opener = _Unpacked(), zipfile.ZipFile if self.suffix == ".zip" else tarfile.open
        with self._reading(RuntimeError), opener(self.path) as archive:  # as for a password
            if isinstance(archive, zipfile.ZipFile):
                self.check_size(sum(member.file_size for member in archive.infolist()))
                archive.extractall(home.path)
            else:
                self.check_size(sum(member.size for member in archive))
                archive.extractall(home.path, [m for m in archive if m.isfile()], filter="data")
        return replace(self, path=home.path, _home=home)

    @contextmanager
    def open(self) -> Iterator[Any]:
        self._check_packing()
        with self._decompressed() as file:
            yield file

    def blocks(self) -> Iterator[tuple[list[str], dict[int, str]]]:
        """The text as lists of lines. A bad line is blank, and has its fault by its place there."""
        with self.open() as binary, self._reading(UnicodeError):
            try:
                text = io.TextIOWrapper(binary, self.encoding or "utf-8", "surrogateescape", "")
            except LookupError:
                name = quoted(str(self.encoding))
                raise InputError(f"--encoding {name} is no encoding, as cp1252 is") from None
            while block := text.read(_BLOCK_SIZE):
                end = text.readline(MAX_LINE_LENGTH + 2)
                block += end
                while len(end) > MAX_LINE_LENGTH and not end.endswith(("\n", "\r")):
                    end = text.readline(MAX_LINE_LENGTH + 2)
                yield self._lines(block)

    def check_size(self, unpacked: int) -> None:
        if unpacked > max(_ALWAYS_UNPACKED, _MAX_UNPACKING * self.path.stat().st_size):
            raise InputError(
                f"{self} unpacks to over {_MAX_UNPACKING} times its size, which is the limit; "
                "drop its repeated rows, or save it as plain text"
            )

    def _lines(self, block: str) -> tuple[list[str], dict[int, str]]:
        lines, problems = io.StringIO(block, "").readlines(), {}
        if "\ufeff" in block:  # joining files that each begin with this mark leaves marks inside
            lines = [line.removeprefix("\ufeff") or "\n" for line in lines]
        is_text = "\x00" not in block and (block.isascii() or not _NOT_TEXT.search(block))
        if not is_text or max(map(len, lines)) > MAX_LINE_LENGTH:
            is_wide = block.count("\x00", 0, 200) > 2  # as every second byte of UTF-16 is
            example = "utf-16" if is_wide else "cp1252"
            for at, line in enumerate(lines):
                if "\x00" in line and not is_wide:
                    problems[at] = "has a NUL character, which no text has; the file may be damaged"
                elif _NOT_TEXT.search(line):
                    problems[at] = (
                        f"is not {self.encoding or 'UTF-8'} text; save the file as UTF-8, or name "
                        f"its encoding, such as --encoding {example}"
                    )
                elif len(line) > MAX_LINE_LENGTH:
                    problems[at] = f"is longer than {MAX_LINE_LENGTH:,} characters"
            lines = ["\n" if at in problems else line for at, line in enumerate(lines)]
        return lines, problems

    def _check_packing(self) -> None:
        if self.path.suffix.lower() in _OPENERS and self.path.is_file():
            with self._decompressed() as file:
                size = 0
                while block := file.read(_BLOCK_SIZE):
                    self.check_size(size := size + len(block))

    @contextmanager
    def _decompressed(self) -> Iterator[Any]:
        with self._reading(), _OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb") as file:
            yield file

    @contextmanager
    def _reading(self, *others: type[Exception]) -> Iterator[None]:
        faults: tuple[type[Exception], ...] = *_FAULTS, *others
        try:
            yield
        except faults as error:
            reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise InputError(f"cannot read {self}: {reason}") from error
