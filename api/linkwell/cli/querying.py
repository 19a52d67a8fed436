"""The commands that ask a bundle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import linkwell
from linkwell.cli.options import OUT_FILE, Bundle, Columns, Encoding, Force, Given, flags, option
from linkwell.cli.terminal import progress_display, remark, say, say_lines
from linkwell.verbs.arguments import Data, given_facts
from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.io.options import ReadOptions
from linkwell_core.ranking.options import LoadOptions, PredictOptions, SuggestOptions
from linkwell_core.ranking.rankings import in_digits
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_core.system.files import check_not_input
from linkwell_serving.bulk.job import BulkResult
from linkwell_serving.listings import Entities, Predictions, Relations, evidence_lines
from linkwell_serving.types import Explanation, Query

if TYPE_CHECKING:
    from linkwell_serving.predictor import Predictor

_Cluster = Annotated[
    str | None, option("--cluster", "Spread the work over the Dask scheduler at this address.")
]


@flags(SuggestOptions, LoadOptions)
def suggest(
    bundle: Bundle,
    out: Annotated[Path, option("--out", "A .tsv, .csv, .jsonl, .parquet or .nt file.")],
    cluster: _Cluster = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Write the likeliest missing facts of the whole graph, best first."""
    options.update(out=out, cluster=cluster, force=force)
    with progress_display() as on_progress:
        result = linkwell.suggest(bundle, on_progress=on_progress, **options)
    say_lines(result)


@flags(ReadOptions, LoadOptions)
def score(
    bundle: Bundle,
    facts: Annotated[Path, typer.Argument(help="A file of facts.")],
    out: Annotated[Path, OUT_FILE],
    explain: Annotated[bool, option("--explain", "Give each fact's evidence.")] = False,
    given: Given = None,
    cluster: _Cluster = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Give each fact of a file the chance that it is true."""
    options.update(out=out, explain=explain, given=given, cluster=cluster, force=force)
    with progress_display() as on_progress:
        result = linkwell.score(bundle, facts, on_progress=on_progress, **options)
    _report_rows(result, "Scored", "facts", out)


@flags(PredictOptions, LoadOptions)
def predict(
    bundle: Bundle,
    queries: Annotated[
        Path | None, typer.Argument(help="Facts with the wanted head or tail empty or ?.")
    ] = None,
    out: Annotated[Path | None, OUT_FILE] = None,
    head: Annotated[str | None, option("--head", "Print the tails of this entity.")] = None,
    tail: Annotated[
        str | None, option("--tail", "Print its heads; with --head, the relations.")
    ] = None,
    relation: Annotated[str | None, option("--relation", "For --head, --tail or --all.")] = None,
    all_: Annotated[bool, option("--all", "Ask for every head of every relation.")] = False,
    cluster: _Cluster = None,
    columns: Columns = None,
    encoding: Encoding = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Answer one query, a file of queries, or all of them."""
    given, asked = options.pop("given"), cast(Any, queries)
    files = {name: value for name, value in options.items() if isinstance(value, Path)}
    if files:
        from linkwell_core.io.listed import read_names

        options |= {name: read_names(path, encoding) for name, path in files.items()}
    if head is not None or tail is not None:
        if queries or all_:
            raise InputError("--head and --tail take no file of queries, and no --all")
        if relation is None and (head is None or tail is None):
            raise InputError("--head and --tail need --relation, or each other")
        if relation is None and out:
            raise InputError("the relations of --head and --tail are printed, and take no --out")
        if relation is None:
            model = _loaded(bundle, given, encoding, options)
            return _predict_relation(model, str(head), str(tail), options)
        if out is None:
            model = _loaded(bundle, given, encoding, options)
            return _predict_one(model, Query(head, relation, tail), options)
        asked, relation = {"head": [head or ""], "relation": [relation], "tail": [tail or ""]}, None
    if out is None:
        raise InputError("give --out FILE for bulk answers, or --head and --relation for one")
    check_not_input(out, *files.values())
    options.update(
        all=all_,
        given=given,
        relation=relation,
        cluster=cluster,
        columns=columns,
        encoding=encoding,
        force=force,
    )
    return _predict_bulk(bundle, asked, out, options)


def _loaded(
    bundle: Path, given: Path | None, encoding: str | None, options: dict[str, Any]
) -> "Predictor":
    """Takes its own out of the `options`."""
    loading = {name: options.pop(name) for name in LoadOptions.__struct_fields__}
    model = linkwell.load(bundle, **loading)
    return model.given(given_facts(given, model.vocabulary, encoding))


def _predict_one(model: "Predictor", query: Query, options: dict[str, Any]) -> None:
    [answer] = model.predict_batch([query], **options)
    if answer.error:
        raise answer.error
    say_lines(Predictions(answer.predictions))
    if not options["include_known"] and (known := model.known_answer_count(query)):
        remark(f"The graph already has {counted(known, 'answer')}, which --include-known shows.")


def _predict_relation(model: "Predictor", head: str, tail: str, options: dict[str, Any]) -> None:
    k, include_known = options.pop("k"), options.pop("include_known")
    if PredictOptions.taken_from(options) != PredictOptions():
        raise InputError("asking for the relation takes only -k, --include-known and --given")
    say_lines(Relations(model.predict_relation(head, tail, k, include_known=include_known)))


def _predict_bulk(bundle: Path, queries: Data | None, out: Path, options: dict[str, Any]) -> None:
    with progress_display() as on_progress:
        result = linkwell.predict(bundle, queries, out=out, on_progress=on_progress, **options)
    _report_rows(result, "Answered", "queries", out)


def _report_rows(result: BulkResult, verb: str, things: str, out: Path) -> None:
    say(f"{verb} {result.queries - result.failed:,} of {result.queries:,} {things} in {out}.")
    if result.failed:
        raise InputError(
            f"{counted(result.failed, 'row')} failed, each with its reason in {out}; "
            f"the first: {result.first_error}"
        )


@flags(LoadOptions)
def explain(
    bundle: Bundle,
    head: Annotated[str, option("--head", "The fact's head.")],
    relation: Annotated[str, option("--relation", "Its relation.")],
    tail: Annotated[str, option("--tail", "Its tail.")],
    paths: Annotated[int, option("--paths", "The most reasons to show.")] = DEFAULT_PATHS,
    given: Given = None,
    encoding: Encoding = None,
    **options: Any,
) -> None:
    """Print a fact's rank and probability, and the known facts that support it."""
    explanation = _loaded(bundle, given, encoding, options).explain(head, relation, tail, paths)
    _print_explanation(Fact(head, relation, tail), explanation)


def _print_explanation(fact: Fact, explanation: Explanation) -> None:
    _, probability, rank, known = explanation.triple
    if rank is None:
        standing = "is never offered: it was retracted, or its relation links nothing to itself"
    elif known:
        standing = "is a known fact"
    else:
        standing = f"is answer {rank:,} for its head and relation, counting known facts"
        standing += "" if probability is None else f", with probability {in_digits(probability)}"
    say(f"({', '.join(fact)}) {standing}.")
    for line in evidence_lines(explanation.evidence, " " * 2):
        say(line)


@flags(PredictOptions, only=("k", "types"))
def find(
    bundle: Bundle,
    text: Annotated[str, typer.Argument(help="Part of a name or label.")],
    **options: Any,
) -> None:
    """Find entities by name or label."""
    model = linkwell.load(bundle, device="cpu", rerank=False)
    say_lines(Entities(model.find_entities(text, **options)))


@flags(PredictOptions, only=("k", "types"))
def similar(
    bundle: Bundle, entity: Annotated[str, typer.Argument(help="A name or label.")], **options: Any
) -> None:
    """List the entities that the model finds most like this one."""
    model = linkwell.load(bundle, device="cpu", rerank=False)
    say_lines(Entities(model.similar_entities(entity, **options)))


def embeddings(bundle: Bundle, out: Annotated[Path, OUT_FILE], force: Force = False) -> None:
    """Write each entity's vector by name."""
    say(f"Wrote {counted(linkwell.embeddings(bundle, out, force=force), 'vector')} to {out}.")
