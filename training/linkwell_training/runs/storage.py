"""The run format: a folder with enough to resume training or to export."""

import hashlib
import json
import logging
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import safetensors
import safetensors.numpy
import safetensors.torch

from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, digest, read_manifest, verified, write_manifest
from linkwell_core.errors import DamagedError, InputError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.system.files import FolderKind, new_file, write_bytes
from linkwell_training.data.dataset import Dataset
from linkwell_training.models.families import Weights, model_from
from linkwell_training.models.model import Model
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.settings import Settings

MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"  # the state to resume from; removed once the run is complete
MEASURED = "measured.safetensors"  # the weights that validation chose
FINISHED = "finished.safetensors"  # those weights, trained further on the held-out facts too
RERANKING = "reranking.safetensors"  # the rules and networks that go with the measured weights
SEARCH = "search.json"  # in a run that a search made, or is making
REPORT = "report.html"
_NAMES = "names.json"
_SPLITS = "splits.safetensors"
_RETRACTED = "retracted.json"
_RESULT = "result.json"
REPLACEMENT = "replacement"  # a folder, in which --force makes the run that will replace this one
DATA_FILES = (_NAMES, _SPLITS, _RETRACTED)
FILES = (MANIFEST, *DATA_FILES, CHECKPOINT, MEASURED, FINISHED, RERANKING, REPORT, _RESULT)
RUN = FolderKind("run", FILES, [MANIFEST])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """One validation during training."""

    epoch: float
    seconds: float
    loss: float
    mrr: float


@dataclass(frozen=True)
class RerankingResult:
    rules: int
    fitting_facts: int = 0  # the validation facts that the networks were fitted on
    # As served, on validation facts that the re-ranker was not fitted on. None if it was not tried.
    before: Metrics | None = None
    after: Metrics | None = None
    is_on: bool = False
    seconds: float = 0.0

    @property
    def gain(self) -> float:
        """What serving gains in MRR."""
        return self.after.mrr - self.before.mrr if self.is_on and self.after and self.before else 0


@dataclass(frozen=True)
class SampleAnswer:
    entity: str
    probability: float | None
    is_held_out: bool
    evidence: list[str]


@dataclass(frozen=True)
class Sample:
    """A held-out query with its best answers, by label."""

    head: str
    relation: str
    held_out: list[str]
    answers: list[SampleAnswer]


@dataclass(frozen=True)
class TrainingResult:
    """Where a run stands. Every metric is of the measured weights."""

    status: Literal["unfinished", "diverged", "complete"] = "unfinished"
    seconds: float = 0.0
    epochs: float = 0.0
    best_epoch: float | None = None
    valid_mrr: float | None = None
    stopped_early: bool = False
    finished_on_facts: int | None = None
    history: list[Check] = field(default_factory=list)
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    reranking: RerankingResult | None = None
    warnings: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    @property
    def main_evaluation(self) -> Evaluation | None:
        return self.evaluations.get("test") or self.evaluations.get("valid")


@dataclass(frozen=True)
class Lineage:
    """Of an update: the run that it continues, and what the first of its line took."""

    parent: str  # that run's identity
    seconds: float
    epochs: float
    learning_rate: float
    changed_since_fit: float  # the share of facts, since the rules were mined; 0 mines them anew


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
        manifest = {
            "settings": asdict(settings),
            "columns": columns,
            "borrowed": dataset.borrowed,
            "lineage": lineage and asdict(lineage),
            "target": dataset.target,
            "notes": [note.encode(errors="backslashreplace").decode() for note in dataset.notes],
            "checksums": {name: checksum(path / name) for name in (_NAMES, _SPLITS, _RETRACTED)},
        }
        write_manifest(path / MANIFEST, manifest)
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
        manifest = read_manifest(path / MANIFEST, "run")
        names, splits = (verified(path / name, manifest["checksums"]) for name in (_NAMES, _SPLITS))
        retracted = json.loads(verified(path / _RETRACTED, manifest["checksums"]).read_bytes())
        dataset = Dataset(
            Vocabulary.from_json(names.read_bytes()),
            borrowed=tuple(manifest["borrowed"]),
            target=manifest["target"],
            retracted=tuple(map(Fact._make, retracted)),
            notes=tuple(manifest["notes"]),
            **safetensors.numpy.load_file(splits),
        )
        settings = Settings().updated(manifest["settings"])
        lineage = Lineage(**manifest["lineage"]) if manifest["lineage"] else None
        return cls(path, settings, dataset, manifest["columns"], digest(manifest), lineage)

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

    def load_model(self, name: str) -> Model:
        """The MEASURED or FINISHED model, on the CPU."""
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
        write_manifest(self.path / _RESULT, asdict(result))

    def result(self) -> TrainingResult:
        if not self.has(_RESULT):
            return TrainingResult()
        return msgspec.convert(read_manifest(self.path / _RESULT, "run"), TrainingResult)

    def _seal(self, tensors: Weights, state: str) -> str:
        seal = hashlib.sha256(f"{self.identity}{state}".encode())
        for name in sorted(tensors):
            seal.update(f"{name}{tuple(tensors[name].shape)}".encode())
            seal.update(tensors[name].numpy().data)
        return seal.hexdigest()
