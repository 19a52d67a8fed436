"""The bundle format: a folder of data with all that serving needs."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from linkwell_core.arrays import Floats, Ids, pack_arrays
from linkwell_core.errors import DamagedError
from linkwell_core.manifest import checksum, digest, read_manifest, verified, write_manifest
from linkwell_core.reranking.stored import Reranking
from linkwell_core.vocabulary import Vocabulary

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
_TABLE = "table.npy"
_NAMES = "names.json"
_FACTS = "facts.safetensors"
_PROBES = "probes.safetensors"
_RERANKING = "reranking.safetensors"  # not in format 1
_DATA_FILES = (ENCODER, _TABLE, _NAMES, _FACTS, _PROBES)
FILES = (MANIFEST, *_DATA_FILES, _RERANKING)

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
        return np.concatenate([self.learnt_facts, self.other_known_facts])


@dataclass(frozen=True)
class Bundle:
    path: Path
    model_version: str
    contents: Contents


def write_bundle(folder: Path, contents: Contents) -> None:
    """Complete a `folder` that already holds the encoder."""
    facts = {
        "learnt": contents.learnt_facts,
        "other_known": contents.other_known_facts,
        "retracted": contents.retracted_facts,
    }
    np.save(folder / _TABLE, contents.table, allow_pickle=False)
    (folder / _NAMES).write_bytes(contents.vocabulary.to_json())
    (folder / _FACTS).write_bytes(pack_arrays(facts))
    (folder / _PROBES).write_bytes(pack_arrays(asdict(contents.probes)))
    checksums = {name: checksum(folder / name) for name in _DATA_FILES}
    if contents.reranking:
        (folder / _RERANKING).write_bytes(pack_arrays(contents.reranking.to_arrays()))
        checksums[_RERANKING] = checksum(folder / _RERANKING)
    manifest = {
        "model": contents.model,
        "model_version": digest(checksums)[:12],
        "embedding_width": contents.embedding_width,
        "metrics": contents.metrics,
        "checksums": checksums,
    }
    write_manifest(folder / MANIFEST, FORMAT_VERSION, manifest)


def read_bundle(folder: Path) -> Bundle:
    """Reads only data, and only from inside `folder`."""
    for path in (folder / name for name in FILES):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise DamagedError(f"{path} is a link that leads out of its bundle; copy the file in")
    manifest = read_manifest(folder / MANIFEST, "bundle", FORMAT_VERSION)
    try:
        contents = _read_contents(folder, manifest)
        _check_fit(contents)
        return Bundle(folder, str(manifest["model_version"]), contents)
    except (ValueError, TypeError, KeyError, EOFError, safetensors.SafetensorError) as error:
        raise DamagedError(f"{folder} was not written by linkwell export: {error}") from error


def _read_contents(folder: Path, manifest: dict[str, Any]) -> Contents:
    for name in _DATA_FILES:
        verified(folder / name, manifest["checksums"])
    facts: dict[str, Any] = safetensors.numpy.load_file(folder / _FACTS)
    probes: dict[str, Any] = safetensors.numpy.load_file(folder / _PROBES)
    reranking = None
    if _RERANKING in manifest["checksums"]:
        path = verified(folder / _RERANKING, manifest["checksums"])
        reranking = Reranking.from_arrays(safetensors.numpy.load_file(path))
    return Contents(
        model=manifest["model"],
        vocabulary=Vocabulary.from_json((folder / _NAMES).read_bytes()),
        table=np.load(folder / _TABLE, allow_pickle=False),
        embedding_width=manifest["embedding_width"],
        learnt_facts=facts["learnt"],
        other_known_facts=facts["other_known"],
        probes=Probes(**probes),
        metrics=manifest["metrics"],
        reranking=reranking,
        retracted_facts=facts.get("retracted", facts["learnt"][:0]),
    )


def _check_fit(contents: Contents) -> None:
    """Checksums vouch for each file, but not that the files belong together."""
    entities, relations = len(contents.vocabulary.entities), len(contents.vocabulary.relations)
    table, facts = contents.table, np.concatenate([contents.known_facts, contents.retracted_facts])
    if table.dtype != np.float32 or table.ndim != 2 or len(table) != entities:
        raise ValueError(f"{_TABLE} does not hold a row for each entity")
    if ((facts < 0) | (facts >= [entities, relations, entities])).any():
        raise ValueError(f"{_FACTS} has an id that belongs to no name")
    if any(((ids < 0) | (ids >= entities)).any() for ids in contents.vocabulary.types.members):
        raise ValueError(f"{_NAMES} gives a type to an id that belongs to no name")
