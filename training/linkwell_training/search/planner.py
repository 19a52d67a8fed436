"""Chooses each next trial from the record of those before it.

Every family's defaults come first. The first rung then tries many new candidates briefly, most
of them from the leading family. Each later rung trains the best of the last one for longer.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
from msgspec import structs

from linkwell_training.data.dataset import chance_difference
from linkwell_training.data.shape import Shape
from linkwell_training.models.cell import Cell
from linkwell_training.models.families import FAMILIES, MODELS
from linkwell_training.models.family import Family, Ranges
from linkwell_training.runs.settings import Settings, as_further, settings_for
from linkwell_training.runs.values import Changes, flattened
from linkwell_training.search.cells import SEARCH_SETTINGS, CellTrial, draw_cell
from linkwell_training.search.record import Record
from linkwell_training.search.space import ranges_for, suggest
from linkwell_training.search.timetable import Timetable
from linkwell_training.search.trial import Trial

# New candidates go to the families in these proportions, from the leading one down; others get 1.
_FAMILY_SHARES = (8, 2)
_CELLS_PER_TUNED_TRIAL = 3
_PROMOTED_SHARE = 1 / 3
_MIN_PROMOTED = 2
_TELLING_SHARE = 0.3  # of its epochs, that a trial on a large graph needs to unseat the default
_MIN_TRIALS_TO_LEARN_FROM = 8


class Planner:
    def __init__(self, record: Record, timetable: Timetable) -> None:
        self._record, self._plan, self._timetable = record, record.plan, timetable
        self._shape = Shape.of(timetable.dataset)
        self._fixed = flattened(self._plan.fixed)
        self._models = {
            family: models
            for family in FAMILIES
            if (models := [model for model in self._plan.models if model in family.models])
        }
        self._ranges = {family: self._open_ranges(own) for family, own in self._models.items()}

    def searches_cells(self, models: Sequence[str]) -> bool:
        is_fixed = any(name.startswith("interstellar.cell") for name in self._fixed)
        return "interstellar" in models and not is_fixed

    def defaults(self) -> list[Settings]:
        """Each family's, in the order of FAMILIES."""
        return [self._default(models[0]) for models in self._models.values()]

    def usual(self, model: str) -> Settings:
        """What `linkwell train` would use for this model and graph."""
        return settings_for(self._shape, {"model": model, "seed": self._plan.seed})

    def next_trial(
        self, now: float, worker: str, workers: int, running: Sequence[Trial]
    ) -> Trial | None:
        """None when no trial would end in time, or nothing is left to try."""
        timetable, begun = self._timetable, [*self._record.trials, *running]
        if timetable.limit < timetable.least_limit:
            return None
        end = timetable.end_of_trials(self._record.best_trial)
        number = max((trial.number for trial in begun), default=0) + 1
        rung = max([timetable.rung_at(now, end, workers), *(trial.rung for trial in begun)])
        trial = (
            self._retry(begun, worker)
            or self._untried_default(number, begun)
            or self._promotion(rung, begun)
            or self._new_candidate(number, rung, begun)
        )
        if trial is None:
            return None
        wanted = timetable.trial_seconds(trial.rung, workers)
        seconds = min(wanted, end - now - timetable.overhead)
        if seconds < wanted / 2:
            return None
        epochs = timetable.trial_epochs(trial.rung, trial.settings.epochs or 1)
        trial = replace(trial, number=number, max_epochs=epochs, max_seconds=seconds)
        return replace(trial, head_start=self._head_start(trial, begun), worker=worker)

    @property
    def winner(self) -> Trial | None:
        """The best trial, unless it was cut so short that it shows only what learns fastest."""
        if (best := self._record.best_trial) is None:
            return None
        least = min(best.max_epochs, _TELLING_SHARE * (best.settings.epochs or 1))
        return best if best.epochs >= least or not self._shape.is_large else None

    def winner_settings(self, seconds: float) -> Settings:
        """The winner's, or the first default. A search of all models joins others as `auto` does,
        with the best settings that it has found for each.
        """
        settings = self.winner.settings if self.winner else self.defaults()[0]
        if len(self._models) == len(FAMILIES) and "join" not in self._fixed:
            models = [own["model"] for own in settings_for(self._shape).join]
            models[:1] = [settings.model] * bool(models)  # again, from other weights
            others = [self._best_of(MODELS[own]) for own in dict.fromkeys([*models, "complex"])]
            join = (
                structs.replace(own, seed=own.seed ^ number).as_member()
                for number, own in enumerate(others[: len(models)], 1)
            )
            settings = structs.replace(settings, join=tuple(join))
        return structs.replace(settings, time_limit=seconds)

    def _best_of(self, family: Family) -> Settings:
        ranked = self._record.ranked if self.winner else []
        best = next((trial for trial in ranked if trial.settings.family == family), None)
        found = self._in_full(best) if best else self._default(self._models[family][0])
        return found.updated(as_further(found.model, self._shape) | self._plan.fixed)

    def _in_full(self, trial: Trial) -> Settings:
        """A cell is tried at less than its full width."""
        if trial.kind != "cell":
            return trial.settings
        return self._default(trial.settings.model, trial.draw.cell.as_settings())

    def _head_start(self, trial: Trial, begun: list[Trial]) -> float:
        """Of many trials, some score well by luck. Longer ones and defaults win the close calls."""
        is_default = any(
            t.kind == "default" for t in [*begun, trial] if t.candidate == trial.candidate
        )
        facts = min(self._shape.validation_facts, self._timetable.validation_facts)
        return (trial.rung + is_default) * chance_difference(facts) / 2

    def _retry(self, begun: list[Trial], worker: str) -> Trial | None:
        """Where the worker may have been the cause, a trial gets one more chance on another."""
        for trial in begun:
            is_doubtful = trial.status in ("failed", "out of memory") and trial.worker != worker
            if (is_doubtful or trial.status == "lost") and (
                sum((t.candidate, t.rung) == (trial.candidate, trial.rung) for t in begun) == 1
            ):
                return replace(trial, status="running", error="")
        return None

    def _untried_default(self, number: int, begun: list[Trial]) -> Trial | None:
        tried = {trial.settings.family for trial in begun}
        untried = [settings for settings in self.defaults() if settings.family not in tried]
        return Trial(number, "default", number, 0, untried[0], 0, 0) if untried else None

    def _promotion(self, rung: int, begun: list[Trial]) -> Trial | None:
        below = [trial for trial in self._record.ranked if trial.rung < rung]
        if not below:
            return None
        last = max(trial.rung for trial in below)
        below = [trial for trial in below if trial.rung == last]
        best = below[: max(_MIN_PROMOTED, round(_PROMOTED_SHARE * len(below)))]
        # A short trial favours settings that learn fast, so the defaults get a longer one too.
        family = best[0].settings.family
        best[1:1] = [t for t in below if t.kind == "default" and t.settings.family == family]
        promoted = {trial.candidate for trial in begun if trial.rung == rung}
        for trial in best:
            if trial.candidate not in promoted:
                return Trial(0, "promoted", trial.candidate, rung, self._in_full(trial), 0, 0)
        return None

    def _new_candidate(self, number: int, rung: int, begun: list[Trial]) -> Trial | None:
        rng = np.random.default_rng([self._plan.seed, number])
        if (family := self._next_family(begun)) is None:
            return None
        kinds = [trial.kind for trial in begun if trial.settings.family == family]
        cells_due = _CELLS_PER_TUNED_TRIAL * (kinds.count("tuned") + 1)
        if self.searches_cells(family.models) and (
            kinds.count("cell") < cells_due or not self._ranges[family]
        ):
            return self._cell_trial(number, rung, rng)
        return Trial(number, "tuned", number, rung, self._tuned(family, rng), 0, 0)

    def _next_family(self, begun: list[Trial]) -> Family | None:
        ranked = [trial.settings.family for trial in self._record.ranked]
        order = [
            family
            for family in dict.fromkeys([*ranked, *self._models])
            if self._ranges[family] or self.searches_cells(family.models)
        ]
        tried = [trial.settings.family for trial in begun if trial.kind != "promoted"]
        shares = dict(zip(order, chain(_FAMILY_SHARES, repeat(1)), strict=False))
        return min(order, key=lambda family: tried.count(family) / shares[family], default=None)

    def _cell_trial(self, number: int, rung: int, rng: np.random.Generator) -> Trial:
        ended = [t for t in self._record.trials if t.kind == "cell" and t.is_informative]
        draw = draw_cell(self._plan.strategy, [CellTrial(t.draw, t.hits_at_1) for t in ended], rng)
        settings = self._default("interstellar", SEARCH_SETTINGS, draw.cell.as_settings())
        return Trial(number, "cell", number, rung, settings, 0, 0, draw.micro)

    def _tuned(self, family: Family, rng: np.random.Generator) -> Settings:
        models = self._models[family]
        # Scores compare only within a rung. A failure scores 0, so Optuna avoids its like.
        ended = [
            trial
            for trial in self._record.trials
            if trial.settings.family == family and trial.kind != "cell" and trial.is_informative
        ]
        rungs = [trial.rung for trial in ended]
        rung = max((r for r in rungs if rungs.count(r) >= _MIN_TRIALS_TO_LEARN_FROM), default=0)
        scored = [(trial.settings, trial.mrr) for trial in ended if trial.rung == rung]
        changes = suggest(self._ranges[family], scored, int(rng.integers(2**32)))
        best = (t.draw.cell for t in self._record.ranked if t.settings.model == "interstellar")
        return self._default(models[0], changes, next(best, Cell()).as_settings())

    def _open_ranges(self, models: list[str]) -> Ranges:
        ranges = ranges_for(self._default(models[0]), models).items()
        return {name: r for name, r in ranges if name not in self._fixed and len(r) > 1}

    def _default(self, model: str, *changes: Changes) -> Settings:
        """The model's defaults for this graph, under `changes`, under what the user fixed."""
        chosen = {"model": model, "seed": self._plan.seed}
        settings = settings_for(self._shape, chosen, *changes, self._plan.fixed)
        return structs.replace(settings, time_limit=None)
