"""Trunks that have been trained already: timm's, from the model hub or a local file, or the shipped model's."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from annotator.bundled import SHIPPED_MODEL
from annotator.errors import InputError
from annotator.learning.model import load_model
from annotator.learning.trunk import Trunk

_FILE = "model.safetensors"


def imagenet_weights(name: str, file: Path | None = None, prefix: str = "") -> dict[str, Tensor]:
    """The tensors under `prefix` of the timm model `name`, such as "vgg16.tv_in1k". `file` stands in for the hub."""
    path = file or _downloaded(name)
    try:
        with safe_open(path, "pt") as weights:
            keys = [key for key in weights.keys() if key.startswith(prefix)]  # noqa: SIM118
            return {key.removeprefix(prefix): weights.get_tensor(key) for key in keys}
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or 'no such file'})") from error
    except SafetensorError as error:
        raise InputError(f"{path}: is damaged, or is no .safetensors file. {_advice(name)}") from error


def load_imagenet(trunk: nn.Module, name: str, file: Path | None = None, prefix: str = "") -> None:
    """Fill a trunk whose tensors are named as timm names them. It may stop short of the last layers."""
    weights = imagenet_weights(name, file, prefix)
    try:
        trunk.load_state_dict({key: weights[key] for key in trunk.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{file or name}: does not hold the weights of {name}. {_advice(name)}") from error


def timm_trunk(name: str, **options: Any) -> nn.Module:
    """timm's network with no classifier and no weights yet: `load_imagenet` or a model file fills it."""
    import timm  # takes seconds

    return timm.create_model(name, num_classes=0, **options)


def shipped_trunk() -> Trunk:
    """Needs no hub. It takes standardised pixels, and gives features at strides 4, 8 and 16."""
    return load_model(SHIPPED_MODEL, torch.device("cpu")).network.counter.trunk


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(f"timm/{name}", _FILE))
    except Exception as error:  # the hub's client passes on the errors of several transports, with no common class
        raise InputError(
            f"timm/{name}: these ImageNet weights cannot be had from the model hub ({type(error).__name__}). "
            + _advice(name)
        ) from error


def _advice(name: str) -> str:
    return f"Fetch {_FILE} from https://huggingface.co/timm/{name} on any machine, and give that file with --trunk."
