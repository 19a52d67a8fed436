import distributed
import psutil
import pytest
from pyarrow.parquet import read_table

import linkwell
from linkwell_serving.bulk import spreading
from support import LOOPBACK


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def queries(tmp_path, monkeypatch):
    monkeypatch.setattr(spreading, "_CLUSTER_CHUNK_SIZE", 50)
    path = tmp_path / "queries.tsv"
    path.write_text("".join(f"e{n}\t{'r' if n % 97 else 'unknown'}\n" for n in range(3000)))
    return path


def test_a_worker_that_cannot_load_the_bundle_says_so(
    cluster, world, queries, tmp_path, monkeypatch
):
    (tmp_path / "here").symlink_to(world.path)
    monkeypatch.setattr(
        "pathlib.Path.resolve", lambda path: path.with_name(path.name.replace("here", "there"))
    )
    with pytest.raises(linkwell.InputError, match="a Dask worker cannot load the bundle"):
        linkwell.predict(
            tmp_path / "here", queries, out=tmp_path / "o.tsv", cluster=cluster.scheduler_address
        )
    assert not (tmp_path / "o.tsv").exists()


def test_suggestions_and_scores_are_the_same_on_a_cluster(cluster, reranked, tmp_path):
    def tables(**options):
        options |= {"out": tmp_path / "out.parquet", "force": True, "explain": True}
        linkwell.suggest(reranked / "bundle", **options)
        yield read_table(options["out"]).to_pylist()
        given = [(f"person{n}", "works_at", "a new firm") for n in range(600, 700)]
        linkwell.score(reranked / "bundle", reranked / "data" / "test.tsv", given=given, **options)
        yield read_table(options["out"]).to_pylist()

    for spread, local in zip(tables(cluster=cluster.scheduler_address), tables(), strict=True):
        assert len(local) > 100
        assert spread == [row | {"probability": pytest.approx(row["probability"])} for row in local]


def test_a_lost_worker_leaves_no_row_missing_or_doubled(cluster, world, queries, tmp_path):
    doomed = [psutil.Process(cluster.workers[0].pid)]

    def kill_midway(progress):
        if progress.fraction > 0.3 and doomed:
            doomed.pop().kill()

    asked = {"cluster": cluster.scheduler_address, "on_progress": kill_midway}
    result = linkwell.predict(world.path, queries, out=tmp_path / "spread.parquet", **asked)
    linkwell.predict(world.path, queries, out=tmp_path / "local.parquet")
    assert (doomed, result.queries, result.failed) == ([], 3000, 31)
    spread, local = (read_table(tmp_path / f"{name}.parquet") for name in ("spread", "local"))
    assert spread.equals(local)
