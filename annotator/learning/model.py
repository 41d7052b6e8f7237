"""A trained network with its settings, and the file that holds it."""

import copy
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from annotator.errors import InputError
from annotator.learning.blocks import Conv
from annotator.learning.network import Network
from annotator.learning.storing import read_tensors, write_tensors

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    net: str = "default"
    usual_scale: float = 1.5  # the enlargement that suits most of the images that it was trained on
    scales: dict[str, float] = field(default_factory=dict)  # for image sizes ("640x480") that it was trained on
    lines: dict[str, tuple[float, float]] = field(default_factory=dict)  # by kind: raw logit to score, slope and offset


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    settings: Settings = field(default_factory=Settings)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @cached_property
    def frozen(self) -> Network:
        """A copy for prediction, with batch normalisation folded into the convolutions."""
        network = copy.deepcopy(self.network).eval().requires_grad_(False)
        for layer in network.modules():
            if isinstance(layer, Conv):
                layer.fold_norm()
        return placed(network, self.device)

    def levels(self, pixels: np.ndarray) -> list[torch.Tensor]:
        """The trunk's features of one (H, W, 3) image, for prediction."""
        return self.frozen.counter.levels(torch.from_numpy(pixels).to(self.device)[None].permute(0, 3, 1, 2))


def placed(network: Network, device: torch.device) -> Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def save_model(model: Model, path: Path) -> None:
    # Half precision halves the file. Running variances can exceed its range, and are few.
    weights = {name: value.half() if value.ndim > 1 else value for name, value in model.network.state_dict().items()}
    write_tensors(path, weights, {"version": FORMAT_VERSION, **asdict(model.settings)})


def load_model(path: Path, device: torch.device) -> Model:
    weights, settings = read_tensors(path)
    try:
        if settings.pop("version") > FORMAT_VERSION:
            raise InputError(f"{path}: was saved by a newer Annotator. Upgrade to use it.")
        network = Network()
        network.load_state_dict(weights)
        return Model(placed(network, device), Settings(**settings))
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: is damaged, or is not an Annotator model") from error
