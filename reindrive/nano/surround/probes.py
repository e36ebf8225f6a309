"""Two small networks that measure the generator and share nothing with it: a weather classifier and a detector."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, max_pool2d, one_hot
from torchvision.ops import box_iou

from reindrive.generators.surround.backbone import image_signal
from reindrive.nano.surround.pictures import VARIANTS
from reindrive.training import Run, SupervisedConfig, fit

KINDS = ("vehicle", "bus", "pedestrian", "cyclist")
STRIDE, MOST_FOUND, MATCHING_IOU = 4, 20, 0.5
AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Boxes:
    """Of N images, padded to A each."""

    edges: Tensor
    """[N, A, 4]: left, top, right and bottom."""
    kinds: Tensor
    """[N, A]: an index into `KINDS`."""
    scores: Tensor
    """[N, A]: a found box's confidence. A true box has 1 if it must be found, and 0 if it is too small or hidden."""

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Boxes":
        return Boxes(*map(change, vars(self).values()))


def _block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.SiLU())


class Probe(nn.Module):
    """Features on a grid of `STRIDE` pixels, and some numbers for each cell."""

    def __init__(self, outputs: int, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.stem = nn.Sequential(_block(3, 24, 2), _block(24, 48, 2))
        self.blocks = nn.ModuleList(_block(48, 48, dilation=dilation) for dilation in (1, 2, 4, 1))
        self.head = nn.Conv2d(48, outputs, 1)

    def features(self, images: Tensor) -> Tensor:
        features = self.stem(image_signal(images.to(self.head.weight.device)))
        for block in self.blocks:
            features = features + block(features)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def _trained(probe: Probe, config: SupervisedConfig, count: int, loss: Callable[[list[int]], Tensor]) -> Probe:
    with Run(config) as run:
        run.start(probe.to(config.torch_device))
        fit(run, config, count, lambda indices, _: loss(indices), "Probe")
    return probe.requires_grad_(False)


def train_classifier(config: SupervisedConfig, images: Tensor, variants: Tensor) -> Probe:
    probe, images, variants = (
        Probe(len(VARIANTS), config.seed),
        *(x.to(config.torch_device) for x in (images, variants)),
    )
    return _trained(probe, config, len(images), lambda n: cross_entropy(probe(images[n]).mean((2, 3)), variants[n]))


def classify(probe: Probe, images: Tensor) -> Tensor:
    """[N]: an index into `VARIANTS`."""
    return torch.cat([probe(part).mean((2, 3)).argmax(1).cpu() for part in images.split(AT_ONCE)])


def embed(probe: Probe, images: Tensor) -> Tensor:
    """[N, F], for a Fréchet distance."""
    parts = (probe.features(part) for part in images.split(AT_ONCE))
    return torch.cat([torch.cat(torch.std_mean(part, (2, 3)), dim=1).cpu() for part in parts])


def train_detector(config: SupervisedConfig, images: Tensor, truth: Boxes) -> Probe:
    """A CenterNet: a heat map of centres for each kind, and at each centre its distances to the box's edges."""
    probe, images = Probe(len(KINDS) + 4, config.seed), images.to(config.torch_device)
    assert probe.head.bias is not None
    nn.init.constant_(probe.head.bias[: len(KINDS)], -4)
    parts, truth = torch.arange(len(images)).split(AT_ONCE), truth.mapped(lambda x: x.to(images.device))
    targets = [_targets(truth.mapped(itemgetter(part)), images.shape[1:3]) for part in parts]
    heat, reach, weight = (torch.cat(column) for column in zip(*targets, strict=True))

    def loss(indices: list[int]) -> Tensor:
        rows = torch.tensor(indices, device=images.device)
        logits, reaches = probe(images[rows]).split([len(KINDS), 4], dim=1)
        peak, chance = heat[rows] == 1, logits.sigmoid()
        missed = (1 - chance) ** 2 * logsigmoid(logits)
        focal = missed.where(peak, (1 - heat[rows]) ** 4 * chance**2 * logsigmoid(-logits))
        misplaced = (reaches - reach[rows]).abs().sum(1) * weight[rows]
        return (misplaced.sum() - focal.sum()) / len(indices)

    return _trained(probe, config, len(images), loss)


def _cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """[2, h, w] as x and y."""
    y, x = torch.meshgrid(*(torch.arange(n, device=device) + 0.5 for n in (rows, columns)), indexing="ij")
    return STRIDE * torch.stack([x, y])


def _targets(truth: Boxes, size: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
    cells = _cell_centres(size[0] // STRIDE, size[1] // STRIDE, truth.edges.device)
    low, high = truth.edges[..., :2, None, None], truth.edges[..., 2:, None, None]
    centre = ((low + high) / 2 / STRIDE).floor().add(0.5) * STRIDE
    bumps = (-(((cells - centre) / ((high - low) / 6).clamp(min=2)) ** 2).sum(2) / 2).exp()
    # A box that need not be found gets no peak, and hardly any penalty for one.
    bumps = bumps * (high > low).all(2) * (0.9 + 0.1 * truth.scores)[..., None, None].clamp(max=1)
    bumps = bumps.where(bumps < 0.999, 1)
    heat = (bumps[:, :, None] * one_hot(truth.kinds, len(KINDS))[..., None, None]).amax(1)
    weight, owner = bumps.max(1)
    reach = (torch.cat([cells - low, high - cells], dim=2).clamp(min=-STRIDE / 2) / STRIDE + 1).log()
    return heat, reach.gather(1, owner[:, None, None].expand(-1, 1, 4, -1, -1))[:, 0], weight * (weight > 0.5)


def detect(probe: Probe, images: Tensor) -> Boxes:
    found = []
    for part in images.split(AT_ONCE):
        logits, reach = probe(part).split([len(KINDS), 4], dim=1)
        chance, cells = logits.sigmoid(), _cell_centres(logits.shape[2], logits.shape[3], logits.device)
        scores, index = (chance * (chance == max_pool2d(chance, 3, 1, 1))).flatten(1).topk(MOST_FOUND)
        reach = (reach.exp() - 1) * STRIDE
        edges = torch.cat([cells - reach[:, :2], cells + reach[:, 2:]], dim=1).flatten(2).mT
        count = edges.shape[1]
        found.append((edges.gather(1, (index % count)[..., None].expand(-1, -1, 4)), index // count, scores))
    return Boxes(*(torch.cat(column).cpu() for column in zip(*found, strict=True)))


def overlaps(found: Boxes, edges: Tensor) -> Tensor:
    """[N, F, A]: the IoU of each found box with each of `edges` [N, A, 4]."""
    return torch.vmap(box_iou)(found.edges, edges).nan_to_num()


def average_precision(found: Boxes, truth: Boxes, kind: str) -> float | None:
    """In percent, at an IoU of 0.5; None if no such box must be found. A match with any other is no mistake."""
    number = KINDS.index(kind)
    if not (wanted := int(((truth.kinds == number) * truth.scores).sum())):
        return None
    overlap, match = (overlaps(found, truth.edges) * (truth.kinds == number)[:, None]).max(2)
    matched = overlap >= MATCHING_IOU
    counted = (found.kinds == number) & ~(matched & (truth.scores.gather(1, match) == 0))
    identity = (match + truth.kinds.shape[1] * torch.arange(len(match))[:, None]).where(matched, -1)
    seen, hits = {-1}, []
    for box in identity[counted][found.scores[counted].argsort(descending=True)].tolist():
        hits.append(box not in seen)
        seen.add(box)
    is_hit = torch.tensor(hits, dtype=torch.bool)
    precision = (is_hit.cumsum(0) / torch.arange(1, len(hits) + 1)).flip(0).cummax(0).values.flip(0)
    return 100 * float(precision[is_hit].sum()) / wanted
