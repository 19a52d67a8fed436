"""Chooses a run, and publishes its model as a bundle."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from linkwell_core.arrays import Ids
from linkwell_core.bundle import storage as bundle
from linkwell_core.bundle.contents import Approximation, Contents
from linkwell_core.errors import InputError
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.io.labels import read_labels
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.report import Report
from linkwell_core.newcomers.placing import Placer
from linkwell_core.ranking.options import LoadOptions
from linkwell_core.rules.counting import Counter
from linkwell_core.system.clock import Clock
from linkwell_core.system.files import new_file, new_folder
from linkwell_core.system.printing import Printable
from linkwell_export.approximate.gate import approximate
from linkwell_export.onnx import write_encoder, write_networks, write_text_network
from linkwell_export.parity import check_parity, make_probes
from linkwell_export.torchserve import SUFFIX, write_archive
from linkwell_serving.predictor import Predictor
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.validation import Validator
from linkwell_training.models.joined import members_of
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.reranking.building import Plan, build_reranking, calibrated, for_new_entities
from linkwell_training.reranking.checked import learn_from_checked, read_checked
from linkwell_training.reranking.final_calibration import carry_over
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.storage import FINAL, VALIDATED, Run
from linkwell_training.side.describing import Description

_CALIBRATING_SECONDS, _NEWCOMER_SECONDS = 300, 30

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ExportResult(Printable):
    bundle: Path
    run: Path
    model_version: str
    score_difference: float  # the largest seen between the bundle and PyTorch, relative
    archive: Path | None
    approximation: Approximation | None
    findings: list[str]  # on the checked facts, and on each approximation that was tried

    def lines(self) -> Iterator[str]:
        yield (
            f"Exported {self.run} to {self.bundle}, model version {self.model_version}. "
            f"Its scores match PyTorch's to {self.score_difference:.0e}."
        )
        yield from self.findings
        if self.archive:
            yield f"Wrote the TorchServe archive {self.archive}."


class Extras(NamedTuple):
    """Files that add to what the run has."""

    labels: Input | None
    checked: Input | None
    encoding: str | None


def export(
    runs: Sequence[Path],
    out: Path,
    extras: Extras,
    torchserve: bool,
    force: bool,
) -> ExportResult:
    """Export the run with the best validation MRR. `out` appears only if it matches PyTorch."""
    if torchserve and out.suffix == SUFFIX:
        raise InputError(f"--out names the bundle, and the archive adds {SUFFIX}; leave that off")
    archive = Path(f"{out.resolve() if out.name in ('', '..') else out}{SUFFIX}")
    with (
        new_file(archive, force) if torchserve else nullcontext() as packed,
        new_folder(out, bundle.BUNDLE, force) as scratch,
    ):
        result = _export_into(scratch, runs, extras)
        if packed:
            write_archive(scratch, result.model_version, archive.stem, packed)
    return replace(result, bundle=out, archive=archive if torchserve else None)


def _export_into(folder: Path, runs: Sequence[Path], extras: Extras) -> ExportResult:
    run = _best_run([Run.open(path) for path in runs])
    result = run.result()
    model = run.load_model(FINAL if result.finished_on_facts else VALIDATED)
    if result.status != "complete":
        log.warning("%s is %s; exporting its best weights so far", run.path, result.status)
    vocabulary, report, (labels, checked, encoding) = run.dataset.vocabulary, Report(), extras
    if labels is not None:
        vocabulary = vocabulary.described(read_labels(labels, vocabulary, encoding, report))
    report.log()
    verdicts = None if checked is None else read_checked(checked, encoding, vocabulary)
    learnt, others = _facts(run.dataset, result)
    knowledge = Knowledge.of(vocabulary, learnt).overlaid(others, run.dataset.barred)
    trained = TorchScorer(model)
    reranking = _reranking(run, result, trained, knowledge)
    findings = [learn_from_checked(reranking, trained, knowledge, verdicts)] if verdicts else []
    placer = Placer.fitted(trained, knowledge)
    del knowledge
    trained = TorchScorer(model, as_exported=False)
    contents = Contents(
        model=" + ".join(run.settings.of_member(own.number).model for own in members_of(model)),
        vocabulary=replace(
            vocabulary, attributes=Description(run.dataset).names if reranking.side else ()
        ),
        table=model.table().numpy(),
        embedding_width=model.embedding_width,
        learnt_facts=learnt,
        other_known_facts=others,
        probes=make_probes(trained, learnt, len(vocabulary.relations)),
        metrics=_metrics(result),
        rules=reranking.rules,
        networks=reranking.layouts,
        retracted_facts=run.dataset.barred,
        placer=placer,
        journal=run.lineage.journal if run.lineage else None,
        side=reranking.side,
    )
    if reranking.text_network:
        write_text_network(reranking.text_network, folder / bundle.TEXT_NETWORK)
    write_encoder(model, folder / bundle.ENCODER)
    write_networks({folder / bundle.NETWORKS[n]: own for n, own in reranking.networks.items()})
    bundle.write_bundle(folder, contents)
    predictor = Predictor(folder, LoadOptions(device="cpu"))
    difference = check_parity(predictor.ranker, trained, reranking, learnt)
    version, approximation, tried = approximate(predictor, learnt, run.dataset.joined("valid"))
    return ExportResult(
        folder, run.path, version, difference, None, approximation, findings + tried
    )


def _best_run(runs: list[Run]) -> Run:
    if not runs:
        raise InputError("give at least one run to export")
    for run in runs[1:]:
        if parts := runs[0].dataset.differences(run.dataset):
            raise InputError(
                f"{runs[0].path} and {run.path} have different {', '.join(parts)}, so their "
                "validation MRRs do not compare; export one of them"
            )
    if len(runs) == 1:
        return runs[0]
    usable = [run for run in runs if run.result().best_epoch is not None]
    if not usable:
        return runs[0]  # loading its model says why it cannot be exported
    if not len(runs[0].dataset.valid):
        raise InputError("these runs have no validation facts to choose by; export one of them")
    # Measured afresh, because a short time limit makes a run validate on fewer facts.
    validator = Validator(runs[0].dataset)

    def served_mrr(run: Run) -> float:
        reranking = run.result().reranking
        return validator.metrics(run.load_model(VALIDATED)).mrr + (
            reranking.gain if reranking else 0
        )

    return max(usable, key=served_mrr)


def _facts(dataset: Dataset, result: TrainingResult) -> tuple[Ids, Ids]:
    """Those that the exported weights have learnt from, and the others that a bundle knows."""
    learnt = dataset.final_splits if result.finished_on_facts else ("train",)
    others = (split for split in dataset.known_splits if split not in learnt)
    return dataset.joined(*learnt), dataset.joined(*others)


def _metrics(result: TrainingResult) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split, evaluation in result.evaluations.items():
        kinds = {split: evaluation.overall}
        if evaluation.without_reranking:
            kinds[f"{split}_reranked"] = evaluation.as_served
        for prefix, values in kinds.items():
            metrics |= {f"{prefix}_{name}": value for name, value in asdict(values).items()}
    return metrics


def _reranking(
    run: Run, result: TrainingResult, final: TorchScorer, knowledge: Knowledge
) -> Reranking:
    dataset, reranking = run.dataset, run.load_reranking()
    validated = TorchScorer(run.load_model(VALIDATED)) if result.finished_on_facts else final
    could_calibrate = bool(result.reranking and result.reranking.fitting_facts)
    pretender = Pretender(validated, dataset)
    with torch.random.fork_rng([]):
        if reranking is None or (could_calibrate and not reranking.calibrators):
            log.info("%s has no probabilities yet; fitting them for the bundle.", run.path)
        if reranking is None:
            reranking, _ = build_reranking(
                pretender, Plan.of(dataset, run.settings, Description(dataset))
            )
        if could_calibrate and not reranking.calibrators:
            reranking = calibrated(reranking, validated, dataset, Clock(_CALIBRATING_SECONDS))
        if run.settings.rerank and reranking.calibrators and not reranking.for_new_entities:
            log.info("Preparing the bundle for new entities.")
            seconds = max(_NEWCOMER_SECONDS, 3 * pretender.least_seconds())
            reranking = for_new_entities(reranking, pretender, Clock(seconds))
    before = reranking.ranker(validated, dataset.with_lone_facts)
    if result.finished_on_facts:
        # Evidence quotes the counts, so they must be those of the graph that the bundle walks.
        reranking = replace(reranking, rules=Counter(knowledge.base.links).counted(reranking.rules))
    if dataset.auto_held_out:
        carry_over(reranking, dataset, before, reranking.ranker(final, knowledge))
    return reranking
