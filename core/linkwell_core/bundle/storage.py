"""The bundle format: a folder of data with all that serving needs."""

import io
import os
import weakref
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from linkwell_core.arrays import Floats, Ids, pack_arrays
from linkwell_core.bundle.manifest import checksum, digest, read_manifest, verified, write_manifest
from linkwell_core.errors import DamagedError, ModelError
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.reranking.stored import Reranking
from linkwell_core.system.files import FolderKind, make_read_only

FORMAT_VERSION = 4
MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
TABLE = "table.npy"
_NAMES = "names.json"
_FACTS = "facts.safetensors"
_PROBES = "probes.safetensors"
_RERANKING = "reranking.safetensors"  # not in format 1
# These three are not in formats 1 to 3, and only in the bundles that need them.
ENCODER_DATA = "encoder.data"  # the encoder's large arrays, unless they are the table
FAST_ENCODER = "encoder-int8.onnx"
_LISTS = "lists.safetensors"
OPTIONAL_FILES = (ENCODER_DATA, FAST_ENCODER, _LISTS)
# From this size an array stays in its file, which all the workers on a machine share.
MAPPED_FROM_BYTES = 2**26
_DATA_FILES = (ENCODER, TABLE, _NAMES, _FACTS, _PROBES)
FILES = (MANIFEST, *_DATA_FILES, _RERANKING, *OPTIONAL_FILES)
BUNDLE = FolderKind("bundle", FILES, [MANIFEST])

# The encoder maps int64 [B] and int64 [B] to float32 [B, D].
ENCODER_INPUTS = ("entity", "relation")
ENCODER_OUTPUT = "query"


@dataclass(frozen=True)
class Probes:
    """Queries [B] with the trained model's best entities and scores [B, K], nothing filtered."""

    entities: Ids
    relations: Ids
    answers: Ids
    scores: Floats


@dataclass(frozen=True)
class Contents:
    """A bundle but for its encoder, which stays on disk for ONNX Runtime to read."""

    model: str
    vocabulary: Vocabulary
    table: Floats  # [E, D]
    embedding_width: int  # the table's leading columns that are the entity's vector, not a bias
    learnt_facts: Ids  # [N, 3]
    other_known_facts: Ids  # [N, 3]
    probes: Probes
    metrics: dict[str, float]
    reranking: Reranking | None = None
    retracted_facts: Ids = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @property
    def known_facts(self) -> Ids:
        if not len(self.other_known_facts):
            return self.learnt_facts
        return np.concatenate([self.learnt_facts, self.other_known_facts])


@dataclass(frozen=True)
class Lists:
    """An inverted file: each entity's list [E], and the rows [L, D] by which queries rank lists."""

    members: Ids
    centroids: Floats
    strays: Floats  # [D, D]: a query q with q·strays·q > 0 scans the whole table instead


@dataclass(frozen=True)
class Approximation:
    """The shortcuts that export found harmless, and what they cost together."""

    int8_encoder: bool
    probes: int  # the lists that a query searches; 0 scans the whole table
    queries: int
    recall_at_10: float
    mrr_loss: float


@dataclass(frozen=True)
class Bundle:
    path: Path
    model_version: str
    contents: Contents
    approximation: Approximation | None
    lists: Lists | None
    mapped: "MappedFiles"


class MappedFiles:
    """A mapped file may be deleted or replaced. One that is written over changes under us."""

    def __init__(self, paths: list[Path]) -> None:
        self._files = [path.open("rb") for path in paths]
        self._stamps = [*map(self._stamp, self._files)]
        for file in self._files:
            weakref.finalize(self, file.close)

    def check(self) -> None:
        for file, stamp in zip(self._files, self._stamps, strict=True):
            if self._stamp(file) != stamp:
                raise ModelError(f"{file.name} was written over while in use; load it again")

    @staticmethod
    def _stamp(file: BinaryIO) -> tuple[int, int]:
        status = os.fstat(file.fileno())
        return status.st_size, status.st_mtime_ns


def table_header(table: Floats) -> bytes:
    """What comes before its first value in its file."""
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), np.lib.format.header_data_from_array_1_0(table)
    )
    return header.getvalue()


def write_bundle(folder: Path, contents: Contents) -> None:
    """Complete a `folder` that already holds the encoder."""
    facts = {
        "learnt": contents.learnt_facts,
        "other_known": contents.other_known_facts,
        "retracted": contents.retracted_facts,
    }
    table = np.ascontiguousarray(contents.table)
    with (folder / TABLE).open("wb") as file:  # NumPy's own writer does not say why it fails
        file.writelines([table_header(table), table.data])
    (folder / _NAMES).write_bytes(contents.vocabulary.to_json())
    (folder / _FACTS).write_bytes(pack_arrays(facts))
    (folder / _PROBES).write_bytes(pack_arrays(asdict(contents.probes)))
    if contents.reranking:
        (folder / _RERANKING).write_bytes(pack_arrays(contents.reranking.to_arrays()))
    for path in _mapped_paths(folder):
        make_read_only(path)
    manifest = {
        "model": contents.model,
        "embedding_width": contents.embedding_width,
        "metrics": contents.metrics,
    }
    _seal(folder, manifest)


def add_approximation(folder: Path, approximation: Approximation, lists: Lists | None) -> str:
    """To a `folder` that holds the fast encoder, if that is used. Gives the new model version."""
    if lists:
        (folder / _LISTS).write_bytes(pack_arrays(vars(lists)))
    manifest = read_manifest(folder / MANIFEST, "bundle", FORMAT_VERSION)
    return _seal(folder, manifest | {"approximation": asdict(approximation)})


def _seal(folder: Path, manifest: dict[str, Any]) -> str:
    known, names = manifest.get("checksums", {}), (n for n in FILES[1:] if (folder / n).exists())
    checksums = {name: known.get(name) or checksum(folder / name) for name in names}
    version = digest(checksums)[:12]
    sealed = manifest | {"model_version": version, "checksums": checksums}
    write_manifest(folder / MANIFEST, FORMAT_VERSION, sealed)
    return version


def _mapped_paths(folder: Path) -> list[Path]:
    paths = (folder / name for name in (TABLE, ENCODER_DATA))
    return [p for p in paths if p.is_file() and p.stat().st_size >= MAPPED_FROM_BYTES]


def read_bundle(folder: Path) -> Bundle:
    """Reads only data, and only from inside `folder`."""
    for path in (folder / name for name in FILES):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise DamagedError(f"{path} is a link that leads out of its bundle; copy the file in")
    manifest = read_manifest(folder / MANIFEST, "bundle", FORMAT_VERSION)
    try:
        mapped = MappedFiles(_mapped_paths(folder))
        contents = _read_contents(folder, manifest)
        _check_fit(contents)
        shortcuts = _read_approximation(folder, manifest, contents.table)
        return Bundle(folder, str(manifest["model_version"]), contents, *shortcuts, mapped)
    except (ValueError, TypeError, KeyError, EOFError, safetensors.SafetensorError) as error:
        raise DamagedError(f"{folder} was not written by linkwell export: {error}") from error


def _read_contents(folder: Path, manifest: dict[str, Any]) -> Contents:
    for name in (*_DATA_FILES, *(name for name in OPTIONAL_FILES if name in manifest["checksums"])):
        verified(folder / name, manifest["checksums"])
    mode: Any = "r" if folder / TABLE in _mapped_paths(folder) else None
    facts: dict[str, Any] = safetensors.numpy.load_file(folder / _FACTS)
    probes: dict[str, Any] = safetensors.numpy.load_file(folder / _PROBES)
    reranking = None
    if _RERANKING in manifest["checksums"]:
        path = verified(folder / _RERANKING, manifest["checksums"])
        reranking = Reranking.from_arrays(safetensors.numpy.load_file(path))
    return Contents(
        model=manifest["model"],
        vocabulary=Vocabulary.from_json((folder / _NAMES).read_bytes()),
        table=np.ascontiguousarray(np.load(folder / TABLE, mode, allow_pickle=False)),
        embedding_width=manifest["embedding_width"],
        learnt_facts=facts["learnt"],
        other_known_facts=facts["other_known"],
        probes=Probes(**probes),
        metrics=manifest["metrics"],
        reranking=reranking,
        retracted_facts=facts.get("retracted", facts["learnt"][:0]),
    )


def _read_approximation(
    folder: Path, manifest: dict[str, Any], table: Floats
) -> tuple[Approximation | None, Lists | None]:
    if "approximation" not in manifest:
        return None, None
    approximation = Approximation(**manifest["approximation"])
    if approximation.int8_encoder and FAST_ENCODER not in manifest["checksums"]:
        raise ValueError(f"{FAST_ENCODER} has no checksum")
    if not approximation.probes:
        return approximation, None
    stored: dict[str, Any] = safetensors.numpy.load_file(
        verified(folder / _LISTS, manifest["checksums"])
    )
    members, centroids = (lists := Lists(**stored)).members, lists.centroids
    if not (
        members.dtype == np.int64
        and centroids.dtype == lists.strays.dtype == np.float32
        and lists.strays.shape == 2 * table.shape[1:]
        and (members.shape, centroids.shape[1:]) == (table.shape[:1], table.shape[1:])
        and 0 <= members.min() <= members.max() < len(centroids)
        and approximation.probes in range(1, len(centroids) + 1)
    ):
        raise ValueError(f"{_LISTS} does not fit the table")
    return approximation, lists


def _check_fit(contents: Contents) -> None:
    """Checksums vouch for each file, but not that the files belong together."""
    entities, relations = len(contents.vocabulary.entities), len(contents.vocabulary.relations)
    table = contents.table
    if table.dtype != np.float32 or table.ndim != 2 or len(table) != entities:
        raise ValueError(f"{TABLE} does not hold a row for each entity")
    if contents.embedding_width not in range(table.shape[1] + 1):
        raise ValueError(f"{TABLE} is narrower than its vectors")
    for facts in (contents.learnt_facts, contents.other_known_facts, contents.retracted_facts):
        if ((facts < 0) | (facts >= [entities, relations, entities])).any():
            raise ValueError(f"{_FACTS} has an id that belongs to no name")
    probes = contents.probes
    asked = (probes.entities, entities), (probes.relations, 2 * relations)
    if not (
        probes.answers.ndim == 2
        and probes.answers.size
        and probes.answers.shape == probes.scores.shape
        and probes.entities.shape == probes.relations.shape == probes.answers.shape[:1]
        and all(
            ids.dtype == np.int64 and 0 <= ids.min() <= ids.max() < count
            for ids, count in (*asked, (probes.answers, entities))
        )
    ):
        raise ValueError(f"{_PROBES} does not fit the names")
    if any(((ids < 0) | (ids >= entities)).any() for ids in contents.vocabulary.types.members):
        raise ValueError(f"{_NAMES} gives a type to an id that belongs to no name")
