"""The processes that train together: one, or several started by `torchrun`."""

import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from scitool.core.devices import choose_device, has_bfloat16


@dataclass(frozen=True)
class ProcessGroup:
    """This is one process's place among those that train together."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that validates, writes files and prints."""
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        """Return the model such that its gradients are averaged over all processes."""
        return nn.parallel.DistributedDataParallel(model) if self.size > 1 else model

    def follow(self, value: float) -> float:
        """Return the leader's value, so that all take the same decision."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)

    def gains_from_bfloat16(self) -> bool:
        """Return whether training is faster in bfloat16 on this device."""
        return has_bfloat16(self.device.type)


@contextmanager
def join(requested_device: str) -> Iterator[ProcessGroup]:
    """Join the processes that `torchrun` started, or else train alone."""
    device = choose_device(requested_device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(torch.device(device))
        return
    if device != "cpu":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    # PyTorch for Windows has no NCCL.
    distributed.init_process_group("nccl" if device != "cpu" and distributed.is_nccl_available() else "gloo")
    # It is said of 1x1 convolutions, whose two layouts are the same memory.
    warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    try:
        yield ProcessGroup(torch.device(device), distributed.get_rank(), distributed.get_world_size())
    finally:
        gc.collect()  # The model's wrapper must go before the group, or its threads can outlive the interpreter.
        distributed.destroy_process_group()
