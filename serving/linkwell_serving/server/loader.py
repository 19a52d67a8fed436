"""Keeps the newest sound bundle of a folder loaded and warm, from a thread of its own."""

import asyncio
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from linkwell_core.bundle.storage import FILES, MANIFEST
from linkwell_core.errors import InputError, LinkwellError, ModelError, UnavailableError
from linkwell_core.graph.facts import counted
from linkwell_core.graph.spelling import compile_spelling
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_core.system.devices import usable_cores
from linkwell_core.system.memory import release_free_memory
from linkwell_serving.backends.runtime import choose_device, spinning_threads
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.predictor import Predictor
from linkwell_serving.server.heavy_work import heavy_work
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.service import PART_SIZE
from linkwell_serving.server.settings import ServerSettings

if TYPE_CHECKING:
    from linkwell_core.journal.database import Journal

LOADING_THREAD = "linkwell-load"
_POLL_SECONDS = 1
_MAX_BATCH_THREADS = 4  # more would wait for the interpreter
# A bundle that failed for want of memory, or on a disk error, may load later.
_RETRY_SECONDS = 60

# Changes whenever a bundle's files do.
Stamp = tuple[tuple[str, int, int, int], ...]

log = ServerLog(__name__)


class Loader:
    def __init__(self, settings: ServerSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._threads = max(1, usable_cores() // settings.workers)
        self._stop = threading.Event()
        self.journal: Journal | None = None
        # A daemon, since a load cannot be interrupted and must not delay the exit.
        self.thread = threading.Thread(target=self._watch, name=LOADING_THREAD, daemon=True)
        self._first: Future[None] = Future()

    def start(self) -> asyncio.Future[None]:
        """Done once there is a `current` model."""
        self._first.set_running_or_notify_cancel()
        self.thread.start()
        return asyncio.wrap_future(self._first)

    def current(self) -> Snapshot:
        """With the journal as it was when the bundle was loaded."""
        return self._versions.current

    @property
    def batch_threads(self) -> int:
        """Without walks or a GPU, calls cost about as much as their answers, and get a core."""
        has_long_batches = self._settings.rerank or self._settings.device == "cuda"
        return min(_MAX_BATCH_THREADS, self._threads - (not has_long_batches)) or 1

    def close(self) -> None:
        self._stop.set()
        self.thread.join(0.2)

    def _watch(self) -> None:
        try:
            self._load_first()
            # Only the libraries that are loaded by now get the limit.
            with threadpool_limits(spinning_threads(self._threads), "blas"):
                self._first.set_result(None)
                while not self._stop.wait(_POLL_SECONDS):
                    self._poll()
        except Exception as error:
            if self._first.done():
                raise
            self._first.set_exception(error)

    def _load_first(self) -> None:
        device, reason = choose_device(self._settings.device)
        self._settings = replace(self._settings, device=device)
        threads = counted(self._threads, "thread")
        log.info("Using %s with %s, because %s.", device, threads, reason)
        if self._settings.journal is not None:
            from linkwell_core.journal import database

            self.journal = database.Journal(self._settings.journal, create=True)
        self._versions = Versions(Path(self._settings.bundles), self._warmed, self._note_change)
        self._announce(self.current().model)

    def _poll(self) -> None:
        try:
            self._versions.poll()
        except Exception:
            log.exception("looking for changes failed, and will be tried again")

    @heavy_work()
    def _warmed(self, path: Path) -> Snapshot:
        model = Predictor(path, self._settings, self._threads // self.batch_threads)
        probes = model.bundle.contents.probes
        queries = zip(probes.entities.tolist(), probes.relations.tolist(), strict=True)
        lookups = [Lookup(*query, PredictOptions()) for query in queries]
        model.search((lookups * PART_SIZE)[:PART_SIZE])
        _ = model.vocabulary.entities.by_label  # or the first call by label would hold up the rest
        compile_spelling()  # the same at a first start, for a search and for a new entity
        if model.bundle.contents.placer:
            names = model.vocabulary
            grown = model.given([("\x01", names.relations.names[0], names.entities.names[0])])
            grown.search([Lookup(len(names.entities) - 1, 0, PredictOptions())])
        snapshot = Snapshot.of(model)
        return snapshot.caught_up(self.journal) if self.journal else snapshot

    def _note_change(self, loaded: Snapshot | None) -> None:
        if loaded is None:
            self._metrics.refused.inc()
        else:
            self._metrics.swapped.inc()
            self._announce(loaded.model)

    def _announce(self, model: Predictor) -> None:
        info = model.model_info()
        self._metrics.set_version(info.model_version)
        release_free_memory()
        kind = f"{info.model} with re-ranking" if info.reranks else info.model
        log.info("Serving %s: %s, model version %s.", model.bundle.path, kind, info.model_version)


class Versions:
    """`root` is a bundle, or a folder of them. One thread polls; any may read `current`."""

    def __init__(
        self,
        root: Path,
        load: Callable[[Path], Snapshot],
        on_change: Callable[[Snapshot | None], None],
    ) -> None:
        """`on_change` hears of each later bundle, or None for one that is refused."""
        self._root, self._load, self._on_change = root, load, on_change
        self._refused: dict[Path, tuple[Stamp, float]] = {}  # and when to try again
        self._seen = self._listing()
        self._is_orphaned = False
        self.current = self._first()

    def poll(self) -> None:
        """A bundle counts once two polls find it unchanged, so a copy in progress is left alone."""
        before, now = self._seen, self._listing()
        self._seen, serving = now, self.current.model.bundle.path
        self._refused = {path: why for path, why in self._refused.items() if path in now}
        for path in _newest_first({*before, *now}):
            stamp = now.get(path)
            if stamp and stamp == before.get(path) and self._is_untried(path, stamp):
                try:
                    self.current = self._checked(path, stamp)
                except LinkwellError as error:
                    version = self.current.model.bundle.model_version
                    log.error("%s; model version %s goes on serving", error, version)
                    self._on_change(None)
                else:
                    self._on_change(self.current)
                    break
            if path == serving:  # damage on disk is no reason to give up what is loaded
                break
        is_orphaned = self.current.model.bundle.path not in {*before, *now}
        if is_orphaned and not self._is_orphaned:
            log.warning("%s is gone and no other bundle loads, so it goes on serving", serving)
        self._is_orphaned = is_orphaned

    def _first(self) -> Snapshot:
        if not self._root.exists():
            raise InputError(f"{self._root} does not exist")
        errors = []
        for path in _newest_first(set(self._seen)):
            try:
                loaded = self._checked(path, self._seen[path])
            except LinkwellError as error:
                errors.append(error)
            else:
                while errors:  # their tracebacks would keep this frame, and the model, alive
                    log.error("%s; an older bundle serves", str(errors.pop(0)))
                    self._on_change(None)
                return loaded
        if errors:
            raise errors[0]
        raise InputError(
            f"{self._root} is not a bundle, and holds none: there is no {MANIFEST}; "
            "linkwell export turns a run into a bundle"
        )

    def _is_untried(self, path: Path, stamp: Stamp) -> bool:
        refused, retry_at = self._refused.get(path, ((), 0.0))
        return (path, stamp) != self._loaded and (stamp != refused or time.monotonic() > retry_at)

    def _checked(self, path: Path, stamp: Stamp) -> Snapshot:
        try:
            loaded = self._load(path)
            # Otherwise its checksums might be of other files than those that were read.
            if _stamp(path) != stamp:
                raise UnavailableError(f"{path} changed while it was loading")
        except Exception as error:
            wait = float("inf") if isinstance(error, InputError | ModelError) else _RETRY_SECONDS
            self._refused[path] = stamp, time.monotonic() + wait
            if isinstance(error, LinkwellError):
                raise
            raise LinkwellError(f"cannot load {path}: {error!r}") from error
        self._loaded = path, stamp
        return loaded

    def _listing(self) -> dict[Path, Stamp]:
        if stamp := _stamp(self._root):
            return {self._root: stamp}
        # Hidden folders are where export and rsync work.
        stamps = {path: _stamp(path) for path in self._root.glob("[!.]*")}
        return {path: stamp for path, stamp in stamps.items() if stamp}


def _stamp(folder: Path) -> Stamp:
    """Empty unless `folder` holds a file of a bundle."""
    stamp = []
    for name in FILES:
        try:
            status = (folder / name).stat()
        except OSError:
            continue
        stamp.append((name, status.st_ino, status.st_size, status.st_ctime_ns))
    return tuple(stamp)


def _newest_first(paths: set[Path]) -> list[Path]:
    """In natural order, where v10 follows v9."""

    def order(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", path.name)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], path.name

    return sorted(paths, key=order, reverse=True)
