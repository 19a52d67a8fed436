"""Makes a bundle of a run, and measures either."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath, extra, given_facts, optional_input
from linkwell.verbs.querying import load
from linkwell_core.errors import InputError
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.options import ReadOptions
from linkwell_core.keywords import takes
from linkwell_core.ranking.options import LoadOptions

if TYPE_CHECKING:
    from linkwell_core.evaluation.results import Evaluation
    from linkwell_export.export import ExportResult

EVALUATE_OPTIONS = ("device", "exact", *ReadOptions.__struct_fields__)


@takes(LoadOptions, ReadOptions, only=EVALUATE_OPTIONS)
def evaluate(
    model: StrPath,
    data: Data | None = None,
    *,
    split: str | None = None,
    given: Data | None = None,
    **options: Any,
) -> Evaluation:
    """Measure a run on its held-out facts, or a bundle on `data`, with any `given` facts."""
    from linkwell_core.bundle.storage import MANIFEST

    reading = ReadOptions.taken_from(options)
    if split not in (None, "valid", "test"):
        raise InputError(f"the split to measure on must be valid or test, not {split!r}")
    if data is not None:
        from linkwell_serving.evaluation import evaluate_bundle

        bundle = load(model, **options)
        bundle = bundle.given(given_facts(given, bundle.vocabulary, reading.encoding))
        return evaluate_bundle(bundle, as_input(data), split, reading)
    if given is not None:
        raise InputError("--given goes with a bundle, and the facts to measure it on")
    if Path(model, MANIFEST).is_file():
        raise InputError(f"{model} is a bundle; also give the facts to measure it on")
    with extra("train"):
        from linkwell_training.fit.validation import evaluate_run
    return evaluate_run(Path(model), split, LoadOptions.of(**options).device)


def export(
    runs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    labels: Data | None = None,
    checked: Data | None = None,
    encoding: str | None = None,
    torchserve: bool = False,
    force: bool = False,
) -> ExportResult:
    """Export a run, or the best of several by validation MRR, as a bundle.

    `labels` add to the run's. `checked` are facts with a fourth column of true or false, which
    calibrate the probabilities. `torchserve` also writes the bundle as a model archive, `out`.mar.
    """
    with extra("train"):
        from linkwell_export import export as exporting

        paths = [runs] if isinstance(runs, str | PathLike) else runs
        extras = exporting.Extras(optional_input(labels), optional_input(checked), encoding)
        return exporting.export([*map(Path, paths)], Path(out), extras, torchserve, force)
