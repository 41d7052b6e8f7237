"""Choosing where a network runs, and at what precision."""

import math
from importlib.util import find_spec

import torch

from annotator.errors import InputError


def pick_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, there in present.items() if there)
    if not present.get(name):
        raise InputError(f"There is no {name} device here that torch can use. Leave the device on auto.")
    return torch.device(name)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else "CPU"


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    dtype = fast_dtype(device)
    return torch.autocast(device.type, None if dtype == torch.float32 else dtype, enabled=dtype != torch.float32)


def uploaded(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """On the device. From pinned memory a card takes them in its own time, and the host need not wait for it."""
    if device.type == "cuda" and values.is_cpu:
        return values.contiguous().pin_memory().to(device, non_blocking=True)
    return values.to(device)


def free_memory(device: torch.device) -> float:
    """Bytes that a GPU could still give us. A CPU's memory is not rationed here."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return math.inf


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has a class of its own for it; the others, and CUDA's libraries, say it in words."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error) for word in words)


def can_compile(device: torch.device) -> bool:
    """Compiling pays on CUDA cards from Volta on. It needs Triton, which not every build of torch has."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0) and bool(find_spec("triton"))
