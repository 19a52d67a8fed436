"""Asking for CUDA gets CUDA or an error. These need the CPU builds of both libraries."""

import pytest

import linkwell
from linkwell_serving.backends import runtime

pytestmark = pytest.mark.skipif(
    runtime.CUDA_PROVIDER in runtime.onnxruntime().get_available_providers(),
    reason="needs the cpu extra",
)


def test_cuda_fails_with_the_reason_and_auto_takes_the_cpu(world):
    with pytest.raises(linkwell.SetupError, match=r"built without CUDA; .* install .* gpu extra"):
        linkwell.load(world.path, device="cuda")
    assert linkwell.load(world.path, device="auto").model_info().device == "cpu"


def test_a_cpu_faiss_beside_a_cuda_onnx_runtime_is_refused(monkeypatch):
    monkeypatch.setattr(
        runtime.onnxruntime(), "get_available_providers", lambda: [runtime.CUDA_PROVIDER]
    )
    with pytest.raises(linkwell.SetupError, match="FAISS is built without CUDA"):
        runtime.choose_device("cuda")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtime_falling_back_to_the_cpu_is_caught(world):
    with pytest.raises(linkwell.SetupError, match="CUDA provider did not start"):
        runtime.open_session(world.path / "encoder.onnx", "cuda", threads=1)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_auto_takes_the_cpu_with_the_reason_when_cuda_is_listed_but_cannot_start(monkeypatch):
    ort, faiss = runtime.onnxruntime(), runtime.faiss()
    monkeypatch.setattr(ort, "get_available_providers", lambda: [runtime.CUDA_PROVIDER])
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(runtime, "driver_obstacle", lambda: None)
    device, reason = runtime.choose_device("auto")
    assert device == "cpu"
    assert "CUDA provider did not start" in reason


def test_an_unknown_device_is_refused(world):
    with pytest.raises(linkwell.InputError, match="auto, cpu, cuda"):
        linkwell.load(world.path, device="gpu")
