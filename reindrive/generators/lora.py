"""A peft LoRA with fp32 weights on a frozen base, in the file format of stock diffusers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from diffusers import WanVACEPipeline
from diffusers.loaders.lora_base import LORA_WEIGHT_NAME_SAFE
from peft import LoraConfig, get_peft_model_state_dict
from peft.tuners.lora import Linear
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from reindrive.config.errors import UserError, reading, require_at_least, require_positive
from reindrive.config.files import staged
from reindrive.config.seeds import seeded

ADAPTER = "default"
TARGETS = ["attn1.to_q", "attn1.to_k", "attn1.to_v", "attn1.to_out.0", "ffn.net.0.proj", "ffn.net.2"]
"""In the main and the VACE blocks. Cross-attention is left alone: it reads only the prompt, which is fixed."""
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class LoraSize:
    """The size of the LoRA."""

    rank: int = 32
    """Of each layer's update."""
    alpha: float = 64
    """Updates are scaled by alpha / rank."""

    def __post_init__(self) -> None:
        require_at_least(1, rank=self.rank)
        require_positive(alpha=self.alpha)


class Lora:
    """One adapter, whose values are swapped in place to play another policy.

    Switching between peft adapters would toggle `requires_grad` and recompile the blocks. Swapping does neither.
    """

    def __init__(self, network: Any, size: LoraSize, seed: int) -> None:
        self.network = network
        self.config = LoraConfig(r=size.rank, lora_alpha=size.alpha, target_modules=TARGETS)
        network.add_adapter(self.config, ADAPTER)
        self.weights = _in_fp32(network)
        sum_before_rounding(network)
        for name, weight in self.weights.items():
            if "lora_A" in name:  # drawn here, as peft's draw depends on the device and the base's precision
                generator = seeded(seed, name)
                weight.data.copy_(torch.randn(weight.shape, generator=generator) / (3 * weight.shape[1]) ** 0.5)

    def snapshot(self) -> Weights:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    def equals(self, other: Weights) -> bool:
        return bool(torch.stack([(weight == other[name]).all() for name, weight in self.weights.items()]).all())

    @contextmanager
    def using(self, other: Weights) -> Iterator[None]:
        """Run without gradients under `other` weights; never between a forward pass and its backward."""
        own = self.snapshot()
        with torch.no_grad():
            try:
                self._assign(other)
                yield
            finally:
                self._assign(own)

    def export(self, folder: Path) -> None:
        with staged(folder / LORA_WEIGHT_NAME_SAFE) as new:
            # Without the metadata, an adapter whose alpha is not its rank reloads at the wrong strength.
            WanVACEPipeline.save_lora_weights(
                new.parent,
                get_peft_model_state_dict(self.network, adapter_name=ADAPTER),
                transformer_lora_adapter_metadata=self.config.to_dict(),
            )

    def _assign(self, values: Weights) -> None:
        for name, weight in self.weights.items():
            weight.copy_(values[name])


def find_adapter(name: str) -> Path:
    """The weights file, given itself, its folder or the folder of its run."""
    path = Path(name).expanduser()
    for file in (path, path / LORA_WEIGHT_NAME_SAFE, path / "adapter" / LORA_WEIGHT_NAME_SAFE):
        if file.is_file():
            return file
    raise UserError(f"adapter {path} has no {LORA_WEIGHT_NAME_SAFE}; give a run's folder, or its adapter/ or best/.")


def load_adapter(pipeline: Any, file: Path) -> None:
    """Load through diffusers, and keep the values in fp32, where diffusers would round them to the base's type."""
    fix = "Give --model the model that this adapter was trained on."
    with reading(f"the adapter {file}", fix, SafetensorError, RuntimeError):
        stored = load_file(file)
        pipeline.load_lora_weights(file.parent, weight_name=file.name, adapter_name=ADAPTER)
        if not (weights := _in_fp32(pipeline.transformer)):
            raise ValueError("it has no LoRA weights for a Wan transformer")
    for name, weight in weights.items():
        weight.data.copy_(stored.get(f"transformer.{name.replace(f'.{ADAPTER}.', '.')}", weight.data))
    sum_before_rounding(pipeline.transformer)


def sum_before_rounding(network: nn.Module) -> None:
    """Add each plain LoRA's update inside the base's product, whose sum is fp32.

    Peft adds it to the product once that is rounded to bf16, and an update under half a rounding step is then lost.
    """
    for layer in network.modules():
        if isinstance(layer, Linear) and not layer.lora_variant and layer.lora_B[ADAPTER].bias is None:
            layer.forward = MethodType(_summed, layer)


def _summed(layer: Any, inputs: Tensor) -> Tensor:
    base, rows = layer.base_layer, inputs.flatten(0, -2)
    update = layer.lora_B[ADAPTER](layer.lora_A[ADAPTER](rows) * layer.scaling[ADAPTER])
    outputs = torch.addmm(update, rows, base.weight.T).unflatten(0, inputs.shape[:-1])
    return outputs if base.bias is None else outputs + base.bias.to(outputs.dtype)


def _in_fp32(network: nn.Module) -> dict[str, nn.Parameter]:
    weights = {name: weight for name, weight in network.named_parameters() if "lora_" in name}
    for weight in weights.values():
        weight.data = weight.data.float()
    return weights
