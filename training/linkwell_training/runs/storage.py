"""The run format: a folder with enough to resume training or to export."""

import hashlib
import io
import json
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import msgspec
import pyarrow.parquet
import safetensors
import safetensors.numpy
import safetensors.torch

from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, digest, read_manifest, verified, write_manifest
from linkwell_core.errors import DamagedError, InputError
from linkwell_core.graph.attributes import as_table
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.journal.marks import Mark
from linkwell_core.system.files import FolderKind, new_file, write_bytes
from linkwell_training.data.dataset import Dataset
from linkwell_training.models.building import model_from
from linkwell_training.models.joined import AnyModel
from linkwell_training.models.model import Weights
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.settings import Settings

MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"  # the state to resume from; removed once the run is complete
VALIDATED = "measured.safetensors"  # the weights that validation chose
FINAL = "finished.safetensors"  # those weights, trained further on the held-out facts too
RERANKING = "reranking.safetensors"  # the rules and networks that go with the validated weights
SEARCH = "search.json"  # in a run that a search made, or is making
REPORT = "report.html"
_NAMES = "names.json"
_SPLITS = "splits.safetensors"
_RETRACTED = "retracted.json"
_ATTRIBUTES = "attributes.parquet"  # if there are any
_RESULT = "result.json"
REPLACEMENT = "replacement"  # a folder, in which --force makes the run that will replace this one
DATA_FILES = (_NAMES, _SPLITS, _RETRACTED, _ATTRIBUTES)
FILES = (MANIFEST, *DATA_FILES, CHECKPOINT, VALIDATED, FINAL, RERANKING, REPORT, _RESULT)
RUN = FolderKind("run", FILES, [MANIFEST])

Stored = TypeVar("Stored")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lineage:
    """Of an update: the run that it continues, and what the first of its line took."""

    parent: str  # that run's identity
    seconds: float
    epochs: float
    learning_rate: float
    changed_since_fit: float  # the share of facts, since the rules were mined; 0 mines them anew
    journal: Mark | None = None  # how far the line has learnt from one


class _Manifest(msgspec.Struct, rename={"auto_held_out": "borrowed"}):
    settings: Settings
    columns: str | None
    auto_held_out: tuple[str, ...]
    lineage: Lineage | None
    target: int | None
    notes: tuple[str, ...]
    checksums: dict[str, str]


def as_stored(record: object) -> Any:
    return msgspec.to_builtins(record, str_keys=True, enc_hook=float)  # for NumPy's floats


def from_stored(stored: dict[str, Any], kind: type[Stored], path: Path) -> Stored:
    try:
        return msgspec.convert(stored, kind, str_keys=True)
    except msgspec.ValidationError as error:  # such as a model that came later
        raise InputError(f"{path} needs a newer linkwell: {error}") from error


@dataclass(frozen=True)
class Run:
    path: Path
    settings: Settings
    dataset: Dataset
    columns: str | None  # as given to --columns
    # Ties weights to these settings, names and splits.
    identity: str
    lineage: Lineage | None = None

    @classmethod
    def create(
        cls,
        path: Path,
        settings: Settings,
        dataset: Dataset,
        columns: str | None,
        lineage: Lineage | None = None,
    ) -> Self:
        """Start a run in the existing folder `path`, in place of any earlier one."""
        for name in FILES:
            (path / name).unlink(missing_ok=True)
        write_bytes(path / _NAMES, dataset.vocabulary.to_json())
        write_bytes(path / _SPLITS, pack_arrays(dataset.splits))
        write_bytes(path / _RETRACTED, json.dumps(dataset.retracted).encode())
        if len(dataset.attributes):
            pyarrow.parquet.write_table(dataset.attributes, packed := io.BytesIO())
            write_bytes(path / _ATTRIBUTES, packed.getvalue())
        notes = tuple(note.encode(errors="backslashreplace").decode() for note in dataset.notes)
        sums = {name: checksum(path / name) for name in DATA_FILES if (path / name).exists()}
        splits = dataset.auto_held_out
        manifest = _Manifest(settings, columns, splits, lineage, dataset.target, notes, sums)
        write_manifest(path / MANIFEST, as_stored(manifest))
        digested = digest(read_manifest(path / MANIFEST, "run"))
        return cls(path, settings, dataset, columns, digested, lineage)

    @classmethod
    def open(cls, path: Path) -> Self:
        if (path / REPLACEMENT).is_dir():
            log.warning(
                "%s is the run from before --force; the new one, in %s, is not complete",
                path,
                path / REPLACEMENT,
            )
        if (path / SEARCH).is_file() and not (path / MANIFEST).is_file():
            raise InputError(
                f"the search in {path} has not chosen a model yet; continue it with "
                "linkwell search --resume"
            )
        stored = read_manifest(path / MANIFEST, "run")
        manifest = from_stored(stored, _Manifest, path)
        names, splits, retracted = (verified(path / n, manifest.checksums) for n in DATA_FILES[:3])
        attributes = as_table([])
        if _ATTRIBUTES in manifest.checksums:
            attributes = pyarrow.parquet.ParquetFile(
                verified(path / _ATTRIBUTES, manifest.checksums)
            ).read()
        dataset = Dataset(
            Vocabulary.from_json(names.read_bytes()),
            auto_held_out=manifest.auto_held_out,
            target=manifest.target,
            retracted=tuple(map(Fact._make, json.loads(retracted.read_bytes()))),
            notes=manifest.notes,
            attributes=attributes,
            **cast(Any, safetensors.numpy.load_file(splits)),
        )
        identity = digest(stored)
        return cls(path, manifest.settings, dataset, manifest.columns, identity, manifest.lineage)

    @property
    def name(self) -> str:
        """Of the folder that the user chose."""
        path = self.path.resolve()
        return path.parent.name if path.name == REPLACEMENT else path.name

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def save_tensors(self, name: str, tensors: Weights, state: Any = None) -> None:
        """Write CPU tensors, and JSON `state` that must stay in step with them."""
        text = json.dumps(state)
        seal = {"state": text, "sha256": self._seal(tensors, text)}
        with new_file(self.path / name, force=True) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would let only the owner read
            try:
                safetensors.torch.save_file(tensors, scratch, {"linkwell": json.dumps(seal)})
            except safetensors.SafetensorError as error:  # which gives a full disk only as text
                if not (found := re.search(r"os error (\d+)", str(error))):
                    raise
                raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
            scratch.chmod(mode)

    def load_tensors(self, name: str) -> tuple[Weights, Any]:
        path = self.path / name
        if not path.is_file():
            raise DamagedError(f"{path} is missing")
        try:
            with safetensors.safe_open(path, "pt") as file:
                seal = json.loads((file.metadata() or {})["linkwell"])
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            is_whole = seal["sha256"] == self._seal(tensors, seal["state"])
        except (safetensors.SafetensorError, KeyError, ValueError):
            is_whole = False
        if not is_whole:
            raise DamagedError(f"{path} is damaged or belongs to another run")
        return tensors, json.loads(seal["state"])

    def load_model(self, name: str) -> AnyModel:
        """The VALIDATED or FINAL model, on the CPU."""
        result = self.result()
        if result.best_epoch is None:
            command = "search" if self.has(SEARCH) else "update" if self.lineage else "train"
            remedy = (
                "it diverged first; train again with a lower learning_rate"
                if result.status == "diverged"
                else f"continue it with linkwell {command} --resume"
            )
            raise InputError(f"{self.path} has no usable weights: {remedy}")
        return model_from(self.load_tensors(name)[0], self.settings, self.dataset.vocabulary)

    def save_reranking(self, reranking: Reranking) -> None:
        self.save_tensors(RERANKING, *reranking.to_stored())

    def load_reranking(self) -> Reranking | None:
        """None if the run stopped before it had any."""
        if self.result().reranking is None:
            return None
        relation_count = len(self.dataset.vocabulary.relations)
        return Reranking.from_stored(*self.load_tensors(RERANKING), relation_count)

    def save_result(self, result: TrainingResult) -> None:
        write_manifest(self.path / _RESULT, as_stored(result))

    def result(self) -> TrainingResult:
        if not self.has(_RESULT):
            return TrainingResult()
        return from_stored(read_manifest(self.path / _RESULT, "run"), TrainingResult, self.path)

    def _seal(self, tensors: Weights, state: str) -> str:
        seal = hashlib.sha256(f"{self.identity}{state}".encode())
        for name in sorted(tensors):
            seal.update(f"{name}{tuple(tensors[name].shape)}".encode())
            seal.update(tensors[name].numpy().data)
        return seal.hexdigest()
