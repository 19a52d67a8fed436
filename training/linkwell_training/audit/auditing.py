"""Judges each known fact of a run by a model and by paths that have not seen it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.graph.sorting import distinct_rows
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.io.output.destination import Destination
from linkwell_core.io.output.fact_files import FactFormat
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_core.ranking.network import LEAST_PROBABILITY, MOST_PROBABILITY
from linkwell_core.rules.counting import Counter
from linkwell_core.rules.evidence import DEFAULT_PATHS, Evidence
from linkwell_core.rules.explainer import Explainer
from linkwell_core.rules.mining import mine_rules
from linkwell_core.rules.paths import PathFinder
from linkwell_core.rules.rules import Rules
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import parse_duration
from linkwell_core.system.printing import Printable
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_training.audit.findings import REASONS, Findings, made_up_mistakes
from linkwell_training.audit.folds import FOLDS, blind_rankers, deal_folds
from linkwell_training.audit.suspicion import log_odds_of_truth, tell_apart
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.cores import sharing_cores
from linkwell_training.fit.hardware import choose_device
from linkwell_training.runs.options import AuditOptions
from linkwell_training.runs.storage import Run

MIN_FACTS = 200
_DEFAULT_TIME_LIMIT = 10 * 60
_MINING_SHARE = 0.1
_JUDGED_AT_ONCE, _FIRST_JUDGED = 2**14, 2**9
_MAX_MISTAKES = 12_000  # for each fold
_EXPLAINED = 2000  # of the most suspect, unless --top asks for more
_WRITTEN_AT_ONCE = 2**14
_LEVELS = (0.1, 0.5, 0.9)

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class AuditResult(Printable):
    facts: int
    judged: int  # fewer only if time ran out
    written: int
    levels: dict[float, int]  # how many facts are less likely than each of some probabilities
    seconds: float
    out: Path | None

    def lines(self) -> Iterator[str]:
        yield "probability  facts"
        for level, count in self.levels.items():
            yield f"  under {level:.1f}  {count:>5,}"
        yield ""
        yield "That is the chance of being true, if about 1 in 100 of the graph's facts is wrong."
        yield f"Wrote {counted(self.written, 'fact')} to {self.out}, the most suspect first."
        if self.judged < self.facts:
            yield (
                f"Warning: time ran out after {self.judged:,} of {self.facts:,} facts. The others "
                "come last, with no probability; a longer --time-limit would judge them."
            )


class _Verdicts(NamedTuple):
    facts: Ids  # [N, 3], the most suspect first
    probabilities: Floats  # NaN if there was no time to judge it
    # These are UNKNOWN where there is none:
    wrong_ends: Ids  # the column, in `facts`
    expected: Ids  # the entity that was expected there
    reasons: Ids

    def select(self, chosen: Ids | slice) -> "_Verdicts":
        columns: list[Any] = [column[chosen] for column in self]
        return _Verdicts(*columns)


def audit(
    path: Path, out: Destination, options: AuditOptions, clock: Clock, on_progress: OnProgress
) -> AuditResult:
    limit = parse_duration(options.time_limit or _DEFAULT_TIME_LIMIT)
    suffix, device, run = out.suffix, choose_device(options.device), Run.open(path)
    facts = distinct_rows(run.dataset.joined(*run.dataset.known_splits))
    if len(facts) < MIN_FACTS:
        raise InputError(f"{path} has {counted(len(facts), 'fact')}; an audit needs {MIN_FACTS}")
    nothing = facts[:0]
    whole = replace(
        run.dataset, train=facts, valid=nothing, test=nothing, auto_held_out=(), target=None
    )
    layout, compiling = FactFormat(whole.vocabulary, suffix), Clock()
    compile_all()
    clock = clock.limited_to(limit).having_used(-compiling.used)

    schema = _table(layout, _Verdicts(nothing, np.empty(0, np.float32), *nothing.T), []).schema
    with (
        layout.writer(out, schema) as write,
        torch.random.fork_rng([]),
        sharing_cores(on_progress) as on_progress,
    ):
        rules = _rules(run, whole, clock)
        verdicts = _judged(whole, rules, device, clock, on_progress)
        count = min(len(facts), options.top or len(facts))
        explained = verdicts.select(slice(options.top or _EXPLAINED))
        evidence = [*_evidence(whole, rules, explained, on_progress)]
        for start in range(0, count, _WRITTEN_AT_ONCE):
            part = slice(start, min(count, start + _WRITTEN_AT_ONCE))
            write(_table(layout, verdicts.select(part), evidence[part]))
    judged = int(np.isfinite(verdicts.probabilities).sum())
    levels = {level: int((verdicts.probabilities < level).sum()) for level in _LEVELS}
    return AuditResult(len(facts), judged, count, levels, clock.used, out.path)


def _rules(run: Run, whole: Dataset, clock: Clock) -> Rules:
    """Counted on all the facts. Each fold counts them again, without its own."""
    links = whole.knowledge.base.links
    if reranking := run.load_reranking():
        return Counter(links).counted(reranking.rules)
    return mine_rules(links, whole.train, torch.get_num_threads(), clock.share(_MINING_SHARE).limit)


def _judged(
    whole: Dataset, rules: Rules, device: torch.device, clock: Clock, on_progress: OnProgress
) -> _Verdicts:
    facts, knowledge, rng = whole.train, whole.knowledge, np.random.default_rng(0)
    folds, places, real = deal_folds(facts, 0), list[Ids](), list[Findings]()
    mistakes, made_up = list[Ids](), list[Floats]()
    for fold, ranker, step in blind_rankers(whole, folds, rules, device, clock, on_progress):
        hidden, learnt = rng.permutation(np.flatnonzero(folds == fold)), facts[folds != fold]
        done, size = 0, _FIRST_JUDGED
        while done < len(hidden) and size:
            places.append(hidden[done : done + size])
            real.append(Findings.of(ranker, knowledge, facts[places[-1]]))
            some = slice(max(0, _MAX_MISTAKES - done))
            sources = facts[places[-1]][some], real[-1].near_misses[some]
            wrong, replaced = made_up_mistakes(knowledge, learnt, *sources, rng)
            mistakes.append(wrong)
            made_up.append(Findings.of(ranker, knowledge, wrong, replaced).features)
            done += len(places[-1])
            size = int(np.clip(step.left * done / step.used, 0, _JUDGED_AT_ONCE))
            on_progress(Progress(f"judging part {fold + 1} of {FOLDS}", done / len(hidden)))
    judged, wrong = np.concatenate(places), np.concatenate(mistakes)
    if not len(wrong):
        raise InputError("this graph has nearly every possible fact, so none can look wrong")
    found = Findings(*map(np.concatenate, zip(*real, strict=True)))
    odds = np.full(len(facts), np.nan, np.float32)
    kinds = (facts[judged, 1], found.features), (wrong[:, 1], np.concatenate(made_up))
    odds[judged] = log_odds_of_truth(tell_apart(*kinds, knowledge.relation_count), found.log_odds)
    probabilities = (1 / (1 + np.exp(-odds.clip(-50, 50)))).clip(
        LEAST_PROBABILITY, MOST_PROBABILITY
    )
    blamed, sides = np.full((3, len(facts)), UNKNOWN), found.blame.argmax(axis=1)
    chosen = np.arange(len(judged)), sides
    blamed[:, judged] = 2 - 2 * sides, found.expected[chosen], found.reasons[chosen]
    return _Verdicts(facts, probabilities, *blamed).select(odds.argsort(kind="stable"))


def _evidence(
    whole: Dataset, rules: Rules, verdicts: _Verdicts, on_progress: OnProgress
) -> Iterator[list[Evidence] | None]:
    """For what was expected. A suspect is no reason for what should replace it."""
    explainer = Explainer(whole.knowledge, PathFinder(rules, whole.knowledge.relation_count))
    suspects = whole.vocabulary.decode(verdicts.facts)
    rows = zip(suspects, *(own.tolist() for own in (verdicts.facts, *verdicts[2:4])), strict=True)
    for at, (suspect, fact, end, expected) in enumerate(rows):
        on_progress(Progress("explaining", at / len(suspects)))
        if expected == UNKNOWN:
            yield None
        else:
            fact[end] = expected
            reasons = explainer.explain(fact[0], fact[1], fact[2], 2 * DEFAULT_PATHS)
            yield [own for own in reasons if suspect not in own.facts][:DEFAULT_PATHS]


def _table(
    layout: FactFormat, verdicts: _Verdicts, evidence: list[list[Evidence] | None]
) -> pa.Table:
    facts, probabilities, wrong_ends, expected, reasons = verdicts
    ends = [None if end == UNKNOWN else Fact._fields[end] for end in wrong_ends.tolist()]
    rest = {"wrong_end": layout.texts(ends), "expected": layout.names(layout.entities, expected)}
    if layout.entities.labels:
        rest["expected_label"] = layout.labels(layout.entities, expected)
    texts = (end and REASONS[at].format(end=end) for end, at in zip(ends, reasons, strict=True))
    rest["reason"] = layout.texts(texts)
    rest["evidence"] = layout.evidence(evidence + [None] * (len(facts) - len(evidence)))
    return layout.table(facts, {"probability": probabilities}, rest)
