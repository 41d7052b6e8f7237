"""The settings of a training run, and putting its parts together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader

from annotator.learning.crops import Batch, Crops
from annotator.learning.lessons import Lesson
from annotator.learning.network import Network
from annotator.learning.objective import Objective
from annotator.learning.training import adam


@dataclass(frozen=True)
class Recipe:
    side: int  # of a crop, px at the working scale
    batch: int
    trunk_rate: float  # peak learning rates
    head_rate: float
    decay: float
    doubt: float  # see Objective
    crowding: float = 0.0  # see Crops
    brief: bool = False  # a few small batches: they leave the batch statistics alone, and skip no blocks
    workers: int = 0  # processes that cut crops

    @property
    def area(self) -> int:
        """Pixels in one step."""
        return self.batch * self.side**2

    def objective(self, network: Network) -> Objective:
        return Objective(network.train(not self.brief), self.doubt)

    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        trunk = dict.fromkeys(network.counter.trunk.parameters())
        heads = [parameter for parameter in network.parameters() if parameter not in trunk]
        return adam([(trunk, self.trunk_rate), (heads, self.head_rate)], self.decay)

    def batches(self, lessons: list[Lesson], chances: np.ndarray, seed: int, device: torch.device) -> Iterable[Batch]:
        crops = Crops(lessons, chances, self.side, self.batch, self.crowding, seed, few_shapes=device.type == "cuda")
        return DataLoader(crops, batch_size=None, num_workers=self.workers, pin_memory=True) if self.workers else crops


def chances(lessons: list[Lesson]) -> np.ndarray:
    """How often to cut from each lesson: more from large and crowded ones, though less than in proportion."""
    weights = np.array([(lesson.area * (len(lesson.xy) + 10)) ** (1 / 3) for lesson in lessons])
    return weights / weights.sum()
