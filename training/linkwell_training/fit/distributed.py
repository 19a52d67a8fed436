"""The processes that `torchrun` starts: how they talk, and how they add up a batch's gradients."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, distributed, nn

from linkwell_core.errors import SetupError, UnavailableError

_START_PATIENCE = timedelta(minutes=30)
# The others wait while rank 0 reads, validates and measures. Broadcasts go over Gloo, which
# notices a lost process at once.
_BROADCAST_PATIENCE = timedelta(days=7)
# NCCL may not notice one, and all that a sum waits for is the slowest process's step.
_STEP_PATIENCE = timedelta(minutes=10)


@dataclass
class ProcessGroup:
    rank: int = 0
    size: int = 1
    sums: distributed.ProcessGroup | None = None
    is_in_step: bool = False  # then the others expect gradients, and would miss a broadcast

    def broadcast(self, message: Any = None) -> Any:
        """Rank 0's `message`."""
        held = [message]
        if self.size > 1:
            with _together():
                distributed.broadcast_object_list(held, device=torch.device("cpu"))
        return held[0]

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.detach().clone()
            with _together():
                distributed.all_reduce(values, group=self.sums)
        return values

    def add_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        if self.size == 1:
            return
        dense = []
        for parameter in parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = self._sparse_total(parameter.grad.coalesce())
            elif parameter.grad is not None:
                dense.append(parameter.grad)
        totals = self.total(torch.cat([gradient.flatten() for gradient in dense]))
        for gradient, total in zip(dense, totals.split([g.numel() for g in dense]), strict=True):
            gradient.copy_(total.view_as(gradient))

    def close(self) -> None:
        """Only when every process does."""
        if self.sums:
            distributed.destroy_process_group(self.sums)
            self.sums = None

    def abort(self) -> None:
        """Hang up, so that the others fail too, even if this process lives on."""
        if self.sums:
            self.sums.abort()  # NCCL's orderly end would wait for those that wait for us
            self.sums = None
            atexit.unregister(distributed.destroy_process_group)
            distributed.destroy_process_group()

    def _sparse_total(self, gradient: Tensor) -> Tensor:
        """As a dense block of the rows that any process has, since NCCL adds no sparse tensors."""
        own, values = gradient.indices()[0], gradient.values()
        counts = own.new_zeros(self.size)
        counts[self.rank] = len(own)
        counts = self.total(counts)
        listed = own.new_zeros(int(counts.sum()))
        listed.split(counts.tolist())[self.rank].copy_(own)
        ids = self.total(listed).unique()
        block = values.new_zeros(len(ids), values.shape[1])
        block[torch.searchsorted(ids, own)] = values
        return torch.sparse_coo_tensor(
            ids[None], self.total(block), gradient.shape, check_invariants=False, is_coalesced=True
        )


def is_replica() -> bool:
    return distributed.is_torchelastic_launched() and os.environ["RANK"] != "0"


def own_gpu() -> torch.device:
    if not distributed.is_torchelastic_launched():
        return torch.device("cuda")
    if int(os.environ["LOCAL_WORLD_SIZE"]) > (count := torch.cuda.device_count()):
        raise SetupError(f"each process needs its own GPU: set --nproc-per-node to {count}")
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]))


def join_group(device: torch.device) -> ProcessGroup:
    """Outside `torchrun`, a group of one."""
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        return ProcessGroup()
    if device.type == "cuda":
        torch.cuda.set_device(own_gpu())
    with _together():
        _connect()
        if not distributed.is_initialized():
            raise UnavailableError("an earlier training lost a process; start torchrun again")
        kinds = [""] * distributed.get_world_size()
        distributed.all_gather_object(kinds, device.type)
        if len(set(kinds)) > 1:
            raise SetupError(
                f"process {kinds.index('cpu')} has no GPU that it can use, and others have; leave "
                "it out, or pass --device cpu"
            )
        backend = "nccl" if device.type == "cuda" else "gloo"
        sums = distributed.new_group(backend=backend, timeout=_STEP_PATIENCE)
    return ProcessGroup(distributed.get_rank(), len(kinds), sums)


@cache
def _connect() -> None:
    """Once, since a second default group would hang on the addresses that the first one left."""
    if distributed.is_initialized():
        return
    # The optimiser would import this later, and its default arguments would then hold the group
    # for good. Gloo's threads would outlive the interpreter, and could abort a finished run.
    import_module("torch.distributed.nn")
    distributed.init_process_group("gloo", timeout=_START_PATIENCE)
    assert distributed.group.WORLD
    distributed.group.WORLD.set_timeout(_BROADCAST_PATIENCE)
    atexit.register(distributed.destroy_process_group)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # Gloo has no error class of its own
        raise UnavailableError(
            f"lost another process of this training; continue with --resume ({error!s:.200})"
        ) from error
