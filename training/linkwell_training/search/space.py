"""The settings that Optuna tunes in each family, in ranges around the graph's defaults."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from linkwell_training.runs.settings import Settings, nested

_RANDOM_TRIALS = 4
# A setting's list of choices, or its (low, high), on a log scale if low is above 0.
Range = list[Any] | tuple[float, float]


def ranges_for(defaults: Settings, models: Sequence[str]) -> dict[str, Range]:
    """By dotted name. `models` are those of the family that may be chosen."""
    flat = defaults.flat()

    def around(name: str, factor: float) -> dict[str, Range]:
        return {name: (flat[name] / factor, flat[name] * factor)} if flat[name] else {}

    def halved_or_doubled(name: str, step: int = 1) -> dict[str, Range]:
        half = max(2, flat[name] // (2 * step) * step)
        return {name: sorted({half, flat[name], 2 * flat[name]})}

    ranges = around("learning_rate", 3) | halved_or_doubled("batch_size")
    ranges |= halved_or_doubled(f"{defaults.family}.width", step=2)
    match defaults.family:
        case "complex":
            ranges |= around("complex.n3", 3) | around("complex.relation_loss", 4)
            return ranges | {"complex.dropout": (0, 0.4)}
        case "interstellar":
            ranges |= {"interstellar.dropout": (0, 0.5), "interstellar.walk_length": [1, 3]}
            return ranges | around("interstellar.score_scale", 2)
        case _:
            return (
                ranges
                | around("weight_decay", 4)
                | {
                    "model": list(models),
                    "acre.combine": ["concat", "add"],
                    "acre.residual": [True, False],
                    "acre.channels": [8, 16, 32],
                    "acre.dilations": [(1, 2), (1, 2, 4), (1, 2, 5)],
                    "acre.input_dropout": (0, 0.4),
                    "acre.channel_dropout": (0, 0.5),
                    "acre.hidden_dropout": (0, 0.5),
                }
            )


def suggest(
    ranges: dict[str, Range], scored: Sequence[tuple[Settings, float]], seed: int
) -> dict[str, Any]:
    """Settings to try next, shaped like a settings file, given the scores of earlier ones.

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
    return nested({name: _decoded(params[name], values) for name, values in ranges.items()})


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
