"""Randomness as a function of what it is for, so that no state needs saving and no order of calls matters."""

import hashlib
from collections.abc import Sequence

import torch


def digest(*keys: object) -> str:
    """A short fingerprint of values whose `repr` is whole and stable."""
    return hashlib.sha256(repr(keys).encode()).hexdigest()[:14]


def seed_for(*keys: int | str) -> int:
    return int(digest(*keys), 16)


def seeded(*keys: int | str) -> torch.Generator:
    """A CPU generator for keys such as `(seed, "rollout", step, member)`."""
    return torch.Generator().manual_seed(seed_for(*keys))


def epoch_order(count: int, positions: Sequence[int], *keys: int | str) -> list[int]:
    """The items at `positions` of an endless sequence in which each pass is a new shuffle of `count` items."""
    epochs = {p // count for p in positions}
    orders = {epoch: torch.randperm(count, generator=seeded(*keys, epoch)) for epoch in epochs}
    return [int(orders[position // count][position % count]) for position in positions]
