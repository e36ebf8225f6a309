"""Rewards by import path, and their weighted sum.

Every reward has two stages, so that ranks exchange features and never videos.
"""

import math
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.render import Condition
from reindrive.render.units import Units
from reindrive.reward.pairwise import JUDGE, PairwiseReward, RewardConfig, Verdict


@runtime_checkable
class Reward(Protocol):
    def features(self, videos: Tensor, condition: Condition, units: Units) -> Tensor:
        """From any of a group's uint8 videos [n, T, H, W, 3] to [n, ...]. A row depends on its own video only."""

    def verdict(self, features: Tensor, units: Units) -> Verdict | Tensor:
        """From the whole group's features to scores per unit, or to one score per video. Higher is better."""


@dataclass(frozen=True)
class PerVideo:
    """A plain function that scores each video: its scores are the features."""

    function: Callable[[Tensor, Condition], Any]

    def features(self, videos: Tensor, condition: Condition, units: Units) -> Tensor:
        return self.function(videos, condition)

    def verdict(self, features: Tensor, units: Units) -> Tensor:
        return features


class Composed:
    """Named rewards with their weights. It refuses results that cannot rank a group."""

    def __init__(self, terms: dict[str, tuple[Reward, float]]) -> None:
        self.terms = terms

    def features(self, videos: Tensor, condition: Condition, units: Units) -> Tensor:
        """fp32 [n, K] on the CPU. Each term's columns follow its shape, so that any rank can take them apart."""
        columns = []
        for name, (reward, _) in self.terms.items():
            features = _finite(name, reward.features(videos, condition, units), (len(videos), ...))
            shape = torch.tensor([features.ndim - 1, *features.shape[1:]], dtype=torch.float32)
            columns += [shape.expand(len(videos), -1), features[..., None].flatten(1)]
        return torch.cat(columns, dim=1)

    def verdict(self, features: Tensor, units: Units) -> Verdict | Tensor:
        """A term with one score per video counts in every unit."""
        parts, by_unit = [], False
        for (name, (reward, weight)), own in zip(self.terms.items(), _taken_apart(features.cpu()), strict=True):
            result = reward.verdict(own, units)
            if isinstance(result, Verdict):
                by_unit, scores = True, _finite(name, result.scores, (len(units), len(features)))
            else:
                scores = _finite(name, result, (len(features),))
            parts.append(weight * (standardised(scores) if len(self.terms) > 1 else scores))
        per_video = [part for part in parts if part.ndim == 1]
        if by_unit and (len(units) or not per_video):
            return Verdict(units, torch.stack(torch.broadcast_tensors(*parts)).sum(0))
        return torch.stack(per_video).sum(0)


def own_rewards(config: RewardConfig) -> dict[str, Reward]:
    """Import every term but the judge. No model of ours loads, so this can check the settings early."""
    return {name: _imported(name) for name, weight in config.terms.items() if weight and name != JUDGE}


def build_reward(config: RewardConfig, judge: PairwiseReward) -> Composed:
    rewards = {JUDGE: judge, **own_rewards(config)}
    return Composed({name: (rewards[name], weight) for name, weight in config.terms.items() if weight})


def _imported(name: str) -> Reward:
    fix = "Give module:name of a function, or of a class with `features` and `verdict`, with the module on PYTHONPATH."
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import reward.function '{name}': {error}. {fix}") from error
    if isinstance(found, Reward):
        return found() if isinstance(found, type) else found
    if not callable(found) or isinstance(found, type):
        raise UserError(f"reward.function '{name}' cannot be called. {fix}")
    return PerVideo(found)


def _finite(name: str, result: Any, shape: tuple[Any, ...]) -> Tensor:
    """Take any sequence, on any device. A shape that ends in `...` may go on."""
    wanted = f"the reward {name} must return finite scores of shape {str(shape).replace('Ellipsis', '...')}"
    try:
        values = torch.as_tensor(result).detach().float().cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{wanted}, and returned a {type(result).__name__}.") from error
    fits = values.shape[:1] == shape[:1] if shape[-1] is ... else values.shape == shape
    if not fits or not values.isfinite().all():
        raise UserError(f"{wanted}, and returned {values}.")
    return values


def _taken_apart(features: Tensor) -> Iterator[Tensor]:
    while features.shape[1]:
        first = 1 + int(features[0, 0])
        shape = features[0, 1:first].long().tolist()
        end = first + math.prod(shape)
        yield features[:, first:end].reshape(len(features), *shape)
        features = features[:, end:]


def standardised(scores: Tensor) -> Tensor:
    """Over the group, so that a weight does not depend on a reward's scale. Tied scores give 0."""
    centred = scores - scores.mean(-1, keepdim=True)
    tied = (scores == scores[..., :1]).all(-1, keepdim=True)
    return (centred / centred.square().mean(-1, keepdim=True).sqrt()).masked_fill(tied, 0)
