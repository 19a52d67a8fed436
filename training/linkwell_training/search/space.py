"""The settings that Optuna tunes in each family, in ranges around the graph's defaults."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from linkwell_training.models.family import Range, Ranges, around
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.values import Changes

_RANDOM_TRIALS = 4


def ranges_for(defaults: Settings, models: list[str]) -> Ranges:
    """By dotted name. `models` are those of the family that may be chosen."""

    def halved_or_doubled(name: str, step: int = 1) -> Ranges:
        usual = defaults.flat()[name]
        return {name: sorted({max(2, usual // (2 * step) * step), usual, 2 * usual})}

    ranges = around(defaults, "learning_rate", 3) | halved_or_doubled("batch_size")
    ranges |= halved_or_doubled(f"{defaults.family.name}.width", step=2)
    return ranges | defaults.family.ranges(defaults) | {"model": models}


def suggest(ranges: Ranges, scored: Sequence[tuple[Settings, float]], seed: int) -> Changes:
    """Settings to try next, given the scores of earlier ones.

    The study is built anew each time, so the search's own record is all that resumes it.
    """
    distributions = {name: _distribution(values) for name, values in ranges.items()}
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            for settings, score in scored:
                flat = settings.flat()
                params = {name: _encoded(flat[name], values) for name, values in ranges.items()}
                if None not in params.values():
                    study.add_trial(
                        optuna.create_trial(params=params, distributions=distributions, value=score)
                    )
            params = study.ask(distributions).params
    finally:
        optuna.logging.set_verbosity(level)
    return {name: _decoded(params[name], values) for name, values in ranges.items()}


def _distribution(values: Range) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(range(len(values)))
    return FloatDistribution(*values, log=values[0] > 0)


def _encoded(value: Any, values: Range) -> Any:
    """None for a choice that is not offered. A number may have been rounded out of its range."""
    if isinstance(values, list):
        return values.index(value) if value in values else None
    return min(max(value, values[0]), values[1])


def _decoded(param: Any, values: Range) -> Any:
    return values[param] if isinstance(values, list) else float(f"{param:.2g}")
