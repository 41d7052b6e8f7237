"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from annotator.errors import InputError
from annotator.learning.checkpoints import Checkpoint
from annotator.learning.devices import fast_dtype, is_out_of_memory
from annotator.learning.replay import Replay

_WARM_UP = 0.05  # of the budget
_LARGEST_GRADIENT = 5.0
_REPORT_EVERY = 0.25  # seconds; reading the loss makes a GPU wait
_SAVE_EVERY = 30.0


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first."""

    seconds: float | None = None
    steps: int | None = None

    def fraction(self, step: int, seconds: float) -> float:
        spent = [(seconds, self.seconds), (step, self.steps)]
        return max(used / limit if limit > 0 else 1.0 for used, limit in spent if limit is not None)


@dataclass(frozen=True)
class Step:
    step: int
    loss: float  # the mean since the last report
    fraction: float  # of the budget
    seconds_left: float


class Movable(Protocol):
    def to(self, device: torch.device) -> Any: ...


def adam(groups: Iterable[tuple[Iterable[nn.Parameter], float]], decay: float) -> torch.optim.AdamW:
    """AdamW over groups of parameters, each with its peak learning rate. Biases and scales do not decay."""
    settings = []
    for parameters, rate in groups:
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        for decays in (True, False):
            if not (own := [parameter for parameter in trained if (parameter.ndim > 1) == decays]):
                continue
            # The rate is a tensor so that a recorded step sees it change.
            now = torch.tensor(rate, device=own[0].device)
            settings.append({"params": own, "lr": now, "peak": rate, "weight_decay": decay * decays})
    return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True, capturable=now.is_cuda)


@torch.no_grad()
def draw_back(network: nn.Module, start: nn.Module, shares: Mapping[str, float]) -> None:
    """Go part of the way back to where a run began. That undoes much overfitting, and keeps most of the gain.

    A parameter takes the share of the first key that its name begins with.
    """
    for (name, own), first in zip(network.named_parameters(), start.parameters(), strict=True):
        own.lerp_(first, next((share for part, share in shares.items() if name.startswith(part)), 0.0))


def train(
    objective: nn.Module,
    optimiser: torch.optim.Optimizer,
    batches: Iterable[Movable],
    budget: Budget,
    *,
    checkpoint: Path | None = None,
    on_step: Callable[[Step], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
    lighten: Callable[[], bool] | None = None,
) -> int:
    """Lower `objective(batch)` until the budget is spent, and return the number of steps.

    The learning rate rises briefly and then falls to zero over the budget. An existing checkpoint is resumed at the
    share of its budget that it had reached. When memory runs out, `lighten` is asked to make the coming batches
    smaller, and says whether it could.
    """
    device = next(objective.parameters()).device
    saved = Checkpoint(checkpoint, objective, optimiser) if checkpoint else None
    first_step, done = saved.resume() if saved else (0, 0.0)
    take_step: Callable[[Any], Tensor] | None = None
    started = reported = last_saved = time.monotonic()
    step, fraction, losses = first_step, done, []
    for batch in batches:
        if fraction >= 1 or (should_stop and should_stop()):
            break
        for group in optimiser.param_groups:
            group["lr"].fill_(group["peak"] * min(0.05 + fraction / _WARM_UP, (1 - fraction) / (1 - _WARM_UP)))
        take_step = take_step or _stepper(objective, optimiser, device)
        try:
            losses.append(take_step(batch.to(device)))
        except (RuntimeError, MemoryError) as error:
            if not (is_out_of_memory(error) and lighten and lighten()):
                raise
            take_step = None  # and with it the memory of its recorded steps
            if step == first_step:
                optimiser.state.clear()  # it may be half made
            continue

        step, now = step + 1, time.monotonic()
        if step == first_step + 1 and budget.seconds:  # it may have spent long compiling: no part of the schedule
            budget, started = replace(budget, seconds=budget.seconds - (now - started)), now
        fraction = min(1.0, done + budget.fraction(step - first_step, now - started))
        if now - reported < _REPORT_EVERY and fraction < 1:
            continue
        mean, reported, losses = torch.stack(losses).mean().item(), now, []
        if not math.isfinite(mean):
            raise InputError(f"Training broke down at step {step}: its loss is not a number. The model is unchanged.")
        if saved and now - last_saved > _SAVE_EVERY:
            saved.save(step, fraction)
            last_saved = now
        if on_step:
            left = (now - started) * (1 - fraction) / (fraction - done) if now > started else budget.seconds or 0.0
            on_step(Step(step, mean, fraction, max(left, 0.0)))
        if fraction >= 1:  # before asking for another batch, which may set off a look over all the labels
            break
    return step


def _stepper(objective: nn.Module, optimiser: torch.optim.Optimizer, device: torch.device) -> Callable[[Any], Tensor]:
    """One step on a batch that is on the device. An objective may say that it is not `replayable`."""
    scaler = torch.GradScaler(device.type, enabled=fast_dtype(device) == torch.float16)
    trained = [parameter for group in optimiser.param_groups for parameter in group["params"]]

    def learn(batch: Any) -> Tensor:
        optimiser.zero_grad()
        loss = objective(batch)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(trained, _LARGEST_GRADIENT)
        scaler.step(optimiser)
        scaler.update()
        return loss.detach()

    recordable = device.type == "cuda" and not scaler.is_enabled() and getattr(objective, "replayable", True)
    return Replay(learn, device) if recordable else learn
