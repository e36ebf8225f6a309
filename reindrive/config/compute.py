"""Where and in what precision networks run."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import torch

from reindrive.config.errors import UserError, require_at_least


@dataclass(frozen=True, kw_only=True)
class Compute:
    """Settings that change speed and memory, and the result only by rounding."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to run; auto takes a GPU if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Of frozen weights and of products; auto takes bf16 where the hardware has it. Trained weights are always fp32."""
    compile: bool | None = None
    """Compile each transformer block with torch.compile; by default only on a GPU."""
    micro_batch: int = 4
    """Videos that go through a network at once. Lower it to save memory."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    keep_attention: bool = True
    """When recomputing, still keep each attention's output, which is small and costs the most."""

    def __post_init__(self) -> None:
        require_at_least(1, micro_batch=self.micro_batch)

    @property
    def torch_device(self) -> torch.device:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise UserError("device is cuda, but torch sees no GPU; use --device cpu.")
        return torch.device(("cuda" if torch.cuda.is_available() else "cpu") if self.device == "auto" else self.device)

    @property
    def dtype(self) -> torch.dtype:
        if self.precision != "auto":
            return torch.bfloat16 if self.precision == "bf16" else torch.float32
        if self.torch_device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()  # emulated bf16 is many times slower than fp32
        return torch.bfloat16 if native else torch.float32

    @property
    def compiles(self) -> bool:
        return self.torch_device.type == "cuda" if self.compile is None else self.compile

    def autocast(self) -> AbstractContextManager[Any]:
        # Cached casts would outlive an in-place swap of weights.
        return torch.autocast(self.torch_device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False)
