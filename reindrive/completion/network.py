"""AdaPoinTr (Yu et al., 2023) in plain torch: a transformer from part of a shape's surface to all of it."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize, scaled_dot_product_attention

from reindrive.completion.clouds import chamfer, farthest_points, nearest, take
from reindrive.config.errors import UserError, reading, require_at_least
from reindrive.config.files import read_manifest, staged, write_manifest

TYPICAL_BOX = (2.5, 1.05, 0.9)
"""A car's proportions, at the scale at which the network works."""
BRANCH_NEIGHBOURS = 8
DENOISING_WEIGHT = 0.5


@dataclass(frozen=True)
class Architecture:
    """The completion network's sizes."""

    input_points: int = 384
    """Points of the observed cloud that the network reads."""
    centres: tuple[int, int] = (128, 64)
    """Points left after each of the two thinnings. The last become the encoder's tokens."""
    neighbours: int = 8
    """Of each point in the edge convolutions."""
    edge_width: int = 64
    """Channels after the last edge convolution."""
    width: int = 96
    """Of the transformer."""
    heads: int = 3
    """Attention heads, which must divide the width."""
    encoder_layers: int = 2
    """Layers that read the observed cloud."""
    decoder_layers: int = 3
    """Layers that refine the queries."""
    summary_width: int = 192
    """Of the vector that describes the whole shape."""
    queries: int = 128
    """Patches in the output."""
    sampled_queries: int = 0
    """Observed points that compete with the predicted ones to be queries. A small model is more even without."""
    denoising_queries: int = 16
    """Jittered observed points whose patches are also trained."""
    patch_points: int = 16
    """Points in each patch."""
    stretch: bool = True
    """Scale each axis by the box, so that a bus is completed as a stretched van. Otherwise divide by the length."""

    def __post_init__(self) -> None:
        sizes = {name: value for name, value in asdict(self).items() if name not in ("centres", "stretch")}
        require_at_least(0, sampled_queries=sizes.pop("sampled_queries"))
        require_at_least(1, **sizes)
        require_at_least(4, edge_width=self.edge_width)
        require_at_least(BRANCH_NEIGHBOURS, queries=self.queries)
        first, last = self.centres
        if not self.input_points >= first >= max(last, self.neighbours, self.sampled_queries, self.denoising_queries):
            raise UserError(
                f"centres starts with {first}; it must be at most input_points, and at least its second value, "
                "neighbours, sampled_queries and denoising_queries."
            )
        require_at_least(BRANCH_NEIGHBOURS, **{"the second of centres": last})
        if self.width % self.heads:
            raise UserError(f"width is {self.width}; use a multiple of heads, which is {self.heads}.")

    def scale(self, size_m: Tensor) -> Tensor:
        """[3]: what takes metres in a box's frame to the network's coordinates."""
        return torch.tensor(TYPICAL_BOX) / size_m if self.stretch else TYPICAL_BOX[0] / size_m[0].expand(3)


class Tokens(NamedTuple):
    xyz: Tensor
    features: Tensor

    def first(self, count: int) -> "Tokens":
        return Tokens(self.xyz[:, :count], self.features[:, :count])


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class EdgeConvolution(nn.Module):
    """The maximum over neighbours j of `W [f_j - f_i, f_i]`, split so that the product is per point, not per edge."""

    def __init__(self, inputs: int, outputs: int, neighbours: int) -> None:
        super().__init__()
        self.theirs, self.own = nn.Linear(inputs, outputs, bias=False), nn.Linear(inputs, outputs)
        self.norm, self.neighbours = nn.LayerNorm(outputs), neighbours

    def forward(self, at: Tokens, among: Tokens) -> Tokens:
        around = take(self.theirs(among.features), nearest(at.xyz, among.xyz, self.neighbours))
        return Tokens(at.xyz, leaky_relu(self.norm(around.max(2).values + self.own(at.features)), 0.2))


class Attention(nn.Module):
    """What tokens learn from others: by attention and, with `graph`, also from those nearest in space."""

    def __init__(self, width: int, heads: int, graph: bool) -> None:
        super().__init__()
        self.heads, self.norm, self.their_norm = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.branch = EdgeConvolution(width, width, BRANCH_NEIGHBOURS) if graph else None
        self.merge = nn.Linear(width * (1 + graph), width)

    def forward(self, at: Tokens, among: Tokens) -> Tokens:
        own, theirs = Tokens(at.xyz, self.norm(at.features)), Tokens(among.xyz, self.their_norm(among.features))
        parts = (self.query(own.features), *self.key_value(theirs.features).chunk(2, dim=-1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        learnt = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        if self.branch:
            learnt = torch.cat([learnt, self.branch(own, theirs).features], dim=-1)
        return Tokens(at.xyz, at.features + self.merge(learnt))


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, graph: bool, decodes: bool) -> None:
        super().__init__()
        self.within = Attention(width, heads, graph)
        self.across = Attention(width, heads, graph) if decodes else None
        self.mlp = nn.Sequential(nn.LayerNorm(width), *_mlp(width, 2 * width, width))

    def forward(self, tokens: Tokens, heard: int, memory: Tokens | None = None) -> Tokens:
        """Only the first `heard` tokens are attended to, so denoising queries cannot leak into the result."""
        tokens = self.within(tokens, tokens.first(heard))
        if self.across:
            tokens = self.across(tokens, memory)
        return Tokens(tokens.xyz, tokens.features + self.mlp(tokens.features))


class AdaPoinTr(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        width, summary, edge = sizes.width, sizes.summary_width, sizes.edge_width
        channels = (3, edge // 4, edge // 2, edge // 2, edge)
        self.edges = nn.ModuleList(EdgeConvolution(a, b, sizes.neighbours) for a, b in pairwise(channels))
        self.embed, self.place = _mlp(edge, width, width), _mlp(3, width, width)
        self.encoder = nn.ModuleList(Layer(width, sizes.heads, i == 0, False) for i in range(sizes.encoder_layers))
        self.summarise = nn.Sequential(nn.LayerNorm(width), *_mlp(width, summary, summary))
        self.propose, self.rank = _mlp(summary, summary, 3 * sizes.queries), _mlp(3, width, 1)
        self.ask_shape, self.ask_place = nn.Linear(summary, width), _mlp(3, width, width)
        self.decoder = nn.ModuleList(Layer(width, sizes.heads, i == 0, True) for i in range(sizes.decoder_layers))
        self.norm, self.unfold = nn.LayerNorm(width), _mlp(2 * width, 2 * width, 3 * sizes.patch_points)
        # Queries start spread about the box. Chamfer distance is slow to pull a clump apart.
        self.anchors = nn.Parameter(
            (normalize(torch.randn(sizes.queries, 3)) * torch.tensor(TYPICAL_BOX) / 2).flatten()
        )

    def forward(self, observed: Tensor, jitter: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From [B, input_points, 3] to patch centres [B, Q, 3] and patches [B, Q, patch_points, 3].

        With `jitter` [B, D, 3], D denoising queries follow the others.
        """
        sizes = self.architecture
        spread = farthest_points(observed, sizes.centres[0])
        memory, centres = self._encode(observed, spread), take(observed, spread)
        summary = self.summarise(memory.features).max(1).values
        proposed = (self.anchors + 0.1 * self.propose(summary).float()).unflatten(1, (-1, 3))
        candidates = torch.cat([proposed, centres[:, : sizes.sampled_queries]], dim=1)
        scores, kept = self.rank(candidates)[..., 0].float().topk(sizes.queries)
        xyz = take(candidates, kept)
        if jitter is not None:
            xyz = torch.cat([xyz, centres[:, : jitter.shape[1]] + jitter], dim=1)
            scores = torch.cat([scores, torch.zeros_like(jitter[..., 0])], dim=1)
        # Scaling a query by its score is what gives the ranker a gradient; selection alone gives none.
        queries = Tokens(xyz, self.ask_shape(summary)[:, None] * scores.sigmoid()[..., None] + self.ask_place(xyz))
        for layer in self.decoder:
            queries = layer(queries, sizes.queries, memory)
        features = self.norm(queries.features)
        whole = features[:, : sizes.queries].max(1, keepdim=True).values.expand_as(features)
        offsets = 0.1 * self.unfold(torch.cat([features, whole], dim=-1)).float()
        return xyz, xyz[:, :, None] + offsets.unflatten(-1, (-1, 3))

    def _encode(self, observed: Tensor, spread: Tensor) -> Tokens:
        tokens = self.edges[0](Tokens(observed, observed), Tokens(observed, observed))
        tokens = self.edges[1](Tokens(take(observed, spread), take(tokens.features, spread)), tokens)
        tokens = self.edges[2](tokens, tokens)
        xyz, features = self.edges[3](tokens.first(self.architecture.centres[1]), tokens)
        tokens = Tokens(xyz, (self.embed(features) + self.place(xyz)).float())
        for layer in self.encoder:
            tokens = layer(tokens, xyz.shape[1])
        return tokens

    def loss(self, observed: Tensor, truth: Tensor, jitter: Tensor) -> Tensor:
        """Chamfer distance of the centres, of all patches, and of the denoised patches from the surface near them."""
        queries = self.architecture.queries
        centres, patches = self(observed, jitter)
        near = take(truth, nearest(centres[:, queries:], truth, self.architecture.patch_points))
        denoising = chamfer(patches[:, queries:].flatten(1, 2), near.flatten(1, 2))
        shape = chamfer(centres[:, :queries], truth) + chamfer(patches[:, :queries].flatten(1, 2), truth)
        return (shape + DENOISING_WEIGHT * denoising).mean()

    def save(self, folder: Path, scores: dict[str, Any]) -> None:
        with staged(folder / "completion.safetensors") as new:
            save_file({name: value.cpu().contiguous() for name, value in self.state_dict().items()}, new)
        write_manifest(folder, "completion", {"architecture": asdict(self.architecture), "scores": scores})

    @staticmethod
    def load(folder: Path) -> "AdaPoinTr":
        with reading(f"the completion model {folder}", "Train it again.", SafetensorError, TypeError, RuntimeError):
            settings = read_manifest(folder, "completion")["architecture"]
            with torch.random.fork_rng([]):
                network = AdaPoinTr(Architecture(**settings | {"centres": tuple(settings["centres"])}))
            network.load_state_dict(load_file(folder / "completion.safetensors"))
        return network.requires_grad_(False).eval()
