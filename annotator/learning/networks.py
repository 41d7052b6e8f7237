"""Every network that a model file can name. Importing this does not import torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from annotator.labels.task import Task

if TYPE_CHECKING:
    from torch import nn


class Entry(NamedTuple):
    builder: str  # "module:callable", imported when it is needed. It takes `Settings.options`, and loads no weights
    task: Task


NETWORKS = {
    "default": Entry("annotator.learning.network:Network", Task.COUNTING),
    "vgg19": Entry("annotator.learning.classic:vgg19", Task.COUNTING),
    "csrnet": Entry("annotator.learning.classic:csrnet", Task.COUNTING),
    "mcnn": Entry("annotator.learning.classic:mcnn", Task.COUNTING),
    "man": Entry("annotator.learning.classic:man", Task.COUNTING),
}


def build(name: str, **options: Any) -> "nn.Module":
    """The network, untrained."""
    return resolve_name(NETWORKS[name].builder)(**options)
