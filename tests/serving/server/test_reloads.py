"""Which bundle of a folder serves, and a real server that swaps them under load."""

import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import linkwell
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.server import loader
from linkwell_serving.server.loader import Versions
from servers import eventually, serving
from support import fixed_bundle


def publish(folder, name, best):
    """A bundle whose best answer is `best`. Its ids differ from those of every other."""
    folder.mkdir(exist_ok=True)
    others = {f"x{n}": -1 for n in range(len(best))}
    return fixed_bundle(folder / name, others | {best: 1, "a": 0, "b": 0}, "a r b")


def damage(bundle):
    (bundle / "names.json").write_text("{}")


class Watched:
    def __init__(self, root, load=linkwell.load):
        self.changes = []
        self.versions = Versions(
            root,
            lambda path: Snapshot.of(load(path)),
            lambda own: self.changes.append(own is not None),
        )

    def best(self, polls=2):
        for _ in range(polls):
            self.versions.poll()
        return self.versions.current.model.predict_tail("a", "r", 1)[0].entity


def test_the_last_sound_bundle_in_natural_order_serves(tmp_path, caplog):
    for name in ("v2", "v9", "v10", "v11", ".v12"):
        publish(tmp_path, name, name)
    damage(tmp_path / "v11")
    (tmp_path / "v13").mkdir()
    (tmp_path / "v14.mar").touch()
    assert Watched(tmp_path).best() == "v10"
    assert caplog.text.count("v11/names.json is damaged") == 1


def test_a_replaced_model_is_freed_at_once(tmp_path):
    publish(tmp_path, "v1", "old")
    damage(publish(tmp_path, "v2", "bad"))
    gc.disable()
    try:
        watched = Watched(tmp_path)
        old = weakref.ref(watched.versions.current.model)
        publish(tmp_path, "v3", "new")
        assert (watched.best(), old()) == ("new", None)
    finally:
        gc.enable()


def test_a_bad_bundle_is_reported_once_and_serves_when_mended(tmp_path):
    publish(tmp_path, "v1", "old")
    watched = Watched(tmp_path)
    names = publish(tmp_path, "v2", "new") / "names.json"
    whole = names.read_bytes()
    damage(tmp_path / "v2")
    assert (watched.best(polls=5), watched.changes) == ("old", [False])
    names.write_bytes(whole)
    assert (watched.best(polls=5), watched.changes) == ("new", [False, True])


def test_a_bundle_that_is_being_copied_is_left_alone(tmp_path):
    source, root = publish(tmp_path, "source", "new"), tmp_path / "served"
    publish(root, "v1", "old")
    watched = Watched(root)
    (root / "v2").mkdir()
    for file in sorted(source.iterdir()):
        shutil.copy(file, root / "v2")
        assert watched.best(polls=1) == "old"
    assert (watched.best(polls=1), watched.changes) == ("new", [True])


def test_removing_the_newest_rolls_back_but_damaging_it_does_not(tmp_path, caplog):
    publish(tmp_path, "v1", "old")
    publish(tmp_path, "v2", "new")
    watched = Watched(tmp_path)
    damage(tmp_path / "v2")
    assert watched.best() == "new"
    shutil.rmtree(tmp_path / "v2")
    assert watched.best() == "old"
    shutil.rmtree(tmp_path)
    assert watched.best(polls=4) == "old"
    assert caplog.text.count("v1 is gone") == 1


def test_a_bundle_replaced_in_place_reloads_without_a_rollback_between(tmp_path):
    publish(tmp_path, "v1", "oldest")
    publish(tmp_path, "v2", "old")
    in_folder, alone = Watched(tmp_path), Watched(tmp_path / "v2")
    shutil.rmtree(tmp_path / "v2")
    assert in_folder.best(polls=1) == alone.best(polls=1) == "old"
    publish(tmp_path, "v2", "new")
    assert in_folder.best() == alone.best() == "new"
    assert in_folder.changes == alone.changes == [True]


def test_a_bundle_that_changes_under_its_load_is_not_served(tmp_path):
    def load(path):
        model = linkwell.load(path)
        if path.name == "v2":
            damage(path)
        return model

    publish(tmp_path, "v1", "old")
    publish(tmp_path, "v2", "new")
    assert Watched(tmp_path, load).best(polls=0) == "old"


def test_a_load_that_failed_for_want_of_memory_is_tried_again(tmp_path, monkeypatch):
    def load(path):
        if path.name == "v2" and failures:
            raise failures.pop()
        return linkwell.load(path)

    failures = [MemoryError()]
    monkeypatch.setattr(loader, "_RETRY_SECONDS", -1)
    publish(tmp_path, "v1", "old")
    publish(tmp_path, "v2", "new")
    watched = Watched(tmp_path, load)
    assert (watched.best(polls=0), watched.best(polls=1)) == ("old", "new")


def test_a_folder_with_no_bundle_is_refused(tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("run.json", "names.json", "reranking.safetensors"):
        (tmp_path / "run" / name).touch()
    for folder in (tmp_path, tmp_path / "run"):
        with pytest.raises(linkwell.InputError, match=r"is not a bundle.*linkwell export"):
            Watched(folder)
    with pytest.raises(linkwell.InputError, match="does not exist"):
        Watched(tmp_path / "none")


def test_under_load_no_call_fails_and_each_answer_is_of_the_version_it_names(tmp_path):
    root, done = tmp_path / "served", threading.Event()
    bundles = {best: publish(tmp_path, best, best) for best in ("old", "newer")}
    versions = {b: linkwell.load(path).model_info().model_version for b, path in bundles.items()}
    shutil.copytree(bundles["old"], root / "v1")

    def call_until_done(k):
        seen = set()
        while not done.wait(0.002):
            single = server.ask("a", k=k).result()
            batch = server.stub.PredictBatch(request)
            seen.add((single.model_version, single.predictions[0].entity))
            seen |= {(batch.model_version, r.predictions[0].entity) for r in batch.results}
        return seen

    def await_serving(best):
        eventually(lambda: server.ask("a").result().model_version == versions[best])

    request = pb.PredictBatchRequest(queries=[{"head": "a", "relation": "r"}] * 200)
    with serving(root, "--http-port", 0) as server, ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call_until_done, k) for k in (1, 2, 3)]
        try:
            shutil.copytree(bundles["newer"], root / ".v2").rename(root / "v2")
            damage(shutil.copytree(bundles["old"], root / ".v3"))
            (root / ".v3").rename(root / "v3")
            await_serving("newer")
            eventually(lambda: "v3/names.json is damaged" in server.log)
            assert server.samples("model_info") == {versions["newer"]: 1}
            (root / "v2").rename(root / ".v2")
            await_serving("old")
        finally:
            done.set()
        seen = set.union(*(caller.result() for caller in callers))
        assert seen == {(version, best) for best, version in versions.items()}
        eventually(lambda: server.samples("reloads_total") == {"swapped": 2, "refused": 1})
