"""A run's batches in order, made here or ahead of time in worker processes."""

import itertools
import os
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from scitool.training.process_group import ProcessGroup

Draw = Callable[[np.random.Generator, np.random.Generator], Any]  # Given a generator, and another for the shape.


@dataclass(frozen=True)
class _Steps(Dataset[Any]):
    """Each batch is seeded by its step, so neither a resume nor the number of workers changes it."""

    draw: Draw
    seed: int
    rank: int

    def __getitem__(self, step: int) -> Any:
        rng = np.random.default_rng([self.seed, step, self.rank])
        # Every process takes the leader's shape, or small batches would wait for large ones.
        return self.draw(rng, rng if self.rank == 0 else np.random.default_rng([self.seed, step, 0]))


def usual_workers(group: ProcessGroup) -> int:
    """Return how many processes should make examples: every spare core for a GPU, and none for a CPU."""
    if group.device.type == "cpu":
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores // min(group.size, torch.cuda.device_count()) - 1


def batches(draw: Draw, seed: int, first_step: int, group: ProcessGroup, workers: int) -> Generator[Any, None, None]:
    """Yield batches without end. Closing the generator stops the workers."""
    loader = DataLoader(
        _Steps(draw, seed, group.rank),
        batch_size=None,
        sampler=itertools.count(first_step),
        num_workers=workers,
        collate_fn=_unchanged,
        pin_memory=group.device.type == "cuda",
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # Patches are too small to share out, and a forked worker would inherit a dead pool.
    try:
        yield from loader
    finally:
        cv2.setNumThreads(threads)


def _unchanged(batch: Any) -> Any:
    return batch
