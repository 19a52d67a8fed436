"""Chooses the training device, and checks that the model fits on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from linkwell_core.errors import SetupError, is_out_of_memory
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.system.devices import check_device, usable_cores
from linkwell_training.fit.distributed import own_gpu
from linkwell_training.models.building import build_model
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings

_FLOAT_BYTES = 4
# Weights, gradients and two moments live on the device. The host also holds the best weights,
# and a checkpoint while it is written.
_COPIES = 4, 6
_SPARSE_COPIES = 1, 3  # the same two with sparse updates, which keep no gradients or moments
# Forward values, their gradients and scratch, for each score or feature of a batch.
_BATCH_COPIES = 6
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

log = logging.getLogger(__name__)


def choose_device(device: str) -> torch.device:
    """Also keeps PyTorch's threads within a container's CPU quota."""
    if torch.get_num_threads() > (cores := usable_cores()):
        torch.set_num_threads(cores)
    if check_device(device) == "cpu":
        return torch.device("cpu")
    obstacle = _cuda_obstacle()
    if obstacle is None:
        return torch.device("cuda")
    if device == "cuda":
        raise SetupError(f"cannot use --device cuda: {obstacle}")
    if torch.cuda.is_available():
        log.warning("Using the CPU, because %s.", obstacle)
    return torch.device("cpu")


def _cuda_obstacle() -> str | None:
    if not torch.cuda.is_available():
        return (
            "PyTorch sees no GPU; check the NVIDIA driver and CUDA_VISIBLE_DEVICES"
            if torch.version.cuda
            else "this PyTorch is built without CUDA; install a CUDA build"
        )
    try:  # it also counts GPUs that it has no code for, or that another process holds
        torch.ones(1, device=own_gpu()).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        return (
            f"PyTorch cannot compute on the GPU ({cause}); choose another with "
            "CUDA_VISIBLE_DEVICES, or install a PyTorch that is built for it"
        )
    return None


def outline(settings: Settings, vocabulary: Vocabulary) -> Model:
    """A model whose weights have shapes, and take no memory."""
    with torch.device("meta"):
        return build_model(settings, vocabulary)


def memory_needed(settings: Settings, model: Model) -> tuple[int, int, int]:
    """Bytes for the optimised weights, for the copies that are saved, and for a batch."""
    weights = _FLOAT_BYTES * sum(parameter.numel() for parameter in model.parameters())
    optimised, saved = _SPARSE_COPIES if settings.sparse_updates else _COPIES
    queries = settings.batch_size
    scores = len(model.entities)  # a batch's answers are always scored; a hub's may be most
    if settings.answers_per_visit:
        answers = queries if settings.walk_length > 1 else queries * settings.answers_per_visit
        scores = min(scores, settings.negatives + answers)
    batch = _FLOAT_BYTES * _BATCH_COPIES * queries * (scores + model.values_per_query)
    return optimised * weights, saved * weights, batch


def check_memory(settings: Settings, model: Model, device: torch.device) -> None:
    optimised, saved, batch = memory_needed(settings, model)
    needs = {"memory": (optimised + saved + batch, free_memory())}
    if device.type == "cuda":
        needs = {
            "memory": (optimised + saved, free_memory()),
            "GPU memory": (optimised + batch, _free_gpu_memory(device)),
        }
    for kind, (needed, free) in needs.items():
        if needed > free:
            setting = "batch_size" if batch > needed / 2 else f"{settings.family.name}.width"
            raise SetupError(
                f"training on {len(model.entities):,} entities needs about "
                f"{needed / 1e9:,.1f} GB of {kind}, and {free / 1e9:,.1f} GB is free; lower "
                f"{setting} in a --config file"
            )


@contextmanager
def training_on(device: torch.device, settings: Settings) -> Iterator[None]:
    """Keep the caller's random state, and turn a failed allocation into advice."""
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SetupError(
            f"training ran out of memory; lower batch_size or {settings.family.name}.width in a "
            "--config file"
        ) from error


def _free_gpu_memory(device: torch.device) -> int:
    """The driver counts as used what PyTorch has freed and keeps for later."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def free_memory() -> int:
    """Bytes that this process can still use, within its container's limit."""
    free = int(psutil.virtual_memory().available)
    if _CONTAINER_LIMIT.is_file() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdecimal():
        return min(free, int(limit) - int(psutil.Process().memory_info().rss))
    return free
