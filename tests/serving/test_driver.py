"""A driver or a GPU that FAISS would abort on, as a stand-in for libcuda."""

import ctypes
from types import SimpleNamespace

import pytest

import linkwell
from linkwell_serving.backends import doctor, runtime

MISMATCH = ctypes.c_char_p(b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")
# The driver's status, the GPU's capability, the reason, and whether doctor calls it a problem.
FAULTS = {
    "mismatch": (803, 8, "driver fails with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)", True),
    "nameless": (9999, 8, "driver fails with an error (9999)", True),
    "no GPU": (100, 8, "sees no GPU", False),
    "old GPU": (0, 6, "compute capability 6, and FAISS needs 7", True),
    "none": (0, 7, "CUDA provider did not start", False),  # which is the next thing to be tried
}


def libcuda(status, capability):
    """Functions with the C signatures of the driver's."""
    number, pointer = ctypes.c_int, ctypes.POINTER

    @ctypes.CFUNCTYPE(number, pointer(number), number)
    def cuDeviceGet(gpu, ordinal):
        gpu[0] = ordinal
        return 0

    @ctypes.CFUNCTYPE(number, pointer(number), number, number)
    def cuDeviceGetAttribute(value, attribute, gpu):
        value[0] = capability if attribute == 75 else 0
        return 0

    @ctypes.CFUNCTYPE(number, number, pointer(ctypes.c_char_p))
    def cuGetErrorName(status, name):
        name[0] = MISMATCH if status == 803 else None
        return status != 803

    return SimpleNamespace(
        cuInit=lambda flags: status,
        cuDeviceGet=cuDeviceGet,
        cuDeviceGetAttribute=cuDeviceGetAttribute,
        cuGetErrorName=cuGetErrorName,
    )


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("fault", FAULTS)
def test_cuda_fails_with_the_reason_auto_takes_the_cpu_and_doctor_tells(world, monkeypatch, fault):
    status, capability, reason, is_problem = FAULTS[fault]
    driver = SimpleNamespace(**vars(ctypes) | {"CDLL": lambda name: libcuda(status, capability)})
    monkeypatch.setattr("linkwell_serving.backends.driver.ctypes", driver)
    # The CPU builds, made to pass for the GPU ones.
    providers = [runtime.CUDA_PROVIDER]
    monkeypatch.setattr(runtime.onnxruntime(), "get_available_providers", lambda: providers)
    monkeypatch.setattr(runtime.faiss(), "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(runtime.faiss(), "get_num_gpus", lambda: pytest.fail("FAISS would abort"))
    monkeypatch.setattr(doctor, "_gpus", list)
    with pytest.raises(linkwell.SetupError) as refusal:
        linkwell.load(world.path, device="cuda")
    assert reason in str(refusal.value)
    assert linkwell.load(world.path).device == "cpu"
    assert [reason in problem for problem in doctor.diagnose().problems] == [True] * is_problem
