"""The commands that run a server, and that look after one."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from linkwell import verbs
from linkwell.cli import reports
from linkwell.cli.logs import show_logs
from linkwell.cli.options import Bundle, Device, Exact, NoRerank, option
from linkwell.cli.terminal import drop_failed_writes, progress_display, say
from linkwell_core.errors import SetupError
from linkwell_core.graph.facts import counted
from linkwell_core.ranking.options import DEFAULT_K
from linkwell_serving.server.settings import DEFAULT_GRACE, DEFAULT_MAX_QUEUE, address_of
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT

Host = Annotated[str, option("--host", "The address to listen on.")]


def _security(flag: str, help: str) -> Any:
    return option(flag, help, rich_help_panel="Security")


def _port(flag: str, help: str, default: int | None = None) -> Any:
    """Kubernetes sets NAME_PORT to a URL for each Service. That is not meant for this option."""

    def number(value: str | int) -> int | None:
        is_link = re.match("(tcp|udp|sctp)://", str(value)) and value == os.getenv(info.envvar)
        try:
            return default if is_link else int(value)
        except ValueError:
            raise typer.BadParameter(f"{value!r} is not a port number") from None

    info = option(flag, help, parser=number, metavar="INTEGER")
    return info


def serve(
    bundle: Annotated[Path, typer.Argument(help="A bundle, or a folder of them; the last serves.")],
    host: Host = DEFAULT_HOST,
    port: Annotated[
        int, _port("--port", "For gRPC; 0 picks a free port.", DEFAULT_PORT)
    ] = DEFAULT_PORT,
    http_port: Annotated[
        int | None, _port("--http-port", "For JSON calls, the explorer and metrics.")
    ] = None,
    health_port: Annotated[
        int | None, _port("--health-port", "For gRPC health probes alone, in plaintext.")
    ] = None,
    no_rerank: NoRerank = False,
    exact: Exact = False,
    device: Device = "auto",
    workers: Annotated[int, option("--workers", "Processes that share the ports.")] = 1,
    max_queue: Annotated[
        int, option("--max-queue", "Queries that may wait in a worker; more are refused.")
    ] = DEFAULT_MAX_QUEUE,
    grace: Annotated[
        str, option("--grace", "How long accepted calls may take after SIGTERM.")
    ] = DEFAULT_GRACE,
    log_format: Annotated[str, option("--log-format", "text or json.")] = "text",
    tls_cert: Annotated[Path | None, _security("--tls-cert", "A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, _security("--tls-key", "Its PEM key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _security("--tls-client-ca", "Admit only clients that this CA has signed.")
    ] = None,
    token_file: Annotated[
        Path | None, _security("--token-file", "Admit only these bearer tokens, one a line.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool, _security("--allow-unauthenticated", "Answer anyone, even beyond loopback.")
    ] = False,
) -> None:
    """Answer queries over gRPC, until Ctrl-C or SIGTERM."""
    show_logs(log_format)
    drop_failed_writes("stdout")
    verbs.serve(
        bundle,
        host=host,
        port=port,
        http_port=http_port,
        health_port=health_port,
        device=device,
        rerank=not no_rerank,
        exact=exact,
        workers=workers,
        max_queue=max_queue,
        grace=grace,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        token_file=token_file,
        allow_unauthenticated=allow_unauthenticated,
        on_ready=lambda at: say(f"Listening on {at}"),
    )


def bench(
    bundle: Bundle,
    k: Annotated[int, option("-k", "Answers for each query.")] = DEFAULT_K,
    workers: Annotated[int, option("--workers", "Processes that share the port.")] = 1,
    no_rerank: NoRerank = False,
    exact: Exact = False,
    device: Device = "auto",
    time_limit: Annotated[str, option("--time-limit", "For all the loads together.")] = "30s",
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
) -> None:
    """Measure a bundle's throughput, latency and memory on this machine."""
    with progress_display() as on_progress:
        sizing = verbs.bench(
            bundle,
            k=k,
            workers=workers,
            rerank=not no_rerank,
            exact=exact,
            device=device,
            time_limit=time_limit,
            on_progress=on_progress,
        )
    if as_json:
        print(json.dumps(asdict(sizing), indent=2))
    else:
        reports.print_sizing(sizing)


def health(
    host: Annotated[str, option("--host", "The server's address.")] = DEFAULT_HOST,
    port: Annotated[
        int, _port("--port", "Its gRPC port, if that has no TLS.", DEFAULT_PORT)
    ] = DEFAULT_PORT,
    health_port: Annotated[int | None, _port("--health-port", "Ask this port instead.")] = None,
) -> None:
    """Exit with 0 if a server is ready for calls, and with 1 if not."""
    # The server's own LINKWELL_HOST may say that it listens everywhere.
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host.strip("[]"))
    with verbs.connect(address_of(host, health_port or port), timeout=5) as client:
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
