"""Continues a run on a changed graph, as a new run."""

import hashlib
import logging
import math
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.io.labels import with_labels
from linkwell_core.io.records import Input
from linkwell_core.io.sources import Source, read_source
from linkwell_core.rules.counting import Counter
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_core.system.progress import OnProgress
from linkwell_training.data.near_misses import announce_new_names
from linkwell_training.data.revision import Retraction, Revision, revise
from linkwell_training.fit.hardware import check_memory, choose_device
from linkwell_training.fit.trainer import Start, Surroundings
from linkwell_training.fit.warm_start import carried_over
from linkwell_training.models.model import Model
from linkwell_training.runs.folder import Place, run_folder
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import MEASURED, RUN, Lineage, Run, TrainingResult
from linkwell_training.train import announce_data, train_run

# An update gets this many times its share of changed facts of what training afresh took.
_EFFORT_PER_CHANGE, _LEAST_EFFORT = 2.5, 0.15
_LEAST_SECONDS, _LEAST_EPOCHS = 45, 5
# The first training's rate is lowered by the effort to this power. A short update at a high rate
# only shakes the weights, and leaves the re-ranker with scores that it was not fitted on.
_RATE_EXPONENT = 1.5
# The rules and the re-ranker are kept until this share of the facts has changed.
_REFIT_FROM = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateJob:
    run: Path
    out: Path
    new_facts: Input | None
    retract: Input | None
    erase: Input | None
    retract_entities: tuple[str, ...]
    retract_relations: tuple[str, ...]
    labels: Input | None
    columns: str | None
    bounds: dict[str, object]  # time_limit and epochs, as far as they are given
    device: str
    resume: bool
    force: bool
    started: float

    @property
    def forgets(self) -> bool:
        return bool(self.erase or self.retract_entities or self.retract_relations)


def update(job: UpdateJob, on_progress: OnProgress) -> TrainingResult:
    run, out = job.run.resolve(), job.out.resolve()
    if out.is_relative_to(run) or run.is_relative_to(out):
        raise InputError("an update leaves the old run untouched; give --out another folder")
    with run_folder(job.out, RUN, job.resume, job.force) as place:
        return _update_in(place, job, on_progress)


def _update_in(place: Place, job: UpdateJob, on_progress: OnProgress) -> TrainingResult:
    device, old = choose_device(job.device), Run.open(job.run)
    # The measured weights never saw the held-out facts, so those can go on measuring.
    model, revision = old.load_model(MEASURED), _revision(job, old)
    dataset = revision.dataset
    for note in dataset.notes:
        log.warning("%s", note)
    _announce(old, revision)

    settings, lineage = _plan(job, old, revision)
    if job.forgets:
        # Notes quote names, and the old run's identity would confirm a guess at what it held.
        dataset = replace(dataset, notes=())
        lineage = replace(lineage, parent=_identity_by_weights(model, revision))
    earlier = Run.open(place.path) if place.resumes else None
    if earlier and (earlier.lineage != lineage or earlier.dataset.differences(dataset)):
        raise InputError(f"cannot resume {job.out}: it began from another run, or other changes")
    if earlier and earlier.settings != earlier.settings.updated(job.bounds):
        raise InputError(f"cannot resume {job.out} with another --time-limit or --epochs")
    if earlier and earlier.result().status == "diverged":
        raise InputError(f"cannot resume {job.out}: it diverged; train afresh")
    if earlier and (result := earlier.result()).status == "complete":
        log.info("%s is complete already", job.out)
        return result
    check_memory(settings, dataset.vocabulary, device)
    weights, new_rows = carried_over(model, old.dataset.vocabulary, revision, settings)
    rate = (earlier.settings if earlier else settings).learning_rate
    new_rate = max(1, lineage.learning_rate / rate)  # new names learn at the first training's
    start = Start(weights, revision.unseen, new_rows, new_rate)
    if lineage.changed_since_fit and (reranking := old.load_reranking()):
        rules = Counter(dataset.knowledge.base.links).counted(reranking.rules)
        reranking = replace(reranking, rules=rules)
        start = replace(start, reranking=reranking, reranking_result=old.result().reranking)

    stop = threading.Event()
    with deferred_interrupts(stop.set):
        run = earlier or Run.create(
            place.path, settings, dataset, job.columns or old.columns, lineage
        )
        return train_run(run, Surroundings(device, job.started, on_progress, stop), start=start)


def _revision(job: UpdateJob, old: Run) -> Revision:
    def read(data: Input | None) -> Source:
        return (
            Source()
            if data is None
            else read_source(data, job.columns or old.columns, is_graph=False)
        )

    def listed(data: Input | None) -> list[Fact]:
        source = read(data)
        new.notes.extend(source.notes)
        return [fact for split in source.splits.values() for fact in split]

    new = read(job.new_facts)
    names = job.retract_entities, job.retract_relations
    retraction = Retraction(listed(job.retract), *names, listed(job.erase))
    revision = revise(old.dataset, new, retraction, old.settings.seed)
    if not (revision.added or revision.erased or retraction.facts or any(names)):
        if job.erase:
            raise InputError(f"nothing would change: {job.run} has none of the facts to erase")
        raise InputError("nothing would change; give new facts, or something to retract")
    if job.labels is None:
        return revision
    notes = list(revision.dataset.notes)
    vocabulary = with_labels(revision.dataset.vocabulary, job.labels, notes)
    return replace(
        revision, dataset=replace(revision.dataset, vocabulary=vocabulary, notes=tuple(notes))
    )


def _announce(old: Run, revision: Revision) -> None:
    added, removed = counted(revision.added, "fact"), counted(revision.removed, "fact")
    log.info("Adding %s, and removing %s.", added, removed)
    if revision.erased:
        relearnt = counted(len(revision.relearnt), "entity")
        log.info("Erasing %s, and learning %s again.", counted(revision.erased, "fact"), relearnt)
    before, after = old.dataset.vocabulary, revision.dataset.vocabulary
    announce_new_names(before.entities, after.entities)
    announce_new_names(before.relations, after.relations)
    announce_data(revision.dataset)


def _identity_by_weights(model: Model, revision: Revision) -> str:
    """Tells a resumed update that it has the same start, from weights that it keeps anyway."""
    relations = model.relations.detach().numpy().tobytes()
    return hashlib.sha256(b"%d %b" % (len(revision.relearnt), relations)).hexdigest()


def _change(old: Run, revision: Revision) -> float:
    """An entity that is learnt again counts with all its facts."""
    learnt = max(revision.added, len(revision.unseen)) if revision.erased else revision.added
    return (learnt + revision.removed + 1) / len(old.dataset.train)


def _effort(old: Run, revision: Revision) -> float:
    return min(1.0, max(_LEAST_EFFORT, _EFFORT_PER_CHANGE * _change(old, revision)))


def _plan(job: UpdateJob, old: Run, revision: Revision) -> tuple[Settings, Lineage]:
    result, dataset = old.result(), revision.dataset
    first = old.lineage or Lineage("", result.seconds, result.epochs, old.settings.learning_rate, 0)
    changed, effort = first.changed_since_fit + _change(old, revision), _effort(old, revision)
    is_same = dataset.vocabulary.relations.names == old.dataset.vocabulary.relations.names
    changed = changed if is_same and changed < _REFIT_FROM else 0
    settings = replace(
        old.settings,
        time_limit=None if "epochs" in job.bounds else max(_LEAST_SECONDS, effort * first.seconds),
        epochs=max(_LEAST_EPOCHS, math.ceil(first.epochs * (1 if job.bounds else 2 * effort))),
        learning_rate=effort**_RATE_EXPONENT * first.learning_rate,
    ).updated(job.bounds)
    return settings, replace(first, parent=old.identity, changed_since_fit=changed)
