"""The processes that `torchrun` starts: how they talk, and how they add up a batch's gradients."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, distributed, nn

from linkwell_core.errors import SetupError, UnavailableError

# The others wait while the first reads, validates and measures. A lost process is noticed at once.
_PATIENCE = timedelta(days=7)


@dataclass
class Team:
    rank: int = 0
    size: int = 1
    is_in_step: bool = False  # then the others expect gradients, and would not hear an order

    def order(self, message: Any = None) -> Any:
        """The first process's `message`."""
        held = [message]
        if self.size > 1:
            with _together():
                distributed.broadcast_object_list(held, device=torch.device("cpu"))
        return held[0]

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            with _together():
                distributed.all_reduce(values := values.detach().clone())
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


def is_follower() -> bool:
    return distributed.is_torchelastic_launched() and os.environ["RANK"] != "0"


def join(device: torch.device) -> Team:
    """Outside `torchrun`, a team of one."""
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        return Team()
    if device.type == "cuda":
        wanted, count = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if wanted > count:
            raise SetupError(f"each process needs its own GPU: set --nproc-per-node to {count}")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not distributed.is_initialized():
        # The optimiser would import this later, and its default arguments would then hold the group
        # for good. Gloo's threads would outlive the interpreter, and could abort a finished run.
        import_module("torch.distributed.nn")
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        with _together():
            distributed.init_process_group(backend, timeout=_PATIENCE)
        # Only then, since a second group would hang on the addresses that the first one left.
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # Gloo has no error class of its own
        raise UnavailableError(
            f"lost another process of this training; continue with --resume ({error!s:.200})"
        ) from error
