"""The commands that run a server, and that look after one."""

from pathlib import Path
from typing import Annotated, Any

import typer

import linkwell
from linkwell.cli import reports
from linkwell.cli.logs import show_logs
from linkwell.cli.options import AsJson, Bundle, Device, flags, option
from linkwell.cli.terminal import drop_failed_writes, progress_display, say, say_json
from linkwell.verbs.serving import BENCH_OPTIONS, BENCH_TIME_LIMIT
from linkwell_core.errors import SetupError
from linkwell_core.graph.facts import counted
from linkwell_core.ranking.options import PredictOptions
from linkwell_serving.server.settings import ServerSettings, address_of
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT


@flags(ServerSettings)
def serve(
    bundle: Annotated[Path, typer.Argument(help="A bundle, or a folder of them; the last serves.")],
    log_format: Annotated[str, option("--log-format", "text or json.")] = "text",
    **options: Any,
) -> None:
    """Answer queries over gRPC, until Ctrl-C or SIGTERM."""
    show_logs(log_format)
    drop_failed_writes("stdout")
    linkwell.serve(bundle, on_ready=lambda address: say(f"Listening on {address}"), **options)


@flags(PredictOptions, ServerSettings, only=BENCH_OPTIONS)
def bench(
    bundle: Bundle,
    time_limit: Annotated[str, option("--time-limit", "For all the loads.")] = BENCH_TIME_LIMIT,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Measure a bundle's throughput, latency and memory on this machine."""
    with progress_display() as on_progress:
        sizing = linkwell.bench(bundle, time_limit=time_limit, on_progress=on_progress, **options)
    if as_json:
        say_json(sizing)
        return
    reports.print_sizing(sizing)
    if sizing.is_limited_by_callers:
        say("The callers' own cost limits these rates, so the server can answer more than this.")


def health(
    host: Annotated[str, option("--host", "The server's address.")] = DEFAULT_HOST,
    port: Annotated[int, option("--port", "Its gRPC port, if that has no TLS.")] = DEFAULT_PORT,
    health_port: Annotated[int | None, option("--health-port", "Ask this port instead.")] = None,
) -> None:
    """Exit with 0 if a server is ready for calls, and with 1 if not."""
    # The server's own LINKWELL_HOST may say that it listens everywhere.
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host.strip("[]"))
    with linkwell.connect(address_of(host, health_port or port), timeout=5) as client:
        is_serving = client.is_serving()
    say("SERVING" if is_serving else "NOT_SERVING")
    raise typer.Exit(0 if is_serving else 1)


def doctor(device: Device = "auto") -> None:
    """Report the installed versions and the device, and what to change if they do not fit."""
    from linkwell_serving.backends.doctor import diagnose

    diagnosis = diagnose(device)
    for name, finding in diagnosis.findings.items():
        say(f"{name:<17}{finding}")
    say()
    for problem in diagnosis.problems:
        say(f"Problem: {problem}.")
    if diagnosis.problems:
        raise SetupError(f"found {counted(len(diagnosis.problems), 'problem')}")
    say("No problem found.")
