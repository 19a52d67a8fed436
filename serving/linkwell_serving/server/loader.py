"""Loads and warms bundles on a thread of their own, which then watches for new ones."""

import asyncio
import threading
from concurrent.futures import Future
from pathlib import Path

from threadpoolctl import threadpool_limits

from linkwell_core.graph.facts import counted
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_core.system.devices import usable_cores
from linkwell_serving.backends.runtime import choose_device, spinning_threads
from linkwell_serving.predictor import Predictor
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.service import TURN
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.versions import Versions

LOADING_THREAD = "linkwell-load"
_POLL_SECONDS = 1

log = ServerLog(__name__)


class Models:
    def __init__(self, settings: ServerSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._threads = max(1, usable_cores() // settings.workers)
        self._stop = threading.Event()
        # A daemon, since a load cannot be interrupted and must not delay the exit.
        self.thread = threading.Thread(target=self._watch, name=LOADING_THREAD, daemon=True)
        self._first: Future[None] = Future()

    def start(self) -> asyncio.Future[None]:
        """Done once there is a `current` model."""
        self._first.set_running_or_notify_cancel()
        self.thread.start()
        return asyncio.wrap_future(self._first)

    def current(self) -> Predictor:
        return self._versions.current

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
        self._device, reason = choose_device(self._settings.device)
        threads = counted(self._threads, "thread")
        log.info("Using %s with %s, because %s.", self._device, threads, reason)
        self._versions = Versions(Path(self._settings.bundles), self._warmed, self._note_change)
        self._announce(self.current())

    def _poll(self) -> None:
        try:
            self._versions.poll()
        except Exception:
            log.exception("looking for changes failed, and will be tried again")

    def _warmed(self, path: Path) -> Predictor:
        settings = self._settings
        model = Predictor(path, self._device, self._threads, settings.rerank, settings.exact)
        probes = model.bundle.contents.probes
        queries = zip(probes.entities.tolist(), probes.relations.tolist(), strict=True)
        lookups = [Lookup(*query, PredictOptions()) for query in queries]
        model.search((lookups * TURN)[:TURN])
        _ = model.vocabulary.entities.by_label  # or the first call by label would hold up the rest
        return model

    def _note_change(self, model: Predictor | None) -> None:
        if model is None:
            self._metrics.refused.inc()
        else:
            self._metrics.swapped.inc()
            self._announce(model)

    def _announce(self, model: Predictor) -> None:
        info = model.model_info()
        self._metrics.set_version(info.model_version)
        kind = f"{info.model} with re-ranking" if info.reranks else info.model
        log.info("Serving %s: %s, model version %s.", model.bundle.path, kind, info.model_version)
