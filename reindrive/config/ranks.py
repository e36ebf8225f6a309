"""The processes of one job, as `torchrun` or `accelerate launch` starts them. Alone, a process is a job of one."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from reindrive.config.errors import UserError

T = TypeVar("T")
PATIENCE = timedelta(days=2)
"""For a rank that is alive and busy, such as with its share of a cache. A dead one is noticed at once."""


class RankLost(Exception):
    """Another process of the job has gone."""


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    messages: Any = None
    """A gloo group. Every long wait is spent on it, since NCCL would time out and notices no death."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's run of `items`. Runs follow the order of the ranks, and differ in length by one at most."""
        first, stop = (-(-len(items) * rank // self.count) for rank in (self.rank, self.rank + 1))
        return items[first:stop]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank. Tensors must be on the CPU."""
        values = [value] * self.count
        if self.count > 1:
            try:
                dist.all_gather_object(values, value, self.messages)
            except RuntimeError as error:
                raise RankLost(f"rank {self.rank} lost touch with another; the same command resumes.") from error
        return values

    def joined(self, items: Sequence[T]) -> list[T]:
        """The reverse of `share`."""
        return [item for part in self.gather(list(items)) for item in part]

    def on_main(self, work: Callable[[], T]) -> T:
        """Work once for the job. Every rank waits, and gets the result or the user error."""
        outcome: Any = None
        if self.is_main:
            try:
                outcome = work()
            except UserError as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, UserError):
            raise outcome
        return outcome


@cache
def join_ranks(device: torch.device) -> Ranks:
    """Call it before anything goes to a GPU, since it picks this rank's."""
    if "MASTER_ADDR" not in os.environ or "RANK" not in os.environ:
        return Ranks()
    if device.type == "cuda":
        if (local := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise UserError(f"this machine has {torch.cuda.device_count()} GPUs; start at most one rank for each.")
        torch.cuda.set_device(local)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return Ranks(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo", timeout=PATIENCE))
