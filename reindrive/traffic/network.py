"""The transformer that denoises the states of the ego and the described actors together."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from reindrive.diffusion import NoiseLevel
from reindrive.traffic.layers import SelfAttention, attend, mlp, normed
from reindrive.traffic.request import ACTOR_LABELS, MAX_ACTORS, SIZES_M
from reindrive.traffic.surroundings import EGO_SIZE_M, ROAD_FEATURES, TRAFFIC_FEATURES
from reindrive.traffic.tracks import PLACES, STATE

AGENTS, SUMMARY_TOKENS = 1 + MAX_ACTORS, 32
COLLISION_WEIGHT = 0.001
MIN_SIGMA = 0.2
"""Below this level the error in the clean state gains no more weight."""


class Given(NamedTuple):
    """The conditions of N examples."""

    tokens: Tensor
    real: Tensor
    labels: Tensor
    """[N, MAX_ACTORS, labels]: the reader's, or in training the true ones."""
    road: Tensor
    traffic: Tensor


class Block(nn.Module):
    """Attention between agents, cross-global attention, and a feed-forward layer that the conditions modulate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.among = SelfAttention(width)
        self.query, self.cross_out = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Parameter(torch.zeros(1))
        self.modulate, self.feed = nn.Linear(width, 2 * width), mlp(width, 3 * width, width)

    def forward(self, x: Tensor, condition: Tensor, context: Tensor, real: Tensor, summary: Tensor) -> Tensor:
        """`x` is [N, draws, agents, W]. The draws of an example share its context."""
        x = self.among(x.flatten(0, 1)).view_as(x)
        queries = self.query(normed(x)).flatten(1, 2)
        crossed = attend(queries, context, real) + self.gate.tanh() * attend(queries, summary)
        x = x + self.cross_out(crossed).view_as(x)
        scale, shift = self.modulate(condition).chunk(2, -1)
        return x + self.feed(normed(x) * (1 + scale) + shift)


class Denoiser(nn.Module):
    def __init__(self, text_width: int, width: int, layers: int) -> None:
        super().__init__()
        self.words, self.traffic = nn.Linear(text_width, width), mlp(TRAFFIC_FEATURES, width, width)
        self.pairs, self.summary_pairs = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.summary = nn.Parameter(torch.randn(SUMMARY_TOKENS, width))
        self.labels = nn.ModuleList(nn.Embedding(len(values), width) for values in ACTOR_LABELS.values())
        self.slots = nn.Parameter(torch.randn(AGENTS, width))
        self.road, self.level = nn.Linear(ROAD_FEATURES, width), mlp(16, width, width)
        self.condition = mlp(width, 2 * width, width)
        self.enter, self.leave = nn.Linear(STATE, width), nn.Linear(width, STATE)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, noisy: Tensor, sigma: Tensor, given: Given) -> Tensor:
        """The clean states, from noisy ones [N, draws, AGENTS, STATE] at levels [N, draws]. The ego is first."""
        words = self.pairs(normed(self.words(given.tokens)))
        summary = attend(self.summary.expand(len(words), -1, -1).to(words), words, given.real)
        summary = self.summary_pairs(normed(summary))
        context = torch.cat([words, self.pairs(normed(self.traffic(given.traffic)))], dim=1)
        real = torch.cat([given.real, given.traffic[..., 0] > 0], dim=1)
        roles = 0.4 * torch.stack([table(given.labels[..., n]) for n, table in enumerate(self.labels)]).sum(0)
        roles = torch.cat([0.5 * roles.sum(1, keepdim=True), roles], dim=1)
        angles = sigma[..., None] * torch.logspace(0, 1.5, 8, device=sigma.device)
        level = self.level(torch.cat([angles.sin(), angles.cos()], dim=-1))
        condition = self.condition(roles + 0.4 * self.slots + self.road(given.road)[:, None])[:, None]
        condition = condition + level[:, :, None]
        x = self.enter(noisy).float() + condition
        for block in self.blocks:
            x = block(x, condition, context, real, summary)
        with torch.autocast(x.device.type, enabled=False):  # bf16 would round places by decimetres
            return self.leave(x.float())

    def loss(self, clean: Tensor, noise: Tensor, sigma: Tensor, given: Given, ego_m: Tensor) -> Tensor:
        """Flow matching on states [N, AGENTS, STATE], with noise [N, draws, AGENTS, STATE], and the collision loss."""
        level = NoiseLevel.flow(sigma.flatten(), noise.flatten(0, 1))
        wanted = clean[:, None].expand_as(noise)
        predicted = self(level.noised(wanted.flatten(0, 1), noise.flatten(0, 1)).view_as(noise), sigma, given)
        present = torch.cat([torch.ones_like(given.labels[:, :1, 0]), given.labels[..., 0]], dim=1) > 0
        error = (predicted - wanted).square().mean(-1) / sigma.clamp(min=MIN_SIGMA)[..., None] ** 2
        error = error * torch.where(present, 1, 0.1)[:, None]
        return error.mean() + COLLISION_WEIGHT * ((1 - sigma) * overlap(predicted, given.labels, ego_m)).mean()


def overlap(states: Tensor, labels: Tensor, ego_m: Tensor) -> Tensor:
    """[N, draws]: tanh of the area that two agents share over their summed areas, over pairs and times.

    Boxes are taken to lie along the route. An actor that is asked to collide is left out.
    """
    places = torch.einsum("tcs,ndas->ndatc", torch.from_numpy(PLACES[::4]).to(states), states)
    ego = torch.stack([ego_m[:, ::4], torch.zeros_like(ego_m[:, ::4])], dim=-1)
    places = torch.cat([places[:, :, :1] + ego[:, None, None], places[:, :, 1:]], dim=2)
    table = states.new_tensor([SIZES_M.get(name, (0, 0)) for name in ACTOR_LABELS["category"]])
    sizes = table[labels[..., 0] * (labels[..., -1] == 0)]
    sizes = torch.cat([states.new_tensor(EGO_SIZE_M).expand(len(sizes), 1, 2), sizes], dim=1)[:, None, :, None]
    first, second = torch.triu_indices(AGENTS, AGENTS, 1)
    own, other = sizes[:, :, first], sizes[:, :, second]
    shared = ((own + other) / 2 - (places[:, :, first] - places[:, :, second]).abs()).relu().minimum(own.minimum(other))
    return (shared.prod(-1) / (own.prod(-1) + other.prod(-1)).clamp(min=0.1)).tanh().sum((2, 3))
