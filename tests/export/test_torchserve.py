"""An exported archive on a real TorchServe."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import linkwell
from linkwell_serving import predictor
from linkwell_serving.backends import runtime
from linkwell_serving.torchserve import Handler
from servers import PATIENCE, eventually, free_port, http_get, http_post, serving

BATCH = 9


@contextmanager
def torchserve(archive):
    """On loopback. A batch waits until it is full, so good and bad items surely share one."""
    folder, port = archive.parent, free_port()
    batching = {"batchSize": BATCH, "maxBatchDelay": 1000 * PATIENCE}
    version = linkwell.load(archive.with_suffix("")).model_info().model_version
    settings = {
        "inference_address": f"http://127.0.0.1:{port}",
        "management_address": f"http://127.0.0.1:{free_port()}",
        "metrics_address": f"http://127.0.0.1:{free_port()}",
        "grpc_inference_port": free_port(),
        "grpc_management_port": free_port(),
        "disable_system_metrics": "true",
        "vmargs": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "models": json.dumps({archive.stem: {version: {"marName": archive.name} | batching}}),
    }
    (folder / "config.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    command = [Path(sys.executable).with_name("torchserve"), "--start", "--foreground", "--ncs"]
    command += ["--model-store", ".", "--models", archive.name, "--disable-token-auth"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | {"TEMP": str(folder)}, stdout=log, stderr=log
        ) as process,
    ):
        try:
            eventually(
                lambda: process.poll() or "WORKER_MODEL_LOADED" in Path(log.name).read_text()
            )
            eventually(lambda: is_up(f"http://127.0.0.1:{port}/ping"))
            yield f"http://127.0.0.1:{port}/predictions/{archive.stem}"
        finally:
            for own in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    own.kill()


def is_up(url):
    with suppress(OSError):
        return http_get(url)[0] == 200


@pytest.mark.skipif(not shutil.which("java"), reason="TorchServe needs Java 17")
def test_torchserve_answers_as_grpc_does_and_a_bad_item_fails_alone(reranked, tmp_path_factory):
    # A short path, since TorchServe puts its Unix sockets there.
    result = linkwell.export(reranked / "run", tmp_path_factory.mktemp("t") / "m", torchserve=True)
    items = [
        {"head": "person700", "relation": "lives_in", "k": 3, "explain": True},
        {"head": "nobody", "relation": "lives_in"},
        b'{"relation": "works_at", "tail": "firm3", "head": null, "include_known": true}',
        b"not JSON",
        {"head": "person1", "relation": "lives_in", "k": "3"},
        {"head": "person1", "relation": "lives_in", "k": 10**30},
        {"head": "person1", "relation": "lives_in", "top": 3},
        {"head": "person1"},
        {"head": "person701", "relation": "lives_in"},
    ]
    with torchserve(result.archive) as url, ThreadPoolExecutor(BATCH) as pool:
        codes, replies = zip(*pool.map(lambda item: http_post(url, item), items), strict=True)
    assert codes == (200, 404, 200, 400, 400, 400, 400, 400, 200)
    assert "unknown entity 'nobody'" in replies[1]["error"]

    with serving(result.bundle) as server, linkwell.connect(server.address) as client:
        expected = {
            0: client.predict_tail("person700", "lives_in", 3, explain=True),
            2: client.predict_head("firm3", "works_at", include_known=True),
            8: client.predict_tail("person701", "lives_in"),
        }
    assert expected[0][0].evidence
    for at, predictions in expected.items():
        assert replies[at]["model_version"] == result.model_version
        for ours, theirs in zip(replies[at]["predictions"], predictions, strict=True):
            paths = [path["facts"] for path in ours.pop("evidence", [])]
            assert paths == [list(map(list, path.facts)) for path in theirs.evidence or []]
            assert ours | {"evidence": None} == pytest.approx(
                theirs._replace(evidence=None)._asdict(), abs=1e-4
            )


@pytest.mark.parametrize(
    ("visible", "given", "expected"),
    [
        (None, 0, ("auto", "0")),
        (None, 2, ("auto", "2")),
        ("4,6,7", 1, ("auto", "6")),
        ("4,6,7", None, ("cpu", "4,6,7")),
    ],
)
def test_a_worker_sees_only_the_gpu_that_it_was_given(world, monkeypatch, visible, given, expected):
    asked = []

    def choose_device(device):  # where CUDA would start
        asked.append((device, os.environ.get("CUDA_VISIBLE_DEVICES")))
        return runtime.Choice("cpu", "")

    monkeypatch.setattr(predictor, "choose_device", choose_device)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    properties = {"model_dir": world.path, "gpu_id": given}
    Handler().initialize(SimpleNamespace(system_properties=properties))
    assert asked == [expected]


def test_an_archive_is_not_overwritten_and_nothing_is_written_before_that_is_known(
    trained_run, tmp_path
):
    (tmp_path / "model.mar").write_text("mine")
    with pytest.raises(linkwell.InputError, match=r"model\.mar exists"):
        linkwell.export(trained_run, tmp_path / "model", torchserve=True)
    with pytest.raises(linkwell.InputError, match="leave that off"):
        linkwell.export(trained_run, tmp_path / "other.mar", torchserve=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model.mar"]
