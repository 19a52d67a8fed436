"""Writes and reads a bundle: a folder of data with all that serving needs."""

import io
import os
import weakref
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from linkwell_core import format4
from linkwell_core.arrays import pack_arrays, read_only
from linkwell_core.bundle.contents import Approximation, Contents, Lists, Narrowing, Probes
from linkwell_core.bundle.manifest import (
    Files,
    checksum,
    digest,
    read_manifest,
    verified,
    write_manifest,
)
from linkwell_core.errors import DamagedError, ModelError
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.journal.marks import Mark
from linkwell_core.newcomers.placing import Placer
from linkwell_core.ranking.network import CALIBRATORS, RERANKERS, Layout
from linkwell_core.rules.rules import Rules
from linkwell_core.side import storage as side_storage
from linkwell_core.side.information import NOTHING_BESIDE
from linkwell_core.system.files import FolderKind, make_read_only
from linkwell_core.system.sessions import open_session

MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
FAST_ENCODER = "encoder-int8.onnx"
NETWORKS = {name: f"{name}.onnx" for name in (*RERANKERS, *CALIBRATORS)}
TABLE = "table.npy"
SHORT_TABLE = "table-int16.npy"
_NAMES = "names.json"
_FACTS = "facts.safetensors"
_PROBES = "probes.safetensors"
_RULES = "rules.safetensors"
_LISTS = "lists.safetensors"
_NARROWING = "narrowing.safetensors"
_PLACER = "newcomers.safetensors"
_SIDE = "side.safetensors"
TEXT_NETWORK = "text.onnx"
FILES = (
    *(MANIFEST, ENCODER, TABLE, _NAMES, _FACTS, _PROBES),
    # Only where they are used:
    *(
        _RULES,
        *NETWORKS.values(),
        _PLACER,
        _SIDE,
        TEXT_NETWORK,
        FAST_ENCODER,
        SHORT_TABLE,
        _LISTS,
        _NARROWING,
    ),
)
BUNDLE = FolderKind("bundle", (*FILES, *format4.BUNDLE_FILES), [MANIFEST])
# From this size the table stays in its file, which all the workers on a machine share.
MAPPED_FROM_BYTES = 2**26

# The encoder maps an entity's row, float32 [B, D], and a relation, int64 [B], to float32 [B, D].
ENCODER_INPUTS = ("vector", "relation")


class _Manifest(msgspec.Struct):
    model: str
    model_version: str  # a digest of the other files
    embedding_width: int
    metrics: dict[str, float]
    networks: dict[str, Layout]
    journal: Mark | None = None
    side: side_storage.Schema | None = None
    approximation: Approximation | None = None


class TableFile:
    """A mapped file may be deleted or replaced. One that is written over changes under us."""

    def __init__(self, folder: Path) -> None:
        paths = (folder / name for name in (TABLE, SHORT_TABLE) if (folder / name).is_file())
        self._mapped = {p: p.open("rb") for p in paths if p.stat().st_size >= MAPPED_FROM_BYTES}
        self._first_stamps = {file: _stamp(file) for file in self._mapped.values()}
        for file in self._first_stamps:
            weakref.finalize(self, file.close)

    def load(self, path: Any) -> NDArray[Any]:
        mode: Any = "r" if path in self._mapped else None
        return read_only(np.ascontiguousarray(np.load(path, mode, allow_pickle=False)))

    def check(self) -> None:
        for file, stamp in self._first_stamps.items():
            if _stamp(file) != stamp:
                raise ModelError(f"{file.name} was written over while in use; load it again")

    def __enter__(self) -> None:
        self.check()

    def __exit__(self, *_: object) -> None:
        self.check()


def _stamp(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Bundle:
    path: Path
    model_version: str
    contents: Contents
    approximation: Approximation | None
    lists: Lists | None
    narrowing: Narrowing | None
    short_table: NDArray[np.int16] | None
    files: Files
    table_file: TableFile

    def without_facts(self) -> "Bundle":
        """For whoever has indexed the learnt facts, which take more memory as a list."""
        return replace(
            self, contents=replace(self.contents, learnt_facts=np.empty((0, 3), np.int64))
        )


def write_bundle(folder: Path, contents: Contents) -> None:
    """Complete a `folder` that already holds the ONNX files."""
    facts = {
        "learnt": contents.learnt_facts,
        "other_known": contents.other_known_facts,
        "retracted": contents.retracted_facts,
    }
    write_table(folder / TABLE, contents.table)
    (folder / _NAMES).write_bytes(contents.vocabulary.to_json())
    (folder / _FACTS).write_bytes(pack_arrays(facts))
    (folder / _PROBES).write_bytes(pack_arrays(vars(contents.probes)))
    if contents.rules is not None:
        (folder / _RULES).write_bytes(pack_arrays(vars(contents.rules)))
    if contents.placer is not None:
        (folder / _PLACER).write_bytes(pack_arrays(contents.placer.to_arrays()))
    schema = None
    if contents.side:
        arrays, schema = side_storage.to_stored(contents.side)
        (folder / _SIDE).write_bytes(pack_arrays(arrays))
    about = contents.embedding_width, contents.metrics, contents.networks, contents.journal
    _seal(folder, msgspec.to_builtins(_Manifest(contents.model, "", *about, schema)))


def write_table(path: Path, table: NDArray[Any]) -> None:
    table, header = np.ascontiguousarray(table), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(table))
    with path.open("wb") as file:  # NumPy's own writer does not say why it fails
        file.writelines([header.getvalue(), table.data])
    if path.stat().st_size >= MAPPED_FROM_BYTES:
        make_read_only(path)


def add_approximation(
    folder: Path, approximation: Approximation, index: Lists | Narrowing | None
) -> str:
    """To a `folder` that holds the fast encoder, if that is used. Gives the new model version."""
    if index:
        name = _LISTS if isinstance(index, Lists) else _NARROWING
        (folder / name).write_bytes(pack_arrays(vars(index)))
    manifest = read_manifest(folder / MANIFEST, "bundle")
    return _seal(folder, manifest | {"approximation": asdict(approximation)})


def _seal(folder: Path, manifest: dict[str, Any]) -> str:
    known, names = manifest.get("checksums", {}), (n for n in FILES[1:] if (folder / n).exists())
    checksums = {name: known.get(name) or checksum(folder / name) for name in names}
    version = digest(checksums)[:12]
    write_manifest(folder / MANIFEST, manifest | {"model_version": version, "checksums": checksums})
    return version


def read_bundle(folder: Path) -> Bundle:
    """Reads only data, and only from inside `folder`."""
    for path in (folder / name for name in BUNDLE.files):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise DamagedError(f"{path} is a link that leads out of its bundle; copy the file in")
    stored = read_manifest(folder / MANIFEST, "bundle")
    try:
        return _read(folder, stored)
    except (ValueError, TypeError, KeyError, EOFError, safetensors.SafetensorError) as error:
        raise DamagedError(f"{folder} was not written by linkwell export: {error}") from error


def _read(folder: Path, stored: dict[str, Any]) -> Bundle:
    if not (folder / TABLE).is_file():
        raise DamagedError(f"{folder / TABLE} is missing")
    table_file, checksums = TableFile(folder), stored["checksums"]
    names = {*FILES[1:6], *checksums}.intersection(BUNDLE.files)
    files: Files = {name: partial(Path, verified(folder / name, checksums)) for name in names}
    table = table_file.load(files[TABLE]())
    stored, files = format4.convert_bundle(stored, files, table)

    def arrays(name: str) -> dict[str, Any]:
        source = files[name]()
        load = safetensors.numpy.load_file if isinstance(source, Path) else safetensors.numpy.load
        return load(source)  # type: ignore[arg-type]

    manifest, facts = msgspec.convert(stored, _Manifest), arrays(_FACTS)
    side = NOTHING_BESIDE
    if manifest.side:
        session = cache(lambda: open_session(files[TEXT_NETWORK](), "cpu", 1))

        def network(vectors: Any, relations: Any) -> Any:
            return session().run(None, {"in_vectors": vectors, "in_relations": relations})[0]

        side = side_storage.from_stored(arrays(_SIDE), manifest.side, network)
    contents = Contents(
        model=manifest.model,
        vocabulary=Vocabulary.from_json((folder / _NAMES).read_bytes()),
        table=table,
        embedding_width=manifest.embedding_width,
        learnt_facts=facts["learnt"],
        other_known_facts=facts["other_known"],
        retracted_facts=facts["retracted"],
        probes=Probes(**arrays(_PROBES)),
        metrics=manifest.metrics,
        rules=Rules(**arrays(_RULES)) if _RULES in files else None,
        networks=manifest.networks,
        placer=Placer.from_arrays(arrays(_PLACER)) if _PLACER in files else None,
        journal=manifest.journal,
        side=side,
    )
    if misfit := contents.misfit():
        raise ValueError(misfit)
    approximation, lists, narrowing, short = manifest.approximation, None, None, None
    needed = [NETWORKS[name] for name in manifest.networks]
    if approximation and approximation.int8_encoder:
        needed.append(FAST_ENCODER)
    if missing := [name for name in needed if name not in files]:
        raise ValueError(f"{missing[0]} has no checksum")
    if approximation and approximation.probes:
        lists = Lists(**arrays(_LISTS))
        if not (lists.fit(table) and 0 < approximation.probes <= len(lists.centroids)):
            raise ValueError(f"{_LISTS} does not fit the table")
    if approximation and approximation.narrow_width:
        narrowing = Narrowing(**arrays(_NARROWING))
        if not narrowing.fit(table):
            raise ValueError(f"{_NARROWING} does not fit the table")
    if approximation and approximation.table_unit:
        short = table_file.load(files[SHORT_TABLE]())
        if short.dtype != np.int16 or short.shape != table.shape:
            raise ValueError(f"{SHORT_TABLE} does not fit the table")
    approximate = approximation, lists, narrowing, short
    return Bundle(folder, manifest.model_version, contents, *approximate, files, table_file)
