"""Prints results for people."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from linkwell.cli.terminal import say
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.rules.evidence import NO_EVIDENCE, Evidence
from linkwell_core.system.durations import format_duration

if TYPE_CHECKING:
    from linkwell_core.evaluation.metrics import Metrics
    from linkwell_core.evaluation.results import Evaluation
    from linkwell_serving.bench.sizing import Sizing
    from linkwell_serving.types import Entity, Explanation, Prediction, RelationPrediction
    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.runs.storage import RerankingResult, TrainingResult
    from linkwell_training.search.searching import SearchResult
    from linkwell_training.search.trial import Trial

_LEADERS = 5
_METHODS = {"propagation": "propagation", "cell": "the cell", "both": "propagation with the cell"}


def print_sizing(sizing: Sizing) -> None:
    rows = {counted(count, "caller"): figures for count, figures in sizing.by_callers.items()}
    rows |= {f"{rate:,} calls a second": figures for rate, figures in sizing.by_rate.items()}
    say("answers/s    p50 ms    p99 ms   failed  under")
    for load, figures in rows.items():
        waits = (f"{ms:>10,.2f}" if ms else " " * 10 for ms in (figures.median_ms, figures.p99_ms))
        say(f"{figures.answers_per_second:>9,.0f}{''.join(waits)}{figures.failed:>9,}  {load}")
    say()
    say(
        f"The server started in {sizing.start_seconds:.1f} s and holds "
        f"{sizing.memory_bytes / 1e6:,.0f} MB. "
        f"It shared {counted(sizing.cores, 'core')} with its callers."
    )


def print_training(result: TrainingResult) -> None:
    _print_figures(result)
    for warning in result.warnings:
        say(f"Warning: {warning}")


def _print_figures(result: TrainingResult) -> None:
    summary = f"Trained {_epochs(result.epochs)} in {format_duration(result.seconds)}"
    if result.stopped_early:
        summary += ", until validation stopped improving"
    if not result.evaluations:
        say(f"{summary}. No facts were held out, so there are no metrics.")
        return
    if result.valid_mrr is None or result.best_epoch is None:
        say(f"{summary}. So few facts are held out that these metrics say little.")
    else:
        say(f"{summary}. Validation chose epoch {math.ceil(result.best_epoch)}.")
    if result.reranking:
        say(_reranking_in_words(result.reranking))
    suffix = ", without re-ranking" if result.reranking and result.reranking.is_on else ""
    rows = {}
    for split, evaluation in result.evaluations.items():
        name = f"{split}, {counted(evaluation.facts, 'fact')}"
        rows[name + suffix] = evaluation.without_reranking or evaluation.as_served
        if evaluation.without_reranking:
            rows[f"{name}, re-ranked"] = evaluation.as_served
    if (main := result.main_evaluation) and main.details:
        rows[f"{main.split}, by the most frequent answers alone"] = main.details.baseline
    _print_metrics(rows, "as served")
    say()
    if result.finished_on_facts:
        say(f"After measuring, the model was finished on all {result.finished_on_facts:,} facts.")


def _reranking_in_words(result: RerankingResult) -> str:
    mined = f"Mined {counted(result.rules, 'rule')}."
    if not result.fitting_facts:
        return f"{mined} There are too few validation facts for re-ranking or probabilities."
    if result.before is None or result.after is None:
        return f"{mined} Re-ranking is off, as asked."
    change = (
        f"on validation facts that it was not fitted on, it took MRR from {result.before.mrr:.3f} "
        f"to {result.after.mrr:.3f}"
    )
    if result.is_on:
        return f"{mined} Re-ranking is on: {change}."
    return f"{mined} Re-ranking is off: {change}, which is no gain beyond chance."


def print_search(result: SearchResult) -> None:
    if any(trial.status == "complete" for trial in result.trials):
        _print_leaders(result)
    print_training(result.training)


def _print_leaders(result: SearchResult) -> None:
    best_of_each: dict[int, Trial] = {}
    complete = [trial for trial in result.trials if trial.status == "complete"]
    for trial in complete:
        best_of_each.setdefault(trial.candidate, trial)
    summary = f"{counted(len(complete), 'trial')} of {counted(len(best_of_each), 'candidate')}"
    if failed := len(result.trials) - len(complete):
        summary += f", and {failed:,} that failed"
    say(f"Ran {summary}; with the winner's training, {format_duration(result.seconds)}.")
    # The leaders, and then the best of each family that is not among them.
    seen = set()
    say()
    say("rank  valid MRR  trained  model")
    for rank, trial in enumerate(best_of_each.values(), 1):
        if rank <= _LEADERS or trial.settings.family not in seen:
            about = f"{trial.settings.model}: {result.descriptions[trial.number]}"
            trained = format_duration(trial.training_seconds)
            say(f"{rank:>4}  {trial.mrr:9.3f}  {trained:>7}  {about}")
        seen.add(trial.settings.family)
    say()
    scores = [trial.mrr for trial in best_of_each.values()]
    if scores != sorted(scores, reverse=True):
        say("Where scores are as close as chance, longer trials and defaults rank first.")
    say(f"Every trial is in {result.leaderboard}, and plotted in {result.plot}.")
    say(f"The winner is {result.winner.model}.")


def print_alignment(result: AlignmentResult) -> None:
    if result.cell_trials:
        say(f"Tried {counted(len(result.cell_trials), 'cell')} briefly, on hidden seed pairs.")
        say()
        say("Hits@1  cell")
        for cell, hits_at_1 in result.cell_trials[:_LEADERS]:
            say(f"{hits_at_1:6.3f}  {cell}")
        say()
    say(f"Aligned by {_METHODS[result.method]} in {format_duration(result.seconds)}.")
    if result.checks:
        checks = {_METHODS[method]: metrics for method, metrics in result.checks.items()}
        _print_metrics(checks, "on hidden seed pairs")
    if result.reference and result.reference_before_balancing:
        rows = {
            "as matched": result.reference,
            "before balancing": result.reference_before_balancing,
        }
        _print_metrics(rows, "on the reference pairs")
    say()
    say(
        f"Wrote a match for {result.count:,} left entities to {result.matches}; "
        f"{result.likely:,} score 0.5 or more, and so are likely right."
    )


def print_evaluation(evaluation: Evaluation) -> None:
    say(f"Filtered ranks of {counted(evaluation.facts, 'fact')} ({evaluation.split}).")
    if unknown := evaluation.facts_with_unknown_names:
        say(f"Counted as missed: {counted(unknown, 'fact')} with a name that is not in training.")
    plain = evaluation.without_reranking
    rows = {"model alone": evaluation.overall}
    rows["as served, without re-ranking"] = plain or evaluation.as_served
    rows |= {"as served, re-ranked": evaluation.as_served} if plain else {}
    if evaluation.details:
        rows["the most frequent answers alone"] = evaluation.details.baseline
    _print_metrics(rows)
    if (error := evaluation.calibration_error) is not None:
        other = evaluation.calibration_error_without_reranking
        also = "" if other is None else f", and {other:.3f} without re-ranking"
        say()
        say(f"The top answer's probability has a calibration error of {error:.3f}{also}.")
    _print_metrics(evaluation.by_side, "model alone, by side")
    _print_metrics(evaluation.by_category, "model alone, by category")
    _print_metrics(evaluation.by_relation, "model alone, by relation")


def print_predictions(predictions: list[Prediction]) -> None:
    say("rank     score  probability  entity")
    for rank, (entity, score, probability, known, evidence, label) in enumerate(predictions, 1):
        chance = "known" if known else "" if probability is None else f"{probability:.3f}"
        say(f"{rank:>4}  {score:>8.3f}  {chance:>11}  {_labelled(entity, label)}")
        if evidence is not None:
            _print_evidence(evidence, " " * 6)


def print_relations(predictions: list[RelationPrediction]) -> None:
    say("rank     score  relation")
    for rank, (relation, score, known, label) in enumerate(predictions, 1):
        say(f"{rank:>4}  {score:>8.3f}  {_labelled(relation, label)}{'  [known]' * known}")


def print_entities(entities: list[Entity]) -> None:
    if not entities:
        say("No entity matches.")
        return
    is_similar = entities[0].similarity is not None
    say(f"{'cosine  ' * is_similar}  facts  entity")
    for name, label, types, fact_count, similarity in entities:
        kinds = f"  [{', '.join(types)}]" if types else ""
        cosine = f"{similarity:6.3f}  " if is_similar else ""
        say(f"{cosine}{fact_count:7,}  {_labelled(name, label)}{kinds}")


def _labelled(name: str, label: str | None) -> str:
    return f"{label} ({name})" if label and label != name else name


def print_explanation(fact: Fact, explanation: Explanation) -> None:
    _, probability, rank, known = explanation.triple
    if rank is None:
        standing = "is never offered: it was retracted, or its relation links nothing to itself"
    elif known:
        standing = "is a known fact"
    else:
        standing = f"is answer {rank:,} for its head and relation, counting known facts"
        standing += "" if probability is None else f", with probability {probability:.3g}"
    say(f"({', '.join(fact)}) {standing}.")
    _print_evidence(explanation.evidence, " " * 2)


def _print_evidence(evidence: Sequence[Evidence], indent: str) -> None:
    for line in [*map(str, evidence)] or [NO_EVIDENCE]:
        say(f"{indent}{line}")


def _epochs(epochs: float) -> str:
    return counted(int(epochs), "epoch") if epochs == int(epochs) else f"{epochs:.1f} epochs"


def _print_metrics(rows: dict[str, Metrics], title: str = "") -> None:
    # Names go last, so that long ones cannot push the numbers out of line.
    say()
    say(f"   MRR  Hits@1  Hits@3  Hits@10  queries  {title}".rstrip())
    for name, m in rows.items():
        hits = f"{m.hits_at_1:6.3f}  {m.hits_at_3:6.3f}  {m.hits_at_10:7.3f}"
        say(f"{m.mrr:6.3f}  {hits}  {m.queries:7,}  {name}")
