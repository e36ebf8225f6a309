"""The small pipeline, with random weights but for its VAE."""

import string
from typing import Any

import torch
from diffusers import UniPCMultistepScheduler, WanVACEPipeline, WanVACETransformer3DModel
from transformers import T5Tokenizer, UMT5Config, UMT5EncoderModel

from reindrive.scene.scene import PROMPT

TEXT_WIDTH = 32


def untrained_pipeline(vae: Any, seed: int) -> Any:
    torch.manual_seed(seed)
    # The prompt's words are whole pieces, and any other text is spelt out.
    pieces = ["<pad>", "</s>", "<unk>", *(f"▁{word}" for word in PROMPT.split()), "▁", *string.printable.strip()]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in dict.fromkeys(pieces)], extra_ids=0)
    text = UMT5Config(vocab_size=len(tokenizer), d_model=TEXT_WIDTH, d_kv=8, d_ff=64, num_layers=1, num_heads=2)
    transformer = WanVACETransformer3DModel(
        num_attention_heads=3,
        attention_head_dim=64,
        ffn_dim=512,
        num_layers=4,
        vace_layers=[0],
        vace_in_channels=2 * vae.z_dim + vae.spatial_compression_ratio**2,
        text_dim=TEXT_WIDTH,
        freq_dim=64,
    )
    # The control reaches the main blocks from the first step.
    torch.nn.init.eye_(transformer.vace_blocks[0].proj_in.weight)
    torch.nn.init.eye_(transformer.vace_blocks[0].proj_out.weight)
    torch.nn.init.zeros_(transformer.proj_out.weight)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    return WanVACEPipeline(tokenizer, UMT5EncoderModel(text).eval(), vae, scheduler, transformer)
