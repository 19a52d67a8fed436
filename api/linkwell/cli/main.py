"""The command line: its commands, and how it ends. Each command calls a verb and prints."""

import io
import logging
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from linkwell.cli import bundles, learning, querying, serving
from linkwell.cli.logs import show_logs
from linkwell.cli.options import Command, option
from linkwell.cli.terminal import say
from linkwell_core.errors import LinkwellError, is_out_of_memory

_INTERRUPTED = 130  # Typer's exit code for Ctrl-C

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"linkwell {version('linkwell')}")
        raise typer.Exit


@app.callback()
def _linkwell(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Learn from a file of facts (head, relation, tail), and predict the missing ones.

    Every option of a command also reads LINKWELL_<OPTION>, such as LINKWELL_TIME_LIMIT.
    """


@app.command(cls=Command)
def demo(
    out: Annotated[Path | None, option("--out", "Keep the facts, run and bundle here.")] = None,
    serve: Annotated[bool, option("--serve", "Keep serving, and open the explorer.")] = False,
) -> None:
    """Train on a built-in graph, serve it, and ask it over gRPC."""
    from linkwell.demo.tour import run_demo

    run_demo(out, serve)


for commands in (
    (learning.inspect, learning.train, learning.search, learning.update, learning.align),
    (bundles.evaluate, bundles.export),
    (querying.suggest, querying.score, learning.audit),
    (querying.predict, querying.explain, querying.find, querying.similar, querying.embeddings),
    (serving.serve, serving.mcp, serving.bench, serving.health, serving.doctor),
):
    for command in commands:
        app.command(cls=Command)(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    show_logs()
    # Unwind as on Ctrl-C, so that half-written files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = run(sys.argv[1:])
    # Python's own exit can crash or hang under a library that a stopped server left at work.
    server = sys.modules.get("linkwell_serving.server.process")
    if server and server.left_work_running():
        os._exit(code)
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """The exit code."""
    try:
        app(arguments, prog_name="linkwell")
    except Exception as error:
        if is_out_of_memory(error) and "out of memory" not in str(error):
            log.error("ran out of memory; allow linkwell more, or give it a smaller graph or job")
            return 1
        if not (isinstance(error, LinkwellError | OSError) or is_out_of_memory(error)):
            raise
        log.error("%s", error)
        return error.exit_code if isinstance(error, LinkwellError) else 1
    except SystemExit as end:
        if end.code != _INTERRUPTED:
            return int(end.code or 0)
        log.info("Interrupted.")
        return 1
    return 0
