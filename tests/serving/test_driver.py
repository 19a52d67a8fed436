"""A driver or a GPU that FAISS would abort on, as a stand-in for libcuda."""

import json
import os
import subprocess
import sys

import pytest

DRIVER = """
#include <cstdlib>
static int setting(const char* name) { return std::atoi(std::getenv(name)); }
extern "C" {
int cuInit(unsigned) { return setting("STATUS"); }
int cuDeviceGet(int* gpu, int ordinal) { *gpu = ordinal; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
    *value = attribute == 75 ? setting("CAPABILITY") : 0;
    return 0;
}
int cuGetErrorName(int status, const char** name) {
    *name = status == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : nullptr;
    return !*name;
}
}
"""
# The CPU builds, made to pass for the GPU ones.
CALLER = """
import json, os, sys, linkwell
from linkwell_serving.backends import doctor
from linkwell_serving.backends import runtime
runtime.onnxruntime().get_available_providers = lambda: [runtime.CUDA_PROVIDER]
runtime.faiss().StandardGpuResources = object
runtime.faiss().get_num_gpus = os.abort
doctor._gpus = list
seen = {}
for fault, settings in json.loads(sys.argv[2]).items():
    os.environ.update(STATUS=str(settings[0]), CAPABILITY=str(settings[1]))
    try:
        linkwell.load(sys.argv[1], device="cuda")
    except linkwell.SetupError as error:
        seen[fault] = str(error), linkwell.load(sys.argv[1]).device, doctor.diagnose().problems
print(json.dumps(seen))
"""
# The driver's status, the GPU's capability, the reason, and whether doctor calls it a problem.
FAULTS = {
    "mismatch": (803, 8, "driver fails with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)", True),
    "nameless": (9999, 8, "driver fails with an error (9999)", True),
    "no GPU": (100, 8, "sees no GPU", False),
    "old GPU": (0, 6, "compute capability 6, and FAISS needs 7", True),
    "none": (0, 7, "CUDA provider did not start", False),  # which is the next thing to be tried
}


@pytest.fixture(scope="module")
def seen(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    build = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    command = [sys.executable, "-W", "ignore", "-c", CALLER, world.path, json.dumps(FAULTS)]
    output = subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(folder)})
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("fault", FAULTS)
def test_cuda_fails_with_the_reason_auto_takes_the_cpu_and_doctor_tells(seen, fault):
    *_, reason, is_problem = FAULTS[fault]
    error, device, problems = seen[fault]
    assert reason in error
    assert device == "cpu"
    assert [reason in problem for problem in problems] == [True] * is_problem
