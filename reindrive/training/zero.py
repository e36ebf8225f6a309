"""The optimiser step under DeepSpeed ZeRO, with the methods of `Replicated`."""

import math
import os
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from reindrive.config.ranks import Ranks
from reindrive.training.replicated import State

MOMENTS = ("exp_avg", "exp_avg_sq")
MAX_BUCKET = 200_000_000


class Zero:
    """Precision stays ours: trained weights are fp32 under autocast, where DeepSpeed's bf16 would cast them all."""

    in_lockstep = True
    """Every backward pass is a collective, so every rank makes the same number."""

    def __init__(
        self,
        model: nn.Module,
        weights: dict[str, nn.Parameter],
        optimizer: torch.optim.Optimizer,
        max_norm: float,
        ranks: Ranks,
        stage: int,
    ) -> None:
        os.environ["DS_ACCELERATOR"] = next(iter(weights.values())).device.type
        import deepspeed

        # On a CPU it would spend a minute compiling a collective that only its inference uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        self.weights, self.ranks, self.deepspeed = weights, ranks, deepspeed
        for weight in weights.values():
            weight.data = weight.data.contiguous()  # it flattens them
        bucket = min(sum(weight.numel() for weight in weights.values()), MAX_BUCKET)
        settings = {
            "train_micro_batch_size_per_gpu": 1,
            "managed_gradient_accumulation": False,  # `step` ends the accumulation, however many passes it took
            "gradient_clipping": max_norm,
            "zero_optimization": {"stage": stage, "reduce_bucket_size": bucket, "allgather_bucket_size": bucket},
            "log_level": "error",
        }
        # Stage 2 need not know of the frozen base, whose bf16 it would refuse beside fp32 adapters.
        module = model if stage == 3 else nn.ParameterList(weights.values())
        self.engine = deepspeed.initialize(model=module, optimizer=optimizer, config=settings)[0]
        self.adam = optimizer

    def backward(self, loss: Tensor) -> None:
        self.engine.backward(loss * self.ranks.count)  # it averages over ranks, and our losses are shares of a sum

    def step(self, learning_rate: float) -> float:
        for group in self.adam.param_groups:
            group["lr"] = learning_rate
        self.engine.step()
        return float(self.engine.get_global_grad_norm()) if self.engine.was_step_applied() else math.inf

    def state(self) -> State:
        """A collective. Only the main rank keeps what is gathered."""
        tools, state = self.deepspeed.utils, State()
        steps = next((part["step"] for part in self.adam.state.values() if "step" in part), None)
        for name, weight in self.weights.items():
            whole = {f"weights/{name}": tools.safe_get_full_fp32_param(weight)}
            if steps:
                whole |= {f"optimizer/{name}/{k}": tools.safe_get_full_optimizer_state(weight, k) for k in MOMENTS}
                whole[f"optimizer/{name}/step"] = steps.clone()
            if self.ranks.is_main:
                state |= {key: value.cpu() for key, value in whole.items()}
        return state

    def restore_optimizer(self, state: State) -> None:
        steps = state.get(f"optimizer/{next(iter(self.weights))}/step")
        if steps is None:
            return
        self._create_moments(steps)
        for name, weight in self.weights.items():
            for key in MOMENTS:
                moment = state[f"optimizer/{name}/{key}"].to(weight.device)
                self.deepspeed.utils.safe_set_full_optimizer_state(weight, moment, key)

    def whole_weights(self) -> AbstractContextManager[Any]:
        return self.deepspeed.zero.GatheredParameters(list(self.engine.module.parameters()))

    def _create_moments(self, steps: Tensor) -> None:
        """Adam makes them in its first step, and DeepSpeed then maps each weight onto them."""
        sharded = self.engine.optimizer
        whole_stage = self.engine.zero_optimization_stage() == 3
        for flat in sharded.fp32_partitioned_groups_flat if whole_stage else sharded.single_partition_of_fp32_groups:
            self.adam.state[flat] = {key: torch.zeros_like(flat) for key in MOMENTS}
            self.adam.state[flat]["step"] = steps.to(flat.device, copy=True)  # where fused Adam keeps it
        if not whole_stage:
            sharded._lazy_init_hp_params_optimizer_state()
