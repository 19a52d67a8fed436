"""The optimiser, with state that can be saved as plain tensors."""

import torch
from torch import Tensor

from linkwell_training.models.model import Model, Weights
from linkwell_training.runs.settings import Settings

_BETAS = (0.9, 0.99)
_EPSILON = 1e-20
_ROW_SUMS = "row_sums"


class Optimiser:
    """AdamW. With sparse updates the entities get Adagrad with one sum for each row instead, so
    that neither a step's time nor the state grows with the table.
    """

    def __init__(self, model: Model, settings: Settings) -> None:
        tables = [model.entities, model.relations]
        others = [p for p in model.parameters() if all(p is not table for table in tables)]
        self._settings, self._entities, self._row_sums = settings, model.entities, None
        self._hastened: list[tuple[Tensor, Tensor, float]] = []
        if settings.sparse_updates:
            tables = [table for table in tables if table is not model.entities]
            self._row_sums = torch.zeros_like(model.entities[:, 0])
        groups = [
            {"params": tables, "scale": settings.embedding_rate},
            {"params": [p for p in others if p.ndim == 2], "scale": 1},
            {"params": [p for p in others if p.ndim != 2], "scale": 1, "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(
            groups, betas=_BETAS, weight_decay=settings.weight_decay, fused=True
        )

    def clear_gradients(self) -> None:
        """Tables keep their buffers: on a large graph, allocating them is a third of a step."""
        tables, *others = self._adam.param_groups
        for table in tables["params"]:
            table.grad = torch.zeros_like(table) if table.grad is None else table.grad.zero_()
        for parameter in (p for group in others for p in group["params"]):
            parameter.grad = None
        if self._row_sums is not None:
            self._entities.grad = None

    def hasten(self, table: Tensor, rows: Tensor, times: float) -> None:
        """Give these rows longer steps than the others."""
        self._hastened.append((table, rows.to(table.device), times))

    @torch.no_grad()
    def step(self, rate: float) -> Tensor | None:
        """Gives the entities that changed, unless any may have."""
        for group in self._adam.param_groups:
            group["lr"] = rate * group["scale"]
        before = [table[rows] for table, rows, _ in self._hastened]
        self._adam.step()
        changed = None if self._row_sums is None else self._step_rows(self._row_sums, rate)
        for (table, rows, times), old in zip(self._hastened, before, strict=True):
            table[rows] = old.lerp(table[rows], times)
        return changed

    def _step_rows(self, sums: Tensor, rate: float) -> Tensor:
        assert self._entities.grad is not None
        gradient = self._entities.grad.to_sparse(1).coalesce()
        ids, values = gradient.indices()[0], gradient.values()
        sums[ids] = own = sums[ids] + values.square().mean(dim=1)
        rate *= self._settings.embedding_rate
        rows = self._entities.index_select(0, ids)
        if self._settings.weight_decay:
            rows *= 1 - rate * self._settings.weight_decay
        rows.addcmul_(values, (own + _EPSILON).rsqrt()[:, None], value=-rate)
        self._entities.index_copy_(0, ids, rows)
        return ids

    def state(self) -> Weights:
        rows = {} if self._row_sums is None else {_ROW_SUMS: self._row_sums.cpu()}
        return rows | {
            f"{at}.{name}": tensor.cpu()
            for at, tensors in self._adam.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }

    def load_state(self, stored: Weights) -> None:
        whole = self._adam.state_dict()
        for key, tensor in stored.items():
            if key == _ROW_SUMS:
                self._row_sums = tensor.to(self._entities.device)
            else:
                at, name = key.split(".")
                whole["state"].setdefault(int(at), {})[name] = tensor
        self._adam.load_state_dict(whole)
