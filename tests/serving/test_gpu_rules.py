"""The rules of the CUDA path, on real CPU libraries behind stand-ins that enforce them."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import linkwell
from linkwell import Query
from linkwell_serving import predictor
from linkwell_serving.backends import gpu as on_gpu
from linkwell_serving.backends import runtime
from servers import eventually, serving
from support import scored, served_scores


class Recorded:
    def __init__(self):
        self.threads, self.shapes, self.depths, self.masks = [], set(), [], []
        self.resources, self.devices, self.tables, self.read = 0, [], [], set()


@pytest.fixture
def gpu(monkeypatch):
    seen, faiss, open_session = Recorded(), runtime.faiss(), runtime.open_session

    class Resources:
        def setTempMemory(self, size):
            seen.threads.append(threading.get_ident())
            seen.resources += 1

    def search(resources, job):  # takes no selector, and reads the table where it lies
        seen.threads.append(threading.get_ident())
        seen.depths.append(job.k)
        seen.read.add(faiss.rev_swig_ptr(job.vectors, 1).ctypes.data)
        sizes = job.dims, job.numQueries, job.numVectors, job.k
        faiss.knn_inner_product(job.queries, job.vectors, *sizes, job.outDistances, job.outIndices)

    def on_device(table, device):
        seen.tables.append(runtime.on_device(table.copy(), "cpu"))
        return seen.tables[-1]

    class Session:
        def __init__(self, path, device, threads):
            self.session = open_session(path, "cpu", threads)
            self.get_inputs = self.session.get_inputs
            seen.devices.append(device)

        def run(self, outputs, inputs):
            if "table" in inputs:
                seen.read.add(inputs["table"].data_ptr())
                seen.masks.append(inputs["mask"])
            else:
                seen.shapes |= {len(own) for own in inputs.values()}
            return self.session.run(outputs, inputs)

    stand_ins = {"StandardGpuResources": Resources, "GpuDistanceParams": SimpleNamespace}
    stand_ins |= {"bfKnn": search, "IndicesDataType_I64": 1, "DistanceDataType_F32": 1}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(faiss, name, stand_in, raising=False)
    monkeypatch.setattr(runtime, "open_session", Session)
    monkeypatch.setattr(on_gpu, "on_device", on_device)
    monkeypatch.setattr(predictor, "choose_device", lambda _: runtime.Choice("cuda", ""))
    on_gpu._resources.cache_clear()
    yield seen
    on_gpu._resources.cache_clear()


def test_the_encoder_sees_one_shape_whatever_the_batch(gpu, world):
    model = linkwell.load(world.path)
    for count in (1, 7, 256, 600):
        entities, relations = np.arange(count), np.arange(count) % 4
        expected = (world.entity_parts[entities] + world.relation_parts[relations]) @ world.table.T
        np.testing.assert_array_equal(served_scores(model, entities, relations), expected)
    assert gpu.shapes == {256}


def test_the_encoder_and_the_networks_run_on_the_gpu(gpu, reranked):
    [best] = linkwell.load(reranked / "bundle").predict_tail("person700", "lives_in", 1)
    assert gpu.devices == ["cuda"] * 9
    assert best.probability > 0.2


@pytest.mark.parametrize(("head", "k"), [("e0", 10), ("e50", 2046), ("e50", 2047), ("e1", 3000)])
def test_k_and_the_known_answers_may_pass_2048(gpu, world, head, k):
    assert linkwell.load(world.path).predict_tail(head, "r", k) == world.expected(
        Query(head, "r"), k
    )
    assert max(gpu.depths) <= 2048
    assert (2048 in gpu.depths) == (k == 2046)


def test_one_thread_searches_every_table_with_one_scratch_area(gpu, world):
    for _ in range(2):
        loader = threading.Thread(target=lambda: linkwell.load(world.path).predict_tail("e9", "r"))
        loader.start()
        loader.join()
    last = linkwell.load(world.path)
    last.predict_tail("e9", "r")
    assert (len(set(gpu.threads)), gpu.resources) == (1, 1)


def test_a_filter_is_a_mask_on_the_one_copy_of_the_table(gpu, world):
    model, chosen = linkwell.load(world.path), {f"e{n}" for n in range(0, 3000, 2)}
    gpu.masks.clear()
    expected = [own for own in world.expected(Query("e7", "r"), 3000) if own.entity in chosen]
    assert model.predict_tail("e7", "r", 20, candidates=sorted(chosen)) == expected[:20]
    assert gpu.masks[-1].sum() == len(expected)
    assert gpu.read == {own.data_ptr() for own in gpu.tables} and len(gpu.read) == 1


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
