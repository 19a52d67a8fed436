"""The Prometheus metrics of one process, and the page that shows those of all."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

# With this set when it is imported, prometheus_client keeps each process's values in files.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_JOURNAL = {
    "lag_seconds": "Since the slowest worker last had all of the journal.",
    "revision": "Of the last write.",
    "facts": "Added and retracted, in the whole journal.",
    "overlay_facts": "Those that the model has not learnt.",
}


class Metrics:
    def __init__(self, is_shared: bool, has_journal: bool = False) -> None:
        self._registry = registry = CollectorRegistry()
        own = None if is_shared else registry
        if is_shared:
            MultiProcessCollector(registry, os.environ[SHARED_FOLDER_VARIABLE])  # type: ignore[no-untyped-call]

        def gauge(name: str, meaning: str, label: str) -> Gauge:
            return Gauge(name, meaning, [label], registry=own, multiprocess_mode="livesum")

        calls = Counter("linkwell_calls", "Calls that ended.", ["method", "status"], registry=own)
        seconds = Histogram(
            "linkwell_call_seconds",
            "From arrival to the reply, of calls that were answered.",
            ["method"],
            buckets=_SECONDS,
            registry=own,
        )
        self._calls, self._seconds = cache(calls.labels), cache(seconds.labels)
        self.batch_size = Histogram(
            "linkwell_batch_size", "Single queries computed together.", buckets=_SIZES, registry=own
        )
        depth = gauge("linkwell_queue_depth", "Single queries waiting; larger calls open.", "kind")
        self._depths = depth.labels("single"), depth.labels("large")
        self._model = gauge("linkwell_model_info", "Workers that serve this model.", "version")
        reloads = Counter("linkwell_reloads", "Bundles after the first.", ["result"], registry=own)
        self.swapped, self.refused = reloads.labels("swapped"), reloads.labels("refused")
        self._version: str | None = None
        self._journal = [
            Gauge(f"linkwell_journal_{name}", meaning, registry=own, multiprocess_mode="livemax")
            for name, meaning in (_JOURNAL.items() if has_journal else ())
        ]

    def count_call(self, method: str, status: str, seconds: float = 0.0) -> None:
        self._calls(method, status).inc()
        if status == "OK":
            self._seconds(method).observe(seconds)

    def set_depths(self, depths: tuple[int, int]) -> None:
        for gauge, depth in zip(self._depths, depths, strict=True):
            gauge.set(depth)

    def set_journal(self, lag: float, revision: int, facts: int, overlay: int) -> None:
        for gauge, value in zip(self._journal, (lag, revision, facts, overlay), strict=True):
            gauge.set(value)

    def set_version(self, version: str) -> None:
        if self._version is not None:
            self._model.labels(self._version).set(0)
        self._model.labels(version).set(1)
        self._version = version

    def page(self) -> bytes:
        """Without the versions that nobody serves; a shared series can only be set to 0."""
        lines = generate_latest(self._registry).splitlines(keepends=True)
        name = b"linkwell_model_info{"
        return b"".join(s for s in lines if not (s.startswith(name) and s.endswith(b" 0.0\n")))
