"""Which device networks will run on, and why."""


def device_in_words() -> str:
    """Slow the first time, because it imports torch."""
    import torch

    from annotator.learning.devices import describe_device, pick_device

    device = pick_device("auto")
    if device.type != "cpu":
        reason = "torch can use this GPU"
    elif torch.backends.cuda.is_built():
        reason = "torch was built with CUDA, but finds no NVIDIA GPU with a driver that suits it"
    else:
        reason = "this build of torch has no CUDA, and finds no Apple GPU"
    return f"{describe_device(device)} ({reason}; torch {torch.__version__})"
