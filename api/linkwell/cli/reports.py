"""Prints results for people."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from linkwell.cli.terminal import say
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.ranking.rankings import in_digits
from linkwell_core.rules.evidence import NO_EVIDENCE, Evidence
from linkwell_core.system.durations import format_duration

if TYPE_CHECKING:
    from linkwell_core.evaluation.metrics import Metrics
    from linkwell_core.evaluation.results import Evaluation
    from linkwell_core.io.summary import Summary
    from linkwell_serving.bench.sizing import Sizing
    from linkwell_serving.bulk.suggesting import SuggestResult
    from linkwell_serving.types import Entity, Explanation, Prediction, RelationPrediction
    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.audit.auditing import AuditResult
    from linkwell_training.runs.results import TrainingResult
    from linkwell_training.search.searching import SearchResult
    from linkwell_training.search.trial import Trial

_BEST_SHOWN = 5
_MEASURES = "MRR is the mean of 1 / the right answer's rank. Hits@k is the share in the top k."
_METHODS = {
    "propagation": "propagation (matching neighbours)",
    "cell": "the cell (learnt vectors)",
    "both": "propagation with the cell",
}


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


def print_summary(summary: Summary) -> None:
    for line in summary.lines():
        say(line)
    for title, lines in (
        ("Set aside, or not used:", summary.notes),
        ("Warnings:", summary.warnings),
    ):
        say(title if lines else f"{title} none.")
        for line in lines:
            say(f"  {line}")


def print_training(result: TrainingResult) -> None:
    from linkwell_training.report.summary import summary

    for line in summary(result):
        say(line)
    if evaluation := result.main_evaluation:
        say()
        _print_answers(evaluation)
        say()
    if result.finished_on_facts:
        say(
            "After measuring, the model also learnt the facts that linkwell had held out: "
            f"{result.finished_on_facts:,} in all."
        )
    for warning in result.warnings:
        say(f"Warning: {warning}")


def _print_answers(evaluation: Evaluation) -> None:
    kinds = {"test": "test fact", "valid": "validation fact"}  # or else it is a file's name
    facts = counted(evaluation.facts, kinds.get(evaluation.split, "fact"))
    say(f"Measured on {facts}, by asking for the tail and the head of each.")
    say(_MEASURES)
    if unknown := evaluation.facts_with_unknown_names:
        say(f"Counted as missed: {counted(unknown, 'fact')} with a name that is not in training.")
    if evaluation.split == "valid":
        say("Re-ranking is left out, since it is fitted on validation facts.")
    rows = {"linkwell's answers": evaluation.as_served}
    if evaluation.without_reranking:
        rows["without re-ranking"] = evaluation.without_reranking
    rows["baseline: the relation's most frequent answers"] = evaluation.details.baseline
    _print_metrics(rows)


def print_search(result: SearchResult) -> None:
    if any(trial.status == "complete" for trial in result.trials):
        _print_trials(result)
    print_training(result.training)


def _print_trials(result: SearchResult) -> None:
    best_of_each: dict[int, Trial] = {}
    complete = [trial for trial in result.trials if trial.status == "complete"]
    for trial in complete:
        best_of_each.setdefault(trial.candidate, trial)
    summary = f"{counted(len(complete), 'trial')} of {counted(len(best_of_each), 'configuration')}"
    if failed := len(result.trials) - len(complete):
        summary += f", and {failed:,} that failed"
    say(f"Ran {summary}. With the winner's training, that took {format_duration(result.seconds)}.")
    # The best few, and then the best of each family that is not among them.
    seen = set()
    say()
    say("rank  validation MRR  trained  model and changes to its defaults")
    for rank, trial in enumerate(best_of_each.values(), 1):
        if rank <= _BEST_SHOWN or trial.settings.family not in seen:
            about = f"{trial.settings.model}: {result.descriptions[trial.number]}"
            trained = format_duration(trial.training_seconds)
            say(f"{rank:>4}  {trial.mrr:14.3f}  {trained:>7}  {about}")
        seen.add(trial.settings.family)
    say()
    scores = [trial.mrr for trial in best_of_each.values()]
    if scores != sorted(scores, reverse=True):
        say("Some trials score well by luck, so a longer trial or a default wins a near tie.")
    say(f"Every trial is in {result.leaderboard}, and plotted in {result.plot}.")
    say()
    say(f"The winner, {result.winner.model}, was then trained in full.")


def print_alignment(result: AlignmentResult) -> None:
    if result.cell_trials:
        say(f"Tried {counted(len(result.cell_trials), 'cell')} briefly, on held-out seed pairs.")
        say()
        say("Hits@1  cell")
        for cell, hits_at_1 in result.cell_trials[:_BEST_SHOWN]:
            say(f"{hits_at_1:6.3f}  {cell}")
        say()
    say(f"Aligned by {_METHODS[result.method]} in {format_duration(result.seconds)}.")
    if result.checks:
        say(_MEASURES)
        checks = {_METHODS[method]: metrics for method, metrics in result.checks.items()}
        _print_metrics(checks, "each method, on held-out seed pairs")
    if result.reference and result.reference_before_balancing:
        rows = {
            "the matches written": result.reference,
            "before entities compete for partners": result.reference_before_balancing,
        }
        _print_metrics(rows, "on the reference pairs")
    say()
    say(
        f"Wrote a match for {result.count:,} left entities to {result.matches}; "
        f"{result.likely:,} score 0.5 or more, and so are likely right."
    )


def print_evaluation(evaluation: Evaluation) -> None:
    _print_answers(evaluation)
    say()
    if (error := evaluation.calibration_error) is not None:
        other = evaluation.calibration_error_without_reranking
        also = "" if other is None else f" ({other:.3f} without re-ranking)"
        say(f"A suggestion's probability is off by {error:.3f} on average{also}.")
        say()
    say(
        "The rest is for comparing with papers. It is of the embeddings only: nothing is re-ranked,"
    )
    say("and entities that linkwell never offers, such as the query's own, compete too.")
    _print_metrics({"embeddings only": evaluation.overall})
    _print_metrics(evaluation.by_side, "by the side asked for")
    _print_metrics(evaluation.by_category, "by kind of relation (1-n: one head has many tails)")
    _print_metrics(evaluation.by_relation, "by relation")


def print_suggestions(result: SuggestResult, out: Path) -> None:
    say("probability  suggestions")
    for level, count in result.levels.items():
        say(f"{level:.1f} or more  {count:>11,}")
    say()
    say(f"Wrote {counted(result.written, 'suggestion')} to {out}, best first.")
    if not result.written:
        say("No missing fact looks that likely. --top N lists the best that there are.")


def print_audit(result: AuditResult, out: Path) -> None:
    say("probability  facts")
    for level, count in result.levels.items():
        say(f"  under {level:.1f}  {count:>5,}")
    say()
    say("That is the chance of being true, if about 1 in 100 of the graph's facts is wrong.")
    say(f"Wrote {counted(result.written, 'fact')} to {out}, the most suspect first.")
    if result.judged < result.facts:
        say(
            f"Warning: time ran out after {result.judged:,} of {result.facts:,} facts. The others "
            "come last, with no probability; a longer --time-limit would judge them."
        )


def print_predictions(predictions: list[Prediction]) -> None:
    say("rank     score  probability  entity")
    for rank, (entity, score, probability, known, evidence, label) in enumerate(predictions, 1):
        chance = "known" if known else "" if probability is None else in_digits(probability)
        say(f"{rank:>4}  {score:>z8.3f}  {chance:>11}  {_labelled(entity, label)}")
        if evidence is not None:
            _print_evidence(evidence, " " * 6)


def print_relations(predictions: list[RelationPrediction]) -> None:
    say("rank     score  relation")
    for rank, (relation, score, known, label) in enumerate(predictions, 1):
        say(
            f"{rank:>4}  {score:>z8.3f}  {_labelled(relation, label)}{'  [known]' if known else ''}"
        )


def print_entities(entities: list[Entity]) -> None:
    if not entities:
        say("No entity matches.")
        return
    is_similar = entities[0].similarity is not None
    say(f"{'cosine  ' if is_similar else ''}  facts  entity")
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
        standing += "" if probability is None else f", with probability {in_digits(probability)}"
    say(f"({', '.join(fact)}) {standing}.")
    _print_evidence(explanation.evidence, " " * 2)


def _print_evidence(evidence: Sequence[Evidence], indent: str) -> None:
    for line in [*map(str, evidence)] or [NO_EVIDENCE]:
        say(f"{indent}{line}")


def _print_metrics(rows: dict[str, Metrics], title: str = "") -> None:
    # Names go last, so that long ones cannot push the numbers out of line.
    say()
    say(f"   MRR  Hits@1  Hits@3  Hits@10  queries  {title}".rstrip())
    for name, m in rows.items():
        hits = f"{m.hits_at_1:6.3f}  {m.hits_at_3:6.3f}  {m.hits_at_10:7.3f}"
        say(f"{m.mrr:6.3f}  {hits}  {m.queries:7,}  {name}")
