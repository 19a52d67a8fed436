"""The choice of a GPU and the check of its memory, against stand-ins for PyTorch's CUDA calls."""

import pytest
import torch

import linkwell
from linkwell_training.data.dataset import load_dataset
from linkwell_training.fit import hardware
from linkwell_training.runs.settings import Settings

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs, each with the error that computing on it raises."""
    errors, ones = {0: None, 1: None}, torch.ones

    def ones_on_gpu(size, device):
        assert device.type == "cuda"
        if error := errors[device.index or 0]:
            raise error
        return ones(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
    monkeypatch.setattr(torch, "ones", ones_on_gpu)
    return errors


@pytest.mark.parametrize("kind", [torch.AcceleratorError, torch.cuda.DeferredCudaCallError])
def test_a_gpu_that_is_counted_but_cannot_compute_is_not_taken(gpus, caplog, kind):
    assert hardware.choose_device("auto").type == "cuda"
    gpus[0] = kind(f"{NO_KERNEL}\nCUDA kernel errors might be asynchronously reported")
    assert hardware.choose_device("auto").type == "cpu"
    assert f"Using the CPU, because PyTorch cannot compute on the GPU ({NO_KERNEL})" in caplog.text
    with pytest.raises(linkwell.SetupError, match=f"--device cuda: .*{NO_KERNEL}"):
        hardware.choose_device("cuda")


def test_under_torchrun_each_process_tries_its_own_gpu(gpus, monkeypatch):
    gpus[0] = torch.AcceleratorError(NO_KERNEL)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    for rank, expected in enumerate(["cpu", "cuda"]):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        assert hardware.choose_device("auto").type == expected
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(linkwell.SetupError, match="set --nproc-per-node to 2"):
        hardware.choose_device("auto")


def test_pytorchs_cache_counts_as_free_and_its_tensors_do_not(cities, monkeypatch):
    check = (
        Settings(),
        hardware.outline(Settings(), load_dataset(cities, 0).vocabulary),
        torch.device("cuda"),
    )
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 16 * 10**9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 16 * 10**9)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 10**9)
    hardware.check_memory(*check)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 16 * 10**9)
    with pytest.raises(linkwell.SetupError, match=r"of GPU memory, and 0\.0 GB is free"):
        hardware.check_memory(*check)
