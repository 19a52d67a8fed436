"""The commands that run a server, and that look after one."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import linkwell
from linkwell.cli.logs import show_logs
from linkwell.cli.options import AsJson, Bundle, Device, flags, option
from linkwell.cli.terminal import drop_failed_writes, progress_display, say, say_json, say_lines
from linkwell.verbs.arguments import extra
from linkwell.verbs.serving import BENCH_OPTIONS, BENCH_TIME_LIMIT
from linkwell_core.errors import SetupError
from linkwell_core.graph.facts import counted
from linkwell_core.ranking.options import LoadOptions, PredictOptions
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
    say_lines(sizing)


@flags(LoadOptions)
def mcp(
    model: Annotated[str, typer.Argument(help="A bundle, or a server's address as HOST:PORT.")],
    token: Annotated[
        str | None, option("--token", "The server's; safer as LINKWELL_TOKEN.")
    ] = None,
    tls: Annotated[bool, option("--tls", "Trust the public authorities.")] = False,
    tls_ca: Annotated[Path | None, option("--tls-ca", "Trust this authority.")] = None,
    tls_cert: Annotated[Path | None, option("--tls-cert", "This client's certificate.")] = None,
    tls_key: Annotated[Path | None, option("--tls-key", "And its key.")] = None,
    **options: Any,
) -> None:
    """Offer the read-only calls to an agent as MCP tools, on stdin and stdout."""
    with extra("mcp"):
        from linkwell_serving.mcp_tools import mcp_server
    if Path(model).exists() or not re.fullmatch(r".+:\d+", model):
        return mcp_server(linkwell.load(model, **options)).run()
    secrets: dict[str, Any] = {"tls_ca": tls_ca, "tls_cert": tls_cert, "tls_key": tls_key}
    with linkwell.connect(model, token=token, tls=tls, **secrets) as client:
        return mcp_server(client).run()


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
