"""The command line: parses options, calls a verb, prints its result."""

import io
import json
import logging
import os
import shlex
import signal
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from linkwell import verbs
from linkwell.cli import learning as learning_commands
from linkwell.cli import reports
from linkwell.cli import serving as serving_commands
from linkwell.cli.logs import show_logs
from linkwell.cli.options import (
    Bundle,
    Columns,
    Command,
    Device,
    Exact,
    Force,
    Labels,
    NoRerank,
    Types,
    option,
)
from linkwell.cli.terminal import progress_display, remark, say
from linkwell_core.errors import InputError, LinkwellError, is_out_of_memory
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.io.delimited import read_names
from linkwell_core.ranking.options import DEFAULT_K
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_core.system.files import check_not_input
from linkwell_serving.types import Asking, Query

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


for command in (
    learning_commands.train,
    learning_commands.search,
    learning_commands.update,
    learning_commands.align,
):
    app.command(cls=Command)(command)


@app.command(cls=Command)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A run or a bundle.")],
    data: Annotated[
        Path | None, typer.Argument(help="For a bundle: a file or split folder of facts.")
    ] = None,
    split: Annotated[str | None, option("--split", "test (the default) or valid.")] = None,
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
    columns: Columns = None,
    device: Device = "auto",
    exact: Exact = False,
) -> None:
    """Print filtered MRR and Hits@k, by side, relation category and relation."""
    evaluation = verbs.evaluate(
        model, data, split=split, columns=columns, device=device, exact=exact
    )
    if as_json:
        print(json.dumps(asdict(evaluation), indent=2, ensure_ascii=False))
    else:
        reports.print_evaluation(evaluation)


@app.command(cls=Command)
def export(
    runs: Annotated[list[Path], typer.Argument(help="Of several runs, the best is exported.")],
    out: Annotated[Path, option("--out", "The bundle folder to write.")],
    labels: Labels = None,
    torchserve: Annotated[
        bool, option("--torchserve", "Also write it as a TorchServe archive, OUT.mar.")
    ] = False,
    force: Force = False,
) -> None:
    """Export a run to a bundle, checked against PyTorch."""
    result = verbs.export(runs, out, labels=labels, torchserve=torchserve, force=force)
    say(
        f"Exported {result.run} to {out}, model version {result.model_version}. "
        f"Its scores match PyTorch's to {result.score_difference:.0e}."
    )
    for finding in result.findings:
        say(finding)
    if result.archive:
        say(f"Wrote the TorchServe archive {result.archive}.")
    remark(f"Next: linkwell serve {shlex.quote(str(out))}")


@app.command(cls=Command)
def predict(
    bundle: Bundle,
    queries: Annotated[
        Path | None, typer.Argument(help="Facts with the wanted head or tail empty or ?.")
    ] = None,
    out: Annotated[Path | None, option("--out", "A .tsv, .csv, .jsonl or .parquet file.")] = None,
    head: Annotated[str | None, option("--head", "Print the tails of this entity.")] = None,
    tail: Annotated[
        str | None, option("--tail", "Print its heads; with --head, the relations.")
    ] = None,
    relation: Annotated[str | None, option("--relation", "For --head, --tail or --all.")] = None,
    all_: Annotated[bool, option("--all", "Ask for every head of every relation.")] = False,
    k: Annotated[int, option("-k", "Answers for each query.")] = DEFAULT_K,
    include_known: Annotated[bool, option("--include-known", "Offer known facts too.")] = False,
    explain: Annotated[bool, option("--explain", "Give each answer's evidence.")] = False,
    types: Types = None,
    candidates: Annotated[
        Path | None, option("--candidates", "Only the entities in this file, one a line.")
    ] = None,
    seen: Annotated[
        bool, option("--seen", "Only entities seen on that side of the relation.")
    ] = False,
    no_rerank: NoRerank = False,
    exact: Exact = False,
    cluster: Annotated[
        str | None, option("--cluster", "Spread the work over the Dask scheduler at this address.")
    ] = None,
    columns: Columns = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Answer one query, a file of queries, or all of them."""
    asking: Asking = {
        "include_known": include_known,
        "explain": explain,
        "types": types or None,
        "candidates": None if candidates is None else read_names(candidates),
        "seen": seen,
    }
    if head is not None and tail is not None and relation is None:
        if queries or all_ or out or explain or types or candidates or seen:
            raise InputError("asking for the relation takes only -k and --include-known")
        model = verbs.load(bundle, device=device, rerank=False, exact=exact)
        reports.print_relations(model.predict_relation(head, tail, k, include_known=include_known))
        return
    if head is not None or tail is not None:
        if relation is None or queries or all_ or out:
            raise InputError("--head and --tail need --relation, and take no file, --all or --out")
        predictor = verbs.load(bundle, device=device, rerank=not no_rerank, exact=exact)
        query = Query(head, relation, tail)
        [answer] = predictor.predict_batch([query], k, **asking)
        if answer.error:
            raise answer.error
        reports.print_predictions(answer.predictions)
        if types or candidates or seen:
            remark("Probabilities are shared among the candidates that the limits leave.")
        return
    if out is None:
        raise InputError("give --out FILE for bulk answers, or --head and --relation for one")
    check_not_input(out, candidates)
    with progress_display() as on_progress:
        result = verbs.predict(
            bundle,
            queries,
            out=out,
            all=all_,
            relation=relation,
            k=k,
            rerank=not no_rerank,
            exact=exact,
            cluster=cluster,
            columns=columns,
            device=device,
            force=force,
            on_progress=on_progress,
            **asking,
        )
    say(f"Answered {result.queries - result.failed:,} of {result.queries:,} queries in {out}.")
    if result.failed:
        raise InputError(
            f"{counted(result.failed, 'row')} failed, each with its reason in {out}; "
            f"the first: {result.first_error}"
        )


@app.command(cls=Command)
def explain(
    bundle: Bundle,
    head: Annotated[str, option("--head", "The fact's head.")],
    relation: Annotated[str, option("--relation", "Its relation.")],
    tail: Annotated[str, option("--tail", "Its tail.")],
    paths: Annotated[int, option("--paths", "The most paths to show.")] = DEFAULT_PATHS,
    no_rerank: NoRerank = False,
    exact: Exact = False,
    device: Device = "auto",
) -> None:
    """Print a fact's rank and probability, and the known facts that support it."""
    predictor = verbs.load(bundle, device=device, rerank=not no_rerank, exact=exact)
    reports.print_explanation(
        Fact(head, relation, tail), predictor.explain(head, relation, tail, paths)
    )


@app.command(cls=Command)
def find(
    bundle: Bundle,
    text: Annotated[str, typer.Argument(help="Part of a name or label.")],
    k: Annotated[int, option("-k", "The most entities to show.")] = DEFAULT_K,
    types: Types = None,
) -> None:
    """Find entities by name or label."""
    model = verbs.load(bundle, device="cpu", rerank=False)
    reports.print_entities(model.find_entities(text, k, types=types or None))


@app.command(cls=Command)
def similar(
    bundle: Bundle,
    entity: Annotated[str, typer.Argument(help="A name or label.")],
    k: Annotated[int, option("-k", "How many entities to show.")] = DEFAULT_K,
    types: Types = None,
) -> None:
    """List the entities that the model finds most like this one."""
    model = verbs.load(bundle, device="cpu", rerank=False)
    reports.print_entities(model.similar_entities(entity, k, types=types or None))


@app.command(cls=Command)
def embeddings(
    bundle: Bundle,
    out: Annotated[Path, option("--out", "A .tsv, .csv, .jsonl or .parquet file.")],
    force: Force = False,
) -> None:
    """Write each entity's vector by name."""
    say(f"Wrote {counted(verbs.embeddings(bundle, out, force=force), 'vector')} to {out}.")


for operation in (
    serving_commands.serve,
    serving_commands.bench,
    serving_commands.health,
    serving_commands.doctor,
):
    app.command(cls=Command)(operation)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    show_logs()
    # Unwind as on Ctrl-C, so that half-written files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = _run()
    # Python's own exit can crash or hang under a library that a stopped server left at work.
    server = sys.modules.get("linkwell_serving.server.running")
    if server and server.left_work_running():
        os._exit(code)
    sys.exit(code)


def _run() -> int:
    try:
        app(prog_name="linkwell")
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
