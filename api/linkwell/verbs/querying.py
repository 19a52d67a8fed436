"""Asks a bundle: in this process, on a server, or in bulk."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath, given_facts, optional_input
from linkwell_core.errors import InputError
from linkwell_core.io.opening.inputs import Input, as_input
from linkwell_core.io.options import ReadOptions
from linkwell_core.keywords import takes
from linkwell_core.ranking.options import LoadOptions, PredictOptions, SuggestOptions
from linkwell_core.system.files import check_not_input
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT, DEFAULT_TIMEOUT

if TYPE_CHECKING:
    import pyarrow as pa

    from linkwell_core.io.output.destination import Destination
    from linkwell_serving.bulk.job import BulkResult
    from linkwell_serving.bulk.spreading import Workers
    from linkwell_serving.bulk.suggesting import SuggestResult
    from linkwell_serving.client import Client
    from linkwell_serving.predictor import Predictor


@takes(LoadOptions)
def load(bundle: StrPath, **options: Any) -> Predictor:
    """Load a bundle to query in this process."""
    from linkwell_serving.predictor import Predictor

    return Predictor(bundle, LoadOptions.of(**options))


def connect(
    address: str = f"{DEFAULT_HOST}:{DEFAULT_PORT}",
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: bool = False,
    tls_ca: StrPath | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
    min_revision: int = 0,
) -> Client:
    """Connect to a server. The client has the same methods as a loaded bundle.

    `tls` trusts the public authorities, and `tls_ca` yours. The other two are for mutual TLS.
    Every reply has at least `min_revision` of a journal, and all of this client's own writes.
    """
    from linkwell_serving.channel import open_channel
    from linkwell_serving.client import Client

    channel = open_channel(address, tls, tls_ca, tls_cert, tls_key)
    return Client(address, channel, timeout, token, min_revision)


@takes(PredictOptions, LoadOptions)
def predict(
    bundle: StrPath,
    queries: Data | None = None,
    *,
    out: StrPath | None = None,
    all: bool = False,
    relation: str | None = None,
    cluster: str | None = None,
    columns: str | None = None,
    encoding: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> BulkResult | pa.Table:
    """Answer a file of `queries` into `out`; or, with `all`, every head of every relation.

    With no `out`, it returns an Arrow table.
    `cluster` is a Dask scheduler's address; its workers need the bundle at the same path.
    """
    from linkwell_serving.bulk.predicting import write_predictions
    from linkwell_serving.bulk.queries import all_queries, read_queries

    if (queries is not None) == all:
        raise InputError("give either a file of queries or --all")
    if relation is not None and not all:
        raise InputError("--relation goes with --all, --head or --tail, not with a file of queries")
    given = options.pop("given", None)
    source, asking = optional_input(queries), PredictOptions.taken_from(options)
    destination = _destination(out, force, source, given)
    workers = _workers(bundle, options, cluster, given, encoding)
    model, reading = workers.predictor, ReadOptions.of(columns=columns, encoding=encoding)
    rows = (
        read_queries(source, reading, model.vocabulary) if source else all_queries(model, relation)
    )
    return destination.outcome(write_predictions(workers, rows, asking, destination, on_progress))


@takes(SuggestOptions, LoadOptions)
def suggest(
    bundle: StrPath,
    *,
    out: StrPath | None = None,
    cluster: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> SuggestResult | pa.Table:
    """Write the likeliest missing facts of the whole graph to `out`, best first.

    With no `out`, it returns an Arrow table.
    """
    from linkwell_serving.bulk.suggesting import suggestions_into, write_suggestions

    asked = SuggestOptions.taken_from(options)
    destination = suggestions_into(out, force, asked)
    workers = _workers(bundle, options, cluster)
    return destination.outcome(write_suggestions(workers, asked, destination, on_progress))


@takes(ReadOptions, LoadOptions)
def score(
    bundle: StrPath,
    facts: Data,
    *,
    out: StrPath | None = None,
    explain: bool = False,
    given: Data | None = None,
    cluster: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> BulkResult | pa.Table:
    """Write each of `facts` to `out`, in their order, with the chance that it is true.

    With no `out`, it returns an Arrow table.
    """
    from linkwell_serving.bulk.scoring import write_scores

    source, reading = as_input(facts), ReadOptions.taken_from(options)
    destination = _destination(out, force, source, given)
    workers = _workers(bundle, options, cluster, given, reading.encoding)
    result = write_scores(workers, source, reading, explain, destination, on_progress)
    return destination.outcome(result)


def embeddings(
    bundle: StrPath, out: StrPath | None = None, *, force: bool = False
) -> int | pa.Table:
    """Write each entity's vector by name, and return how many there are.

    With no `out`, it returns an Arrow table.
    """
    from linkwell_core.bundle.storage import read_bundle
    from linkwell_serving.bulk.embeddings import write_embeddings

    destination = _destination(out, force)
    return destination.outcome(write_embeddings(read_bundle(Path(bundle)).contents, destination))


def _destination(
    out: StrPath | None, force: bool, source: Input | None = None, given: Data | None = None
) -> Destination:
    from linkwell_core.io.output.destination import Destination

    if out is not None:
        check_not_input(
            Path(out), source, Path(given) if isinstance(given, str | PathLike) else None
        )
    return Destination(out, force)


def _workers(
    bundle: StrPath,
    loading: dict[str, Any],
    cluster: str | None,
    given: Data | None = None,
    encoding: str | None = None,
) -> Workers:
    from linkwell_serving.bulk.spreading import Workers

    workers = Workers(Path(bundle), LoadOptions.of(**loading), cluster)
    workers.give(given_facts(given, workers.predictor.vocabulary, encoding))
    return workers
