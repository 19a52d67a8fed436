"""Asks a bundle: in this process, on a server, or in bulk."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath, optional_input
from linkwell_core.errors import InputError
from linkwell_core.keywords import takes
from linkwell_core.ranking.options import LoadOptions, PredictOptions
from linkwell_core.system.files import check_new_file, check_not_input
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT, DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from linkwell_serving.bulk.job import BulkResult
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
) -> Client:
    """Connect to a server. The client has the same methods as a loaded bundle.

    `tls` trusts the public authorities, and `tls_ca` yours. The other two are for mutual TLS.
    """
    from linkwell_serving.channel import open_channel
    from linkwell_serving.client import Client

    return Client(address, open_channel(address, tls, tls_ca, tls_cert, tls_key), timeout, token)


@takes(PredictOptions, LoadOptions)
def predict(
    bundle: StrPath,
    queries: Data | None = None,
    *,
    out: StrPath,
    all: bool = False,
    relation: str | None = None,
    cluster: str | None = None,
    columns: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> BulkResult:
    """Answer a file of `queries` into `out`; or, with `all`, every head of every relation.

    `cluster` is a Dask scheduler's address; its workers need the bundle at the same path.
    """
    from linkwell_core.io.writing import choose_format
    from linkwell_serving.bulk.cluster import over_cluster
    from linkwell_serving.bulk.job import BulkJob, JobSpec, over_cores
    from linkwell_serving.bulk.queries import all_queries, read_queries

    if (queries is not None) == all:
        raise InputError("give either a file of queries or --all")
    if relation is not None and not all:
        raise InputError("--relation goes with --all, --head or --tail, not with a file of queries")
    source = optional_input(queries)
    check_not_input(Path(out), source)
    check_new_file(Path(out), force)
    loading, asking = LoadOptions.taken_from(options), PredictOptions.taken_from(options)
    job = BulkJob(JobSpec(Path(bundle), loading, asking, choose_format(Path(out), ())))
    rows = read_queries(source, columns) if source else all_queries(job.predictor, relation)
    spread = over_cores if cluster is None else partial(over_cluster, cluster)
    return job.write(rows, Path(out), force, on_progress, spread)


def embeddings(bundle: StrPath, out: StrPath, *, force: bool = False) -> int:
    """Write each entity's vector by name, and return how many there are."""
    from linkwell_core.bundle.storage import read_bundle
    from linkwell_serving.bulk.embeddings import write_embeddings

    check_new_file(Path(out), force)
    return write_embeddings(read_bundle(Path(bundle)).contents, Path(out), force)
