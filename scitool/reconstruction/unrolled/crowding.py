"""Keeping a solve stable. Where many links meet, as when the flow collapses on a flash, a step would overshoot.

A block's load is the weight of all links that start or end there in one iteration. Twice that bounds the largest
eigenvalue, so a link is weakened until neither of its ends carries more than the steps can take.
"""

import torch
from torch import Tensor
from torch.nn import functional

from scitool.reconstruction.unrolled.links import BLOCK, REACH, enlarged

_MAX_LOAD = 1.25


@torch.no_grad()
def relief(weights: Tensor, shifts: Tensor) -> Tensor:
    """Factors up to 1 for a problem's `weights`, (N, B, LINKS, H/2, W/2)."""
    batch, count, links, _, rows, columns = shifts.shape
    means = functional.avg_pool2d(weights.flatten(1, 2), 2).unflatten(1, weights.shape[1:3])
    in_time, in_space = means[:, :, :links], means[:, :, links:]

    # The four blocks that each link lands on, and its share of each. Links back and forth load separate iterations.
    frame = torch.arange(count, device=shifts.device)[:, None] + torch.tensor(REACH, device=shifts.device)
    frame = frame.clamp(0, count - 1) + count * torch.arange(batch, device=shifts.device).view(-1, 1, 1)
    plane = (2 * frame + torch.arange(links, device=shifts.device) % 2)[..., None, None]
    left, right_share = _landing(shifts[:, :, :, 0], torch.arange(columns, device=shifts.device), columns)
    top, lower_share = _landing(shifts[:, :, :, 1], torch.arange(rows, device=shifts.device)[:, None], rows)
    corner = ((plane * (rows + 1) + top) * (columns + 1) + left).flatten()
    lower, upper = in_time * lower_share, in_time * (1 - lower_share)
    shares = upper * (1 - right_share), upper * right_share, lower * (1 - right_share), lower * right_share

    starting = in_time.unflatten(2, (-1, 2)).sum(2) + 2 * in_space.sum(2, keepdim=True)
    load = functional.pad(starting, (0, 1, 0, 1))
    for step, share in zip((0, 1, columns + 1, columns + 2), shares, strict=True):
        load.view(-1)[step:].index_add_(0, corner, share.flatten())
    at_end = functional.max_pool2d(functional.pad(load.flatten(1, 2), (0, 1, 0, 1)), 2, 1).take(corner)
    at_start = load[..., :-1, :-1]
    worst = torch.maximum(at_start.repeat(1, 1, links // 2, 1, 1), at_end.view(in_time.shape))
    worst = torch.cat([worst, at_start.amax(2, keepdim=True).expand_as(in_space)], 2)
    return enlarged(_MAX_LOAD / worst.clamp(min=_MAX_LOAD), 2)


def _landing(shift: Tensor, home: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the first of two blocks, and the share of the second."""
    place = (home + shift.nan_to_num() / BLOCK).clamp(0, length - 1)
    return place.long(), place.frac()
