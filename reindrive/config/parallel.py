"""Build scenes in worker processes. Their many small operations gain little from threads."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from reindrive.config.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_DEFAULT_WORKERS = 8


class _Jobs(Dataset[Any], Generic[Item, Result]):
    def __init__(self, work: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.work, self.items = work, items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> bytes:
        try:
            with threadpool_limits(1, "blas"):  # numpy's threads would spin against the other workers
                outcome: Result | UserError = self.work(self.items[index])
        except UserError as error:
            outcome = error  # raised in a worker, it would come back wrapped in a traceback
        # As bytes, since shared tensors each hold a file descriptor and need room in /dev/shm.
        return pickle.dumps(outcome)


def in_workers(work: Callable[[Item], Result], items: Sequence[Item], workers: int | None) -> Iterator[Result]:
    """`map(work, items)`, in order and a bounded distance ahead of the consumer."""
    if workers is None:
        # Only Linux forks. Elsewhere a worker imports the caller's script again, which few scripts allow for.
        workers = min(torch.get_num_threads(), MAX_DEFAULT_WORKERS) if sys.platform == "linux" else 0
    if min(workers, len(items)) < 2:
        yield from map(work, items)
        return
    context = "fork" if sys.platform == "linux" else None
    count = min(workers, len(items))
    loader = DataLoader(_Jobs(work, items), None, num_workers=count, prefetch_factor=1, multiprocessing_context=context)
    for outcome in map(pickle.loads, loader):
        if isinstance(outcome, UserError):
            raise outcome
        yield outcome
