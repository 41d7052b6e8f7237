"""Recording a training step as a CUDA graph. A step is thousands of small kernels, and a fast card outruns Python."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

_REHEARSALS = 3  # plain steps first, in which the libraries choose their kernels and the optimiser makes its state


def _tensors(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    else:
        for part in batch:
            yield from _tensors(part)


class Replay:
    """Stands in for `step`, with one graph for each shape of batch. A batch is a nested tuple of tensors with `to`."""

    def __init__(self, step: Callable[[Any], Tensor], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Any, Tensor]] = {}
        self.rehearsed = 0

    def __call__(self, batch: Any) -> Tensor:
        if self.rehearsed < _REHEARSALS:
            self.rehearsed += 1
            torch.cuda.synchronize(self.device)
            with torch.cuda.stream(self.stream):
                loss = self.step(batch)
            torch.cuda.synchronize(self.device)
            return loss
        shapes = tuple(tensor.shape for tensor in _tensors(batch))
        if shapes not in self.graphs:
            graph, held = torch.cuda.CUDAGraph(), batch.to(self.device)
            # Other threads go on using the card: one pins batches, another may be predicting.
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                self.graphs[shapes] = graph, held, self.step(held)
        graph, held, loss = self.graphs[shapes]
        for inside, given in zip(_tensors(held), _tensors(batch), strict=True):
            inside.copy_(given, non_blocking=True)
        graph.replay()
        return loss.clone()
