"""Faster ways through the stock Wan transformer. Each gives the stock result, up to rounding."""

import math
from functools import partial
from typing import Any

import torch
from diffusers.models.transformers.transformer_wan import WanAttnProcessor
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from reindrive.config.compute import Compute

TEXT_TOKENS = 512
"""What the stock pipeline pads prompts to. `encode_prompt` alone would pad to 226, with another result."""
GPU_ATTENTION = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]
"""In order of preference. Of torch's kernels, only cuDNN's uses Hopper's instructions."""
MAX_PLAIN_TOKENS = 1024
"""Up to here the scores fit in cache, and on a CPU two plain bf16 products beat the fused attention."""
ATTENTION_OPS = [
    torch.ops.aten._scaled_dot_product_cudnn_attention.default,
    torch.ops.aten._scaled_dot_product_flash_attention.default,
    torch.ops.aten._scaled_dot_product_efficient_attention.default,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default,
]


def accelerate_blocks(network: Any, compute: Compute) -> None:
    for embedding in (network.patch_embedding, network.vace_patch_embedding):
        # Stock tokens are a transposed view, and every sum in every block would inherit that layout.
        embedding.register_forward_hook(lambda _, __, cells: cells.contiguous(memory_format=torch.channels_last_3d))
    for block in (*network.blocks, *network.vace_blocks):
        block.attn1.set_processor(SelfAttention())
        block.attn2.set_processor(PaddedTextAttention())
        if compute.gradient_checkpointing:
            # Inside the block's call, so that compilation takes the recomputation in.
            block.forward = partial(_recomputed, block.forward, compute.keep_attention)
    if compute.compiles:
        # Kinds of block, times gradient modes, times batch sizes pass the default limit, which means eager.
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
        network.compile_repeated_blocks()


class SelfAttention(WanAttnProcessor):
    def __call__(self, attn: Any, states: Tensor, _: None, mask: None, rotary: tuple[Tensor, Tensor]) -> Tensor:
        projected = (attn.norm_q(attn.to_q(states)), attn.norm_k(attn.to_k(states)), attn.to_v(states))
        query, key, value = (part.unflatten(2, (attn.heads, -1)) for part in projected)
        query, key = (_rotated(part, *rotary).type_as(value) for part in (query, key))
        mixed = _attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2))
        return attn.to_out[0](mixed.transpose(1, 2).flatten(2))


class PaddedTextAttention(WanAttnProcessor):
    """Cross-attention in which the last text token stands for all the padding up to `TEXT_TOKENS`.

    Wan attends to its padding, whose n tokens are identical. One of them with log(n) added to its score sums the same.
    """

    def __call__(self, attn: Any, states: Tensor, text: Tensor, mask: None = None, rotary: None = None) -> Tensor:
        bias = states.new_zeros(1, 1, 1, text.shape[1])
        bias[..., -1] = math.log(TEXT_TOKENS - text.shape[1] + 1)
        return super().__call__(attn, states, text, bias)


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cuda:
        with sdpa_kernel(GPU_ATTENTION, set_priority=True):
            return scaled_dot_product_attention(query, key, value)
    if query.dtype == torch.bfloat16 and query.shape[2] <= MAX_PLAIN_TOKENS:
        return (query * query.shape[3] ** -0.5 @ key.mT).softmax(-1) @ value
    return scaled_dot_product_attention(query, key, value)


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The rotary embedding: each pair of channels turns by its angle."""
    pairs, cos, sin = heads.float().unflatten(-1, (-1, 2)), cos[..., ::2].float(), sin[..., 1::2].float()
    if torch.compiler.is_compiling():  # the compiler fuses this form, and generates no code for complex numbers
        x, y = pairs.unbind(-1)
        return torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1).flatten(-2)
    return torch.view_as_real(torch.view_as_complex(pairs) * torch.complex(cos, sin)).flatten(-2)


def _keeping_attention() -> Any:
    return create_selective_checkpoint_contexts(ATTENTION_OPS)


def _recomputed(forward: Any, keep: bool, *inputs: Any) -> Any:
    """Attention is most of a block's arithmetic and its output is small, so it is kept where the rest is redone."""
    if not torch.is_grad_enabled():
        return forward(*inputs)
    if not keep:  # torch 2.11 cannot compile its own `noop_context_fn`
        return checkpoint(forward, *inputs, use_reentrant=False)
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=_keeping_attention)
