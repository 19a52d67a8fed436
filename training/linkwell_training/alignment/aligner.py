"""Runs the methods within a time limit, chooses among them, and repeats the best on all seeds."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, ModelError, SetupError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_training.alignment.confidence import Confidence
from linkwell_training.alignment.evidence import Vectors
from linkwell_training.alignment.graphs import NO_PAIRS, Seeds, Sides, unpaired
from linkwell_training.alignment.joint_cell import JointTask, check_cell_fits
from linkwell_training.alignment.matching import Matching, match_by_cosine
from linkwell_training.alignment.neighbourhoods import unit_rows
from linkwell_training.alignment.propagation import Propagation
from linkwell_training.data.dataset import chance_difference
from linkwell_training.fit.hardware import training_on
from linkwell_training.runs.settings import Settings
from linkwell_training.search.cells import SEARCH_WIDTH, CellTrial, Draw, score_cell, search_cells

_MAX_ROUNDS = 6
_TRIAL_SHARE = 0.1  # of the time, at most, in which the cell must show that it helps
_SEARCH_SHARE = 0.5
_SEARCH_TRIALS = 12
_MIN_TRIAL_SECONDS = 0.5
_FINAL_SHARE = 0.25
_FINAL_RATE = 0.5
_MIN_CELL_SECONDS = 2
_SAFETY = 1.25
_SECONDS_TO_MEASURE_PACE = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Aligned:
    method: str  # propagation, cell or both
    matching: Matching
    confidence: Confidence


@dataclass
class Aligner:
    sides: Sides
    seeds: Seeds
    settings: Settings
    device: torch.device
    clock: Clock
    on_progress: OnProgress
    strategy: str | None  # of the search for a cell; None takes the one in the settings
    checks: dict[str, Metrics] = field(default_factory=dict)  # each method's, on hidden seeds
    cell_trials: list[CellTrial] = field(default_factory=list)
    _task: str = "comparing"

    def align(self, method: str) -> Aligned:
        try:
            return self._by_cell() if method == "cell" else self._by_propagation(method == "auto")
        except MemoryError as error:
            raise SetupError("comparing these graphs ran out of memory") from error

    def _by_cell(self) -> Aligned:
        seeds, checking = self.seeds, self.seeds.checking
        shown = np.concatenate([seeds.shown, seeds.fitting])
        comparing = _SAFETY * self._time_one_comparison()
        vectors = self._train_cell(shown, reserve=2 * comparing)
        matching = self._by_cosine(vectors, shown)
        self._check("cell", matching)
        confidence = Confidence.fit(matching, checking)
        if len(checking):
            vectors = self._cell_on_all_seeds(checking, reserve=comparing)
            matching = self._by_cosine(vectors, seeds.all)
        return Aligned("cell", matching, confidence)

    def _by_propagation(self, tries_cell: bool) -> Aligned:
        seeds, hidden = self.seeds, np.concatenate([self.seeds.fitting, self.seeds.checking])
        propagation, spent = Propagation(self.sides, self.settings.seed), Clock()
        best = self._first_pass(propagation)
        a_pass, rounds = _SAFETY * spent.used, len(propagation.rankers)
        self._check("propagation", best)
        method, vectors = "propagation", None

        # The cell needs time to train, to be compared alone, and for a pass that uses it.
        reserve = (2 + 1 / rounds) * a_pass
        if tries_cell and len(hidden) and self.clock.left - reserve < _MIN_CELL_SECONDS:
            log.warning("there is no time to try the cell; a longer --time-limit would allow it")
        elif tries_cell and len(hidden):
            try:
                if found := self._with_cell(rounds, reserve, a_pass):
                    vectors = self._cell_on_all_seeds(hidden, reserve=a_pass)
                    method, (propagation, best) = "both", found
            except (ModelError, SetupError) as error:  # propagation's matches are still good
                log.warning("the cell is left out: %s", error)

        confidence = Confidence.fit(best, hidden)
        if len(hidden):
            self._task = "propagating from all seeds"
            best = _after(propagation.rounds(seeds.all, vectors, self._report), rounds)
        return Aligned(method, best, confidence)

    def _first_pass(self, propagation: Propagation) -> Matching:
        """As many rounds as leave time for the same number from all the seeds."""
        self._task, spent = "propagating", Clock()
        marks: list[tuple[float, float]] = []

        def on_chunk(done: float) -> None:
            self._report()
            if not propagation.rankers:
                marks.append((spent.used, done))
                self._refuse_if_too_slow(marks)

        rounds = propagation.rounds(self.seeds.shown, None, on_chunk, self.seeds.fitting)
        for count, matching in enumerate(rounds, 1):
            a_round = _SAFETY * spent.used / count
            if count == _MAX_ROUNDS or (count + 2) * a_round > self.clock.left:
                return matching
        raise AssertionError("the rounds do not end")

    def _with_cell(
        self, rounds: int, reserve: float, a_pass: float
    ) -> tuple[Propagation, Matching] | None:
        """None unless it beats propagation alone. A short training must earn a longer one."""
        trial = max(_MIN_CELL_SECONDS, min(a_pass, _TRIAL_SHARE * self.clock.left))
        if not self.strategy and self.clock.left - 2 * reserve > 2 * trial:
            self._pass_with_cell(rounds, self.clock.left - trial)
            by_chance = chance_difference(len(self.seeds.checking)) / 2
            if self.checks["both"].mrr <= self.checks["propagation"].mrr + by_chance:
                return None
        found = self._pass_with_cell(rounds, reserve)
        return found if self.checks["both"].mrr > self.checks["propagation"].mrr else None

    def _pass_with_cell(self, rounds: int, reserve: float) -> tuple[Propagation, Matching]:
        shown, propagation = self.seeds.shown, Propagation(self.sides, self.settings.seed)
        vectors = self._train_cell(shown, reserve)
        self._check("cell", self._by_cosine(vectors, shown))
        self._task = "propagating with the cell"
        both = _after(propagation.rounds(shown, vectors, self._report, self.seeds.fitting), rounds)
        self._check("both", both)
        return propagation, both

    def _train_cell(self, shown: Ids, reserve: float) -> Vectors:
        check_cell_fits(self.sides, self.settings, self.device)
        if self.strategy:
            self._search_for_cell(self.strategy, Clock(_SEARCH_SHARE * (self.clock.left - reserve)))
        self._task, cell = "training the cell", self.settings.interstellar.cell
        seconds = (self.clock.left - reserve) / (1 + _FINAL_SHARE)
        log.info("Training the cell %s.", cell)
        task = JointTask(self.sides, shown, NO_PAIRS, self.settings, self.device)
        with training_on(self.device, self.settings):
            loop = task.loop(cell, self.settings.epochs or 1, seconds)
            loop.run(on_step=self._report)
        if loop.epochs < 1:
            log.warning("the time limit ended the cell's training in its first epoch")
        self._model = loop.model
        return task.vectors(loop.model)

    def _search_for_cell(self, strategy: str, clock: Clock) -> None:
        """Try the cell of the settings and then others, and keep the best by Hits@1."""
        self._task, own = "searching for a cell", self.settings.interstellar
        settings = self.settings.updated({"interstellar.width": min(own.width, SEARCH_WIDTH)})
        task = JointTask(self.sides, self.seeds.shown, self.seeds.fitting, settings, self.device)
        rng = np.random.default_rng(settings.seed)
        each = max(_MIN_TRIAL_SECONDS, clock.limit / _SEARCH_TRIALS)
        with training_on(self.device, settings):
            first = score_cell(task, Draw(own.cell, None), each, rng, self._report)
            others = search_cells(task, strategy, each, clock, rng, self._report)
            self.cell_trials = [first, *others]
        best = max(self.cell_trials, key=lambda trial: trial.hits_at_1)
        self.settings = self.settings.updated(best.draw.cell.as_settings())

    def _cell_on_all_seeds(self, joined: Ids, reserve: float) -> Vectors:
        """Train on, now that the pairs `joined` are among the seeds."""
        self._task, seconds = "training the cell on all seeds", self.clock.left - reserve
        rate = _FINAL_RATE * self.settings.learning_rate
        settings = self.settings.updated({"learning_rate": rate})
        task = JointTask(self.sides, self.seeds.all, NO_PAIRS, settings, self.device)
        epochs = max(1, round(_FINAL_SHARE * (settings.epochs or 1)))
        with training_on(self.device, settings):
            task.loop_after(self._model, joined, epochs, seconds).run(on_step=self._report)
        return task.vectors(self._model)

    def _by_cosine(self, vectors: Vectors, shown: Ids) -> Matching:
        return match_by_cosine(vectors, unpaired(self.sides, shown), self._report)

    def _time_one_comparison(self) -> float:
        """The seconds that `_by_cosine` will take, from a sample of its rows."""
        left, right = unpaired(self.sides, self.seeds.shown)
        rng, width = np.random.default_rng(0), self.settings.interstellar.width
        vectors = unit_rows(rng.random((max(map(len, self.sides)), width), np.float32))
        sample, spent = left[:512], Clock()
        match_by_cosine((vectors, vectors), (sample, right), self._report)
        seconds = spent.used * len(left) / len(sample)
        if seconds > _SECONDS_TO_MEASURE_PACE and 3 * seconds > self.clock.left:
            raise self._too_slow(3 * seconds)
        return seconds

    def _refuse_if_too_slow(self, marks: list[tuple[float, float]]) -> None:
        """`marks` are the first round's times and shares done. Before the first came its set-up."""
        (first, done_first), (now, done) = marks[0], marks[-1]
        if now - first > _SECONDS_TO_MEASURE_PACE:
            rest = (1 - done) * (now - first) / (done - done_first)
            needed = rest + (now + rest)  # and the round again, from all the seeds
            if needed > self.clock.left:
                raise self._too_slow(needed)

    def _too_slow(self, seconds: float) -> InputError:
        total = self.clock.used + _SAFETY * seconds
        return InputError(
            f"comparing {len(self.sides[0]):,} entities with {len(self.sides[1]):,} needs a "
            f"--time-limit of about {format_duration(total)} or more"
        )

    def _check(self, method: str, matching: Matching) -> None:
        if len(self.seeds.checking):
            self.checks[method] = matching.metrics(self.seeds.checking)

    def _report(self, _: float = 0.0) -> None:
        left = max(0.0, self.clock.left)
        self.on_progress(Progress(self._task, 1 - left / max(self.clock.limit, 1), left))


def _after(rounds: Iterator[Matching], count: int) -> Matching:
    return next(islice(rounds, count - 1, None))
