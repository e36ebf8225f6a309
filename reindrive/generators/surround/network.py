"""The stock UNet and ControlNet, with either method's additions. Latents are [B, T, V, C, h, w]."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from diffusers.models.attention import BasicTransformerBlock
from torch import Tensor, nn

from reindrive.generators.surround.card import Card
from reindrive.generators.surround.frozendrive import ViewAndPose, join_decoder
from reindrive.generators.surround.panacea import AcrossFrames, AcrossViews, Axes, zero_conv
from reindrive.render.layout import Layout, frozendrive_channels, panacea_channels
from reindrive.scene.rig import Rig

LAYOUT_CHANNELS = {"panacea": 19, "frozendrive": 15}
EMBEDDER_WIDTHS = (16, 32, 96, 256)
"""Diffusers' own. Each after the first halves the layout's size."""


@dataclass(frozen=True, eq=False)
class Hints:
    """All that the network is told of B clips, apart from the noisy latents. It is the same at every solver step."""

    control: Tensor
    """[B, T, V, width, h, w], added to the ControlNet's first layer."""
    text: Tensor
    """[B, tokens, width]."""
    neighbours: Tensor
    linked: Tensor | None = None
    """See `Axes`."""
    first: Tensor | None = None
    """[B, T, V, width, h, w]: what the given first frame adds to the UNet's first layer."""

    def with_second_text(self, text: Tensor) -> "Hints":
        """Each clip again with another text, as guidance needs."""
        again = {key: getattr(self, key) for key in ("control", "linked", "first")}
        twice = {key: torch.cat([value, value]) for key, value in again.items() if value is not None}
        return replace(self, text=torch.cat([self.text, text]), **twice)


class SurroundNetwork(nn.Module):
    def __init__(self, unet: Any, card: Card, cell_px: int) -> None:
        super().__init__()
        self.unet, self.card, self.cell_px = unet, card, cell_px
        width, is_panacea = unet.conv_in.out_channels, card.method == "panacea"
        self.controlnet = ControlNetModel.from_unet(
            unet,
            conditioning_embedding_out_channels=EMBEDDER_WIDTHS[: cell_px.bit_length()],
            conditioning_channels=LAYOUT_CHANNELS[card.method],
        )
        # Taken out, so that it runs once for a sample and not at each solver step.
        self.embedder = self.controlnet.controlnet_cond_embedding
        self.controlnet.controlnet_cond_embedding = nn.Identity()
        self.joined, self.joins_views = [] if is_panacea else join_decoder(unet), card.cross_view
        self.view_and_pose = None if is_panacea else ViewAndPose(width)
        blocks = [module for module in unet.modules() if isinstance(module, BasicTransformerBlock)]
        self.across_views = nn.ModuleList(map(AcrossViews, blocks if is_panacea and card.cross_view else []))
        self.across_frames = nn.ModuleList(map(AcrossFrames, blocks if card.stage != "image" else []))
        self.first_frame = zero_conv(unet.conv_in.in_channels, 2 * width) if card.stage == "video" else None
        for layers in (self.across_views, self.across_frames):
            for block, layer in zip(blocks, layers, strict=False):
                block.register_forward_hook(partial(self._after_block, layer))
        if self.first_frame:
            unet.conv_in.register_forward_hook(lambda _, __, out: out if self._first is None else out + self._first)

    def own_state(self) -> dict[str, Tensor]:
        """What a model's folder holds: everything but a frozen backbone."""
        state = self.state_dict()
        return {key: state[key] for key in state if self.card.tuned_backbone or not key.startswith("unet.")}

    def hints(
        self, layout: Layout, rig: Rig, text: Tensor, linked: Tensor | None = None, first: Tensor | None = None
    ) -> Hints:
        """`layout` is stacked, and `first` holds the latents [B, V, C, h, w] of a linked clip's first frame."""
        planes, device = layout.planes, layout.planes.device
        if self.view_and_pose is None:
            channels = panacea_channels(planes, layout.ego_from_pixel[:, None])
        else:
            channels = frozendrive_channels(planes)
        control = self.embedder(channels.flatten(0, 2)).unflatten(0, planes.shape[:3])
        if self.view_and_pose is not None:
            turns = torch.tensor(rig.indices_among(self.card.yaws_deg), device=device) / len(self.card.yaws_deg)
            control = control + self.view_and_pose(turns, layout.previous_from_ego, *control.shape[-2:])
        hints = Hints(control, text, torch.tensor(rig.neighbours, device=device), linked)
        if self.first_frame is None or first is None or linked is None:
            return hints
        given = self.first_frame((first * linked.view(-1, 1, 1, 1, 1)).flatten(0, 1)).unflatten(0, first.shape[:2])
        later = given.new_zeros(len(given), planes.shape[1] - 1, *given.shape[1:])
        to_control, to_unet = torch.cat([given[:, None], later], dim=1).chunk(2, dim=3)
        return replace(hints, control=control + to_control, first=to_unet)

    def forward(self, noisy: Tensor, timestep: Tensor, hints: Hints) -> Tensor:
        _, frames, views = noisy.shape[:3]
        # These stay set, since gradient checkpointing runs the blocks again in the backward pass.
        self._axes = Axes(frames, hints.neighbours, hints.linked)
        self._first = None if hints.first is None else hints.first.flatten(0, 2)
        for processor in self.joined:
            processor.views = views if self.joins_views else 1
        given = (noisy.flatten(0, 2), *(x.repeat_interleave(frames * views, dim=0) for x in (timestep, hints.text)))
        self._text = given[2]
        down, mid = self.controlnet(*given, hints.control.flatten(0, 2), return_dict=False)
        result = self.unet(*given, down_block_additional_residuals=down, mid_block_additional_residual=mid)
        return result.sample.unflatten(0, noisy.shape[:3])

    def _after_block(self, layer: nn.Module, _: Any, __: Any, tokens: Tensor) -> Tensor:
        return layer(tokens, self._text, self._axes)


def trained_parameters(unet_settings: dict[str, Any], card: Card, cell_px: int) -> int:
    with torch.device("meta"):
        network = SurroundNetwork(UNet2DConditionModel.from_config(unet_settings), card, cell_px)
    return sum(weight.numel() for weight in network.own_state().values())
