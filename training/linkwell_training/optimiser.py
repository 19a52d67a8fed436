"""The optimiser, with state that can be saved as plain tensors."""

import torch

from linkwell_training.families import Weights
from linkwell_training.model import Model
from linkwell_training.settings import Settings

_BETAS = (0.9, 0.99)


class Optimiser:
    def __init__(self, model: Model, settings: Settings) -> None:
        tables = model.embedding_tables()
        others = [p for p in model.parameters() if all(p is not table for table in tables)]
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

    def step(self, rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate * group["scale"]
        self._adam.step()

    def state(self) -> Weights:
        return {
            f"{at}.{name}": tensor.cpu()
            for at, tensors in self._adam.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }

    def load_state(self, stored: Weights) -> None:
        whole = self._adam.state_dict()
        for key, tensor in stored.items():
            at, name = key.split(".")
            whole["state"].setdefault(int(at), {})[name] = tensor
        self._adam.load_state_dict(whole)
