"""Runs a server, and measures one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import StrPath
from linkwell_core.keywords import takes
from linkwell_core.ranking.options import DEFAULT_K, LoadOptions
from linkwell_core.system.durations import parse_duration
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_serving.server.settings import ServerSettings

if TYPE_CHECKING:
    from linkwell_serving.bench.sizing import Sizing

BENCH_OPTIONS = ("k", "workers", *LoadOptions.__struct_fields__)
BENCH_TIME_LIMIT = "30s"


@takes(ServerSettings)
def serve(
    bundle: StrPath, *, on_ready: Callable[[str], None] = lambda address: None, **options: Any
) -> None:
    """Serve a bundle, or the last of a folder, until SIGINT or SIGTERM.

    `on_ready` gets the gRPC address.
    """
    from linkwell_serving.server.process import run_server

    run_server(ServerSettings.of(bundles=bundle, **options), on_ready)


@takes(ServerSettings, only=BENCH_OPTIONS)
def bench(
    bundle: StrPath,
    *,
    k: int = DEFAULT_K,
    time_limit: str | float = BENCH_TIME_LIMIT,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> Sizing:
    """Serve a bundle on loopback, and measure it under load for `time_limit`."""
    from linkwell_serving.bench.sizing import size

    settings = ServerSettings.of(bundles=bundle, **options)
    return size(settings, k, parse_duration(time_limit), on_progress)
