"""Telling the user that memory has run out."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from annotator.errors import GpuFullError, InputError
from annotator.learning.devices import describe_device, is_out_of_memory


@contextmanager
def needing_memory(subject: str, device: torch.device) -> Iterator[None]:
    """`subject` begins the message."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        kind, other = (InputError, "") if device.type == "cpu" else (GpuFullError, ", or use --device cpu")
        raise kind(
            f"{subject} ran out of memory on the {describe_device(device)}. Close other programs{other}."
        ) from error
