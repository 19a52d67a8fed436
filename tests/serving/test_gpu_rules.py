"""The rules of the CUDA path, on real CPU libraries behind stand-ins that enforce them."""

import threading

import numpy as np
import pytest

import linkwell
from linkwell import Query
from linkwell_serving import predictor
from linkwell_serving.backends import flat, runtime
from servers import eventually, serving
from support import scored, served_scores


class Recorded:
    def __init__(self):
        self.threads, self.shapes, self.depths = [], set(), []
        self.resources = self.freed = 0
        self.devices = []


@pytest.fixture
def gpu(monkeypatch):
    seen, faiss, open_session = Recorded(), runtime.faiss(), runtime.open_session

    class Resources:
        def setTempMemory(self, size):
            seen.threads.append(threading.get_ident())
            seen.resources += 1

    class GpuIndex:
        def __init__(self, resources, width):
            seen.threads.append(threading.get_ident())
            self.index = faiss.IndexFlatIP(width)

        def add(self, table):
            seen.threads.append(threading.get_ident())
            self.index.add(table)

        def search(self, vectors, depth):  # takes no selector
            seen.threads.append(threading.get_ident())
            seen.depths.append(depth)
            return self.index.search(vectors, depth)

        def __del__(self):
            seen.threads.append(threading.get_ident())
            seen.freed += 1

    class Session:
        def __init__(self, path, device, threads):
            self.session = open_session(path, "cpu", threads)
            self.get_inputs = self.session.get_inputs
            seen.devices.append(device)

        def run(self, outputs, inputs):
            seen.shapes |= {len(own) for own in inputs.values()}
            return self.session.run(outputs, inputs)

    monkeypatch.setattr(faiss, "StandardGpuResources", Resources, raising=False)
    monkeypatch.setattr(faiss, "GpuIndexFlatIP", GpuIndex, raising=False)
    monkeypatch.setattr(runtime, "open_session", Session)
    monkeypatch.setattr(predictor, "choose_device", lambda _: runtime.Choice("cuda", ""))
    flat._gpu_resources.cache_clear()
    yield seen
    flat._on_gpu(lambda: None)  # frees the last index
    flat._gpu_resources.cache_clear()


def test_the_encoder_sees_one_shape_whatever_the_batch(gpu, world):
    model = linkwell.load(world.path)
    for count in (1, 7, 256, 600):
        entities, relations = np.arange(count), np.arange(count) % 4
        expected = (world.entity_parts[entities] + world.relation_parts[relations]) @ world.table.T
        np.testing.assert_array_equal(served_scores(model, entities, relations), expected)
    assert gpu.shapes == {256}


def test_the_encoder_and_the_networks_run_on_the_gpu(gpu, reranked):
    [best] = linkwell.load(reranked / "bundle").predict_tail("person700", "lives_in", 1)
    assert gpu.devices == ["cuda"] * 8
    assert best.probability > 0.2


@pytest.mark.parametrize(("head", "k"), [("e0", 10), ("e50", 2046), ("e50", 2047), ("e1", 3000)])
def test_k_and_the_known_answers_may_pass_2048(gpu, world, head, k):
    assert linkwell.load(world.path).predict_tail(head, "r", k) == world.expected(
        Query(head, "r"), k
    )
    assert max(gpu.depths) <= 2048
    assert (2048 in gpu.depths) == (k == 2046)


def test_one_thread_builds_searches_and_frees_every_index_with_one_scratch_area(gpu, world):
    for _ in range(2):
        loader = threading.Thread(target=lambda: linkwell.load(world.path).predict_tail("e9", "r"))
        loader.start()
        loader.join()
    last = linkwell.load(world.path)
    last.predict_tail("e9", "r")
    assert (len(set(gpu.threads)), gpu.resources, gpu.freed) == (1, 1, 2)


def test_cuda_is_asked_for_exact_scores_and_bounded_memory(world, monkeypatch):
    asked = []

    def record(path, options, providers, **settings):
        asked.append(providers[0])
        raise RuntimeError("no GPU")

    monkeypatch.setattr(runtime.onnxruntime(), "InferenceSession", record)
    with pytest.raises(linkwell.SetupError, match="no GPU"):
        runtime.open_session(world.path / "encoder.onnx", "cuda", 1)
    [(provider, options)] = asked
    assert (provider, options["use_tf32"]) == ("CUDAExecutionProvider", "0")
    assert 2**30 < int(options["gpu_mem_limit"]) < 2**31


@pytest.mark.gpu
def test_a_gpu_server_answers_as_the_cpu_does_before_and_after_a_reload(world, reranked, tmp_path):
    (tmp_path / "v1").symlink_to(world.path)
    with serving(tmp_path, "--device", "cuda") as server:
        client = linkwell.connect(server.address)
        assert client.model_info().device == "cuda"
        for head, k in (("e0", 10), ("e50", 2046), ("e1", 3000)):
            assert client.predict_tail(head, "r", k) == world.expected(Query(head, "r"), k)
        (tmp_path / "v2").symlink_to(reranked / "bundle")
        eventually(lambda: client.model_info().reranks)
        local = linkwell.load(reranked / "bundle", device="cpu")
        for query in ((f"person{n}", "lives_in") for n in range(600, 650)):
            ours, theirs = (dict(scored(m.predict_tail(*query, 1))) for m in (client, local))
            assert ours == pytest.approx(theirs, abs=1e-3)
