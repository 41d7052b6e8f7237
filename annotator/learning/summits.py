"""Reading places off heat maps."""

import torch
from torch import Tensor
from torch.nn import functional

_FLOOR = 1e-3


def summits(maps: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
    """The highest peaks of each (..., H, W) map: (..., count, 2) x, y in cells, and their (..., count) heights.

    The middle of the first cell is at a half. A Gaussian through each peak and its neighbours places it between cells.
    """
    *leading, _, width = maps.shape
    flat = maps.flatten(0, -3)[:, None].float()
    tops = flat.where(flat == functional.max_pool2d(flat, 3, 1, 1), 0)
    heights, cells = tops.flatten(1).topk(count)
    rows, columns = cells // width, cells % width
    logs = functional.pad(flat, (1, 1, 1, 1), mode="replicate").clamp(min=_FLOOR).log().flatten(1)
    middle = (rows + 1) * (width + 2) + columns + 1
    places = []
    for index, step in [(columns, 1), (rows, width + 2)]:
        before, at, after = (logs.gather(1, middle + side * step) for side in (-1, 0, 1))
        places.append(
            index + 0.5 + ((after - before) / (2 * (2 * at - before - after).clamp(min=1e-6))).clamp(-0.5, 0.5)
        )
    return torch.stack(places, -1).view(*leading, count, 2), heights.clamp(min=0).view(*leading, count)
