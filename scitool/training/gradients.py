"""Computing a batch's gradient: directly, or on a GPU by replaying a captured CUDA graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

Loss = Callable[[Any], Tensor]  # From a batch, on any device, to its loss.
_MAX_NORM = 1.0


class DirectGradients:
    """Runs the model and its backward pass, operation by operation."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self._model, self._loss = model, loss

    def __call__(self, batch: Any) -> Tensor | None:
        """Fill the parameters' clipped gradients and return the loss, or return None if they are not finite."""
        self._model.zero_grad()
        loss = self._loss(batch)
        loss.backward()
        # Several processes have shared their gradients by now, so all decide alike.
        is_finite = nn.utils.clip_grad_norm_(self._model.parameters(), _MAX_NORM, foreach=True).isfinite()
        return loss.detach() if is_finite else None


@dataclass(frozen=True)
class _Graph:
    graph: "torch.cuda.CUDAGraph"
    batch: Any  # The graph reads these tensors.
    loss: Tensor


class CapturedGradients:
    """Captures the forward and backward pass once for each shape of batch.

    A video network is thousands of small operations, and Python cannot launch them as fast as a GPU runs them.
    Batches are named tuples of tensors, and the loss must never wait for the GPU.
    """

    def __init__(self, model: nn.Module, loss: Loss, device: torch.device) -> None:
        self._loss, self._device = loss, device
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self._gradients = [torch.zeros_like(each) for each in self._parameters]
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient
        self._graphs: dict[tuple[Any, ...], _Graph] = {}
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self, batch: Any) -> Tensor | None:
        """Fill the parameters' clipped gradients and return the loss, or return None if they are not finite."""
        key = tuple(each.shape if isinstance(each, Tensor) else each for each in _leaves(batch))
        with torch.cuda.device(self._device):
            if key not in self._graphs:
                self._graphs[key] = self._capture(_copied(batch, self._device))
            captured = self._graphs[key]
            for target, source in zip(_leaves(captured.batch), _leaves(batch), strict=True):
                if isinstance(target, Tensor):
                    target.copy_(source, non_blocking=True)
            captured.graph.replay()
        return captured.loss

    def _capture(self, batch: Any) -> _Graph:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._compute(batch)  # Libraries compile, and fill their caches, outside the graph.
        graph = torch.cuda.CUDAGraph()
        # The data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            loss = self._compute(batch)
        return _Graph(graph, batch, loss)

    def _compute(self, batch: Any) -> Tensor:
        """Fill the gradients. A graph cannot skip a step, so if they are not finite they are 0, and the loss NaN."""
        loss = self._loss(batch)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        flat = torch.cat([each.flatten() for each in gradients])
        norm = flat.norm()
        flat = torch.where(norm.isfinite(), flat * (_MAX_NORM / (norm + 1e-6)).clamp(max=1), 0)
        for target, part in zip(self._gradients, flat.split([each.numel() for each in gradients]), strict=True):
            target.copy_(part.view(target.shape))
        return torch.where(norm.isfinite(), loss.detach(), torch.nan)


def _leaves(batch: Any) -> Iterator[Any]:
    for each in batch:
        yield from _leaves(each) if isinstance(each, tuple) else [each]


def _copied(value: Any, device: torch.device) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_copied(each, device) for each in value))
    return value.to(device) if isinstance(value, Tensor) else value
