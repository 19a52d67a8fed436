"""Asks NVIDIA's driver whether FAISS can use the GPU, since FAISS aborts where it cannot."""

import ctypes

NO_DRIVER = "no NVIDIA driver was found; libcuda.so.1 must be on the library path"
NO_GPU = "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES"

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY_MAJOR = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
_FIRST_CAPABILITY = 7  # that faiss-gpu has code for


def driver_obstacle() -> str | None:
    """What rules out the first visible GPU, which is the one that serves."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return NO_DRIVER
    gpu, capability = ctypes.c_int(), ctypes.c_int()
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(gpu), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(capability), _CAPABILITY_MAJOR, gpu)
    )
    if status == _NO_DEVICE:
        return NO_GPU
    if status:
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        return (
            f"the NVIDIA driver fails with {(name.value or b'an error').decode()} ({status}); "
            "check nvidia-smi, and restart the machine if the driver was updated"
        )
    if capability.value < _FIRST_CAPABILITY:
        return (
            f"the GPU has compute capability {capability.value}, and FAISS needs "
            f"{_FIRST_CAPABILITY} or later"
        )
    return None
