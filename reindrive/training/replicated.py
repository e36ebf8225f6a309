"""The optimiser step where every rank holds everything: one process, or plain data parallelism."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from reindrive.config.ranks import Ranks

State = dict[str, Any]
"""Whole tensors and JSON scalars, under `weights/NAME` and `optimizer/NAME/KEY`. Nothing in it depends on the ranks."""


class Replicated:
    """Gradients are summed once a step. The DDP wrapper would have every rank make the same number of passes."""

    in_lockstep = False

    def __init__(
        self, weights: dict[str, nn.Parameter], optimizer: torch.optim.Optimizer, max_norm: float, ranks: Ranks
    ) -> None:
        self.weights, self.optimizer, self.max_norm, self.ranks = weights, optimizer, max_norm, ranks
        if ranks.count > 1:
            for weight in weights.values():
                dist.broadcast(_dense(weight.data), 0)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, learning_rate: float) -> float:
        """Return the gradient's norm before clipping. If that is not finite, nothing has changed."""
        weights = list(self.weights.values())
        for weight in weights:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        if self.ranks.count > 1:
            for work in [dist.all_reduce(_dense(weight.grad), async_op=True) for weight in weights]:
                work.wait()
        norm = nn.utils.clip_grad_norm_(weights, self.max_norm)
        if norm.isfinite():
            for group in self.optimizer.param_groups:
                group["lr"] = learning_rate
            self.optimizer.step()
        self.optimizer.zero_grad()
        return float(norm)

    def state(self) -> State:
        state: State = {f"weights/{name}": weight for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            state |= {f"optimizer/{name}/{key}": value for key, value in self.optimizer.state.get(weight, {}).items()}
        return state

    def restore_optimizer(self, state: State) -> None:
        index = {name: number for number, name in enumerate(self.weights)}
        restored: dict[int, dict[str, Any]] = defaultdict(dict)
        for path, value in state.items():
            if path.startswith("optimizer/"):
                _, name, key = path.split("/")
                if isinstance(value, Tensor) and value.shape == self.weights[name].shape:
                    value = torch.empty_like(self.weights[name]).copy_(value)  # fused kernels need one layout
                restored[index[name]][key] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(restored)})

    def whole_weights(self) -> AbstractContextManager[Any]:
        return nullcontext()


def _dense(tensor: Any) -> Tensor:
    """A contiguous view, which collectives need and channels-last weights are not."""
    return tensor.as_strided((tensor.numel(),), (1,))
