"""Saving a training run part-way, and taking it up again."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from annotator.errors import InputError
from annotator.learning.storing import read_tensors, write_tensors


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    objective: nn.Module
    optimiser: torch.optim.Optimizer

    @property
    def _sizes(self) -> list[int]:
        trained = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        return [values.numel() for values in (*self.objective.state_dict().values(), *trained)]

    def save(self, step: int, fraction: float) -> None:
        tensors = {f"weights/{name}": value for name, value in self.objective.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in state.items()}
        write_tensors(self.path, tensors, {"step": step, "fraction": fraction, "sizes": self._sizes})

    def resume(self) -> tuple[int, float]:
        """The step and the share of the budget that were reached; the start where there is nothing to resume."""
        try:
            tensors, progress = read_tensors(self.path)
        except InputError:
            return 0, 0.0
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        if progress.get("sizes") != self._sizes:  # another kind of device may have trained other parts, or sizes
            return 0, 0.0
        self.objective.load_state_dict(parts.pop("weights"))
        state = {int(number): values for number, values in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        return progress["step"], progress["fraction"]
