"""Chooses a run, and publishes its model as a bundle."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from linkwell_core.bundle import storage as bundle
from linkwell_core.bundle.contents import Approximation, Contents
from linkwell_core.errors import InputError
from linkwell_core.graph.links import Links
from linkwell_core.io.labels import with_labels
from linkwell_core.io.records import Input
from linkwell_core.ranking.options import LoadOptions
from linkwell_core.rules.counting import Counter
from linkwell_core.system.files import new_file, new_folder
from linkwell_export.approximate.gate import approximate
from linkwell_export.onnx import write_encoder, write_network
from linkwell_export.parity import check_parity, make_probes
from linkwell_export.torchserve import SUFFIX, write_archive
from linkwell_serving.predictor import Predictor
from linkwell_training.fit.validation import Validator
from linkwell_training.models.model import Model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.reranking.building import build_reranking
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.storage import FINAL, VALIDATED, Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    bundle: Path
    run: Path
    model_version: str
    score_difference: float  # the largest seen between the bundle and PyTorch, relative
    archive: Path | None
    approximation: Approximation | None
    findings: list[str]  # on each approximation that was tried


def export(
    runs: Sequence[Path], out: Path, labels: Input | None, torchserve: bool, force: bool
) -> ExportResult:
    """Export the run with the best validation MRR. `out` appears only if it matches PyTorch."""
    if torchserve and out.suffix == SUFFIX:
        raise InputError(f"--out names the bundle, and the archive adds {SUFFIX}; leave that off")
    archive = Path(f"{out.resolve() if out.name in ('', '..') else out}{SUFFIX}")
    with (
        new_file(archive, force) if torchserve else nullcontext() as packed,
        new_folder(out, bundle.BUNDLE, force) as scratch,
    ):
        result = _export_into(scratch, runs, labels)
        if packed:
            write_archive(scratch, result.model_version, archive.stem, packed)
    return replace(result, bundle=out, archive=archive if torchserve else None)


def _export_into(folder: Path, runs: Sequence[Path], labels: Input | None) -> ExportResult:
    run = _best_run([Run.open(path) for path in runs])
    result = run.result()
    model = run.load_model(FINAL if result.finished_on_facts else VALIDATED)
    if result.status != "complete":
        log.warning("%s is %s; exporting its best weights so far", run.path, result.status)
    vocabulary, notes = run.dataset.vocabulary, list[str]()
    if labels is not None:
        vocabulary = with_labels(vocabulary, labels, notes)
    for note in notes:
        log.warning("%s", note)
    reranking, trained = _reranking(run, result), TorchScorer(model, as_exported=False)
    contents = replace(_contents(run, result, model, reranking), vocabulary=vocabulary)
    write_encoder(model, folder / bundle.ENCODER)
    for name, network in reranking.networks.items():
        write_network(network, folder / bundle.NETWORKS[name])
    bundle.write_bundle(folder, contents)
    predictor = Predictor(folder, LoadOptions(device="cpu"))
    difference = check_parity(predictor.ranker, trained, reranking, contents.learnt_facts)
    version, approximation, findings = approximate(predictor, run.dataset.joined("valid"))
    return ExportResult(folder, run.path, version, difference, None, approximation, findings)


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


def _contents(run: Run, result: TrainingResult, model: Model, reranking: Reranking) -> Contents:
    dataset = run.dataset
    learnt_splits = dataset.final_splits if result.finished_on_facts else ("train",)
    learnt = dataset.joined(*learnt_splits)
    other_splits = [split for split in dataset.known_splits if split not in learnt_splits]
    return Contents(
        model=run.settings.model,
        vocabulary=dataset.vocabulary,
        table=model.table().numpy(),
        embedding_width=model.embedding_width,
        learnt_facts=learnt,
        other_known_facts=dataset.joined(*other_splits),
        probes=make_probes(
            TorchScorer(model, as_exported=False), learnt, len(dataset.vocabulary.relations)
        ),
        metrics=_metrics(result),
        rules=reranking.rules,
        networks=reranking.layouts,
        retracted_facts=dataset.barred,
    )


def _metrics(result: TrainingResult) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split, evaluation in result.evaluations.items():
        kinds = {split: evaluation.overall}
        if evaluation.without_reranking:
            kinds[f"{split}_reranked"] = evaluation.as_served
        for prefix, values in kinds.items():
            metrics |= {f"{prefix}_{name}": value for name, value in asdict(values).items()}
    return metrics


def _reranking(run: Run, result: TrainingResult) -> Reranking:
    dataset, reranking = run.dataset, run.load_reranking()
    if reranking is None:
        log.info("%s has no rules or probabilities yet; fitting them for the bundle.", run.path)
        with torch.random.fork_rng([]):
            reranking, _ = build_reranking(
                TorchScorer(run.load_model(VALIDATED)), dataset, run.settings
            )
    if not result.finished_on_facts:
        return reranking
    # Evidence quotes the counts, so they must be those of the graph that the bundle walks.
    links = Links.of(dataset.graph(*dataset.final_splits), len(dataset.vocabulary.entities))
    return replace(reranking, rules=Counter(links).counted(reranking.rules))
