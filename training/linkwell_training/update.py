"""Continues a run on a changed graph, as a new run."""

import hashlib
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from linkwell_core.errors import InputError
from linkwell_core.graph.attributes import merged
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.io.labels import read_labels
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.parts import Beside
from linkwell_core.io.report import Report
from linkwell_core.io.sources import Source, read_source
from linkwell_core.rules.counting import Counter
from linkwell_training.data.dataset import announce_data
from linkwell_training.data.live_changes import LiveChanges, opened_journal
from linkwell_training.data.near_misses import announce_new_names
from linkwell_training.data.revision import Retraction, Revision, revise
from linkwell_training.fit.warm_start import WarmStart, carried_over
from linkwell_training.models.joined import AnyModel, members_of
from linkwell_training.phases.trainer import train_run
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import UpdateOptions
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import VALIDATED, Lineage, Run
from linkwell_training.side import reading

if TYPE_CHECKING:
    from linkwell_core.journal.database import Journal

# An update gets this many times its share of changed facts of what training afresh took.
_EFFORT_PER_CHANGE, _LEAST_EFFORT = 2.5, 0.15
_LEAST_SECONDS, _LEAST_EPOCHS = 45, 5
# The first training's rate is lowered by the effort to this power. A short update at a high rate
# only shakes the weights, and leaves the re-ranker with scores that it was not fitted on.
_RATE_EXPONENT = 1.5
# The rules and the re-ranker are kept until this share of the facts has changed.
_REFIT_FROM = 0.2

log = logging.getLogger(__name__)


def update(job: Job, path: Path, new_facts: Input | None, asked: UpdateOptions) -> TrainingResult:
    old, out = path.resolve(), job.out.resolve()
    if out.is_relative_to(old) or old.is_relative_to(out):
        raise InputError("an update leaves the old run untouched; give --out another folder")
    with job.opened(), opened_journal(asked.journal) as journal:
        return _update(job, Run.open(path), new_facts, asked, journal)


def _update(
    job: Job, old: Run, new_facts: Input | None, asked: UpdateOptions, journal: "Journal | None"
) -> TrainingResult:
    earlier, columns = job.earlier_run(), asked.columns or old.columns
    # The validated weights never saw the held-out facts, so those can go on measuring.
    model, live = old.load_model(VALIDATED), LiveChanges.of(journal, old, earlier)
    revision = _revision(old, new_facts, asked, live, is_resumed=earlier is not None)
    _announce(old, revision)
    dataset, (settings, lineage) = revision.dataset, _plan(job, old, revision)
    lineage = replace(lineage, journal=live.mark or lineage.journal)
    if forgets := asked.erase or asked.retract_entities or asked.retract_relations:
        # Notes quote names, and the old run's identity would confirm a guess at what it held.
        dataset = replace(dataset, notes=())
        lineage = replace(lineage, parent=_identity_by_weights(model, revision))
    if earlier and (earlier.lineage != lineage or earlier.dataset.differences(dataset)):
        raise job.cannot_resume("it began from another run, or other changes")
    run = earlier or job.new_run(settings, dataset, columns, lineage)

    weights, new_rows = carried_over(model, old.dataset.vocabulary, revision, settings)
    # New names learn at the first training's rate.
    new_rate, kept = max(1, lineage.learning_rate / run.settings.learning_rate), None
    found, reranking = old.result().reranking, old.load_reranking()
    reader = reading.Reader.after(old.dataset, reranking.side) if reranking else None
    # A category may be a name to forget, and a text model may have learnt a fact by heart.
    if lineage.changed_since_fit and found and reranking and not (forgets and reranking.side):
        rules = Counter(dataset.knowledge.base.links).counted(reranking.rules)
        side = reading.carried_over(reranking.side, reranking.text_network, reader, dataset)
        kept = replace(reranking, rules=rules, side=side), found
    start = WarmStart(weights, revision.unseen, new_rows, new_rate, kept, reader)
    result = train_run(job, run, start=start)
    live.erase()
    return result


def _revision(
    old: Run, new_facts: Input | None, asked: UpdateOptions, live: LiveChanges, is_resumed: bool
) -> Revision:
    def read(data: Input | None, purpose: Literal["add", "remove"]) -> Source:
        beside = Beside(old.dataset.vocabulary, purpose, old.columns)
        return Source() if data is None else read_source(data, asked, beside)

    def listed(data: Input | None) -> list[Fact]:
        source = read(data, "remove")
        new.report.notes.extend(source.report.remarks)
        return [fact for split in source.splits.values() for fact in split]

    new = read(new_facts, "add")
    names = asked.retract_entities, asked.retract_relations
    retraction = Retraction(listed(asked.retract), *names, listed(asked.erase))
    new, retraction = live.joined(new, retraction, old.dataset, is_resumed)
    revision = revise(old.dataset, new, retraction, old.settings.seed)
    if not (
        revision.added
        or revision.erased
        or retraction.facts
        or any(names)
        or live.count
        or is_resumed
    ):
        if live.mark and not asked.erase:
            raise InputError(f"nothing would change: {old.path} has learnt all of the journal")
        if asked.erase:
            raise InputError(f"nothing would change: {old.path} has none of the facts to erase")
        raise InputError("nothing would change; give new facts, or something to retract")
    if asked.labels is None:
        return revision
    dataset, report = revision.dataset, Report()
    described = read_labels(asked.labels, dataset.vocabulary, asked.encoding, report)
    dataset = replace(
        dataset,
        vocabulary=dataset.vocabulary.described(described),
        notes=(*dataset.notes, *report.remarks),
        attributes=merged(
            [[dataset.attributes], described.attributes], dataset.vocabulary.entities.names
        ),
    )
    return replace(revision, dataset=dataset)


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


def _identity_by_weights(model: AnyModel, revision: Revision) -> str:
    """Tells a resumed update that it has the same start, from weights that it keeps anyway."""
    relations = members_of(model)[0].model.relations.detach().numpy().tobytes()
    return hashlib.sha256(b"%d %b" % (len(revision.relearnt), relations)).hexdigest()


def _plan(job: Job, old: Run, revision: Revision) -> tuple[Settings, Lineage]:
    result, dataset = old.result(), revision.dataset
    first = old.lineage or Lineage("", result.seconds, result.epochs, old.settings.learning_rate, 0)
    # An entity that is learnt again counts with all its facts.
    learnt = max(revision.added, len(revision.unseen)) if revision.erased else revision.added
    change = (learnt + revision.removed + 1) / len(old.dataset.train)
    effort = min(1.0, max(_LEAST_EFFORT, _EFFORT_PER_CHANGE * change))
    changed = first.changed_since_fit + change
    is_same = dataset.vocabulary.relations.names == old.dataset.vocabulary.relations.names
    changed = changed if is_same and changed < _REFIT_FROM else 0
    settings = structs.replace(
        old.settings,
        time_limit=None if "epochs" in job.chosen else max(_LEAST_SECONDS, effort * first.seconds),
        epochs=max(_LEAST_EPOCHS, math.ceil(first.epochs * (1 if job.chosen else 2 * effort))),
        learning_rate=effort**_RATE_EXPONENT * first.learning_rate,
    ).updated(job.chosen)
    return settings, replace(first, parent=old.identity, changed_since_fit=changed)
