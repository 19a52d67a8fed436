"""How train, search and update open, lock, resume, time and close a run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from msgspec import structs

from linkwell_core.errors import InputError
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import FolderKind, writing
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_core.system.progress import OnProgress
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.cores import sharing_cores
from linkwell_training.fit.distributed import ProcessGroup
from linkwell_training.fit.hardware import check_memory, choose_device, outline
from linkwell_training.runs.folder import run_folder
from linkwell_training.runs.options import JobOptions
from linkwell_training.runs.settings import Settings, read_settings_file
from linkwell_training.runs.storage import RUN, SEARCH, VALIDATED, Lineage, Run
from linkwell_training.runs.values import Changes
from linkwell_training.side.fetching import fetch_encoder

log = logging.getLogger(__name__)


class Job:
    def __init__(self, out: Path, options: JobOptions, clock: Clock, on_progress: OnProgress):
        """The `clock` is that of the whole command."""
        self.out, self.options, self.clock, self.on_progress = out, options, clock, on_progress
        self.chosen = _chosen_settings(options)
        self.device = choose_device(options.device)
        if name := self.chosen.get("text_model"):  # the usual one may be done without, but not this
            fetch_encoder(Settings().updated({"text_model": name}).text_model)
        self.group = ProcessGroup()
        self.stop_requested = threading.Event()

    @contextmanager
    def opened(self, kind: FolderKind = RUN) -> Iterator[None]:
        """Holds the lock, and sets `path`, where the work goes, and whether it `resumes`."""
        with writing(self.out):
            if kind is RUN and (self.out / SEARCH).is_file():
                raise InputError(
                    f"{self.out} holds a search; use linkwell search, or choose another name"
                )
        with run_folder(self.out, kind, self.options.resume, self.options.force) as place:
            self.path, self.resumes = place
            compiling = Clock()  # only a first run does, so its time limit would buy less
            compile_all()
            self.clock = self.clock.having_used(-compiling.used)
            yield

    def earlier_run(self) -> Run | None:
        """The run to resume, which must have the chosen settings."""
        if not self.resumes:
            return None
        run = Run.open(self.path)
        self.check_unchanged(run.settings.flat(), run.settings.updated(self.chosen).flat())
        if run.result().status == "diverged":
            raise InputError(
                f"cannot resume {self.out}: it diverged; train again with a lower learning_rate"
            )
        return run

    def check_unchanged(self, before: Changes, after: Changes) -> None:
        changes = [
            f"{name} was {_shown(name, value)} and is now {_shown(name, after[name])}"
            for name, value in before.items()
            if value != after.get(name, value)
        ]
        if changes:
            raise self.cannot_resume("; ".join(changes))

    def cannot_resume(self, change: str) -> InputError:
        return InputError(f"cannot resume {self.out}: {change}. Undo the change, or start afresh")

    def new_run(
        self, settings: Settings, data: Dataset, columns: str | None, lineage: Lineage | None = None
    ) -> Run:
        check_memory(settings, outline(settings, data.vocabulary), self.device)
        with self.stoppable():
            return Run.create(self.path, settings, data, columns, lineage)

    @contextmanager
    def sharing_cores(self) -> Iterator[None]:
        plain = self.on_progress
        with sharing_cores(plain) as self.on_progress:
            yield
        self.on_progress = plain

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Ctrl-C only sets `stop_requested`. The work saves, and raises KeyboardInterrupt."""
        try:
            with deferred_interrupts(self.stop_requested.set):
                yield
        except KeyboardInterrupt:
            export = ", or export it as it is" if (self.path / VALIDATED).is_file() else ""
            log.info("Stopped. Continue %s with --resume%s.", self.out, export)
            raise


def _chosen_settings(options: JobOptions) -> Changes:
    """Those of the `config`, under those that were given as options."""
    config, given = options.config, structs.asdict(options)
    base = read_settings_file(Path(config)) if isinstance(config, str | PathLike) else config or {}
    if isinstance(options.text_model, PathLike):
        given["text_model"] = fspath(options.text_model)
    names = [name for name in Settings.__struct_fields__ if given.get(name) is not None]
    return {**base, **{name: given[name] for name in names}}


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "not set"
    return format_duration(value) if name == "time_limit" else str(value)
