"""Changes that a wide area shares, read straight from the measurement.

A shake of a tenth of a pixel, or a flicker of a few per cent, is lost in the noise of any small patch, so convolutions
smooth it away. Over a wide window it is plain. There, frame b should change by

    u_b * ds/dx + v_b * ds/dy + g_b * (s - level) + c_b,

where s is the snapshot's mean frame. That is linear in (u, v, g, c), so they are fitted by least squares to what a
stage's proposal leaves unexplained of the measurement. The features then decide how much of the fit to take.

After the last stage, the shifts are fitted once more, with no learned gate. What stands clear of chance is restored.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.kernels.layout import BLOCK
from scitool.methods.learned.inputs import Projection
from scitool.methods.unrolled.contrast import Contrast
from scitool.methods.unrolled.layers import zeroed
from scitool.methods.unrolled.tracks import gaussian_window

WINDOWS = {2: 24.0, 3: 10.0, 5: 32.0, 7: 14.0}  # The stages that have a fit, and its window's sigma in pixels.
_LEAST_SLOPE, _LEAST_DETAIL = 0.004, 0.01  # At the usual contrast, anything fainter is not fitted.
_EDGE_RIDGE = 0.02  # Motion along an edge cannot be seen, so it is held near zero.
_USUAL_RESIDUAL = 0.01
_HIDDEN = 16
_TINY = 1e-15
_MAX_GATE = 2  # A proposal has already absorbed part of the residual, so the fit may need enlarging.
_LAST_WINDOW = 28.0
# The mean frame has absorbed about two thirds of what a missing shift leaves in the measurement. Both figures were set
# on generated vibrations and on the validation clips.
_LAST_ENLARGEMENT, _LAST_MARGIN = 2.9, 1.3
_FIRST_GATES = (-1.2, -2.5, -3.5)  # Before training, as logits: for the shift, the contrast and the light.


class BlockAlgebra(nn.Module):
    """The fit's two passes over all pixels. Images are (N, B, H, W), and their bases (N, K, H, W)."""

    def products(self, images: Tensor, basis: Tensor) -> Tensor:
        """Return the mean over each block of each image times each basis image, (N, B, K, H/4, W/4)."""
        return torch.stack([functional.avg_pool2d(images * each[:, None], BLOCK) for each in basis.unbind(1)], 2)

    def combination(self, factors: Tensor, basis: Tensor) -> Tensor:
        """Return the sum of the basis images, each times its factor for that block and frame."""
        blocks = basis.unflatten(3, (-1, BLOCK)).unflatten(2, (-1, BLOCK))[:, None]
        return (blocks * factors[:, :, :, :, None, :, None]).sum(2).flatten(4).flatten(2, 3)


class CoherentFit(nn.Module):
    """Finds the shift and the change of light that each frame's surroundings share."""

    def __init__(self, width: int, sigma: float) -> None:
        super().__init__()
        self.sigma = sigma / BLOCK
        self.algebra = BlockAlgebra()
        self.from_features, self.from_fit = nn.Linear(width, _HIDDEN), nn.Linear(5, _HIDDEN, bias=False)
        self.gates = zeroed(nn.Linear(_HIDDEN, 3))
        self.gates.bias = nn.Parameter(torch.tensor(_FIRST_GATES))

    def forward(
        self, proposal: Tensor, mask: Tensor, residual: Tensor, unmixing: Tensor, contrast: Contrast, features: Tensor
    ) -> Tensor:
        """Return the change to a `proposal`, (N, B, H, W), that leaves this `residual`, (N, 1, H, W)."""
        with torch.autocast(proposal.device.type, enabled=False):
            gain = functional.avg_pool2d(contrast.cell_gain, BLOCK // 2)
            basis = _basis(proposal.detach().mean(1, keepdim=True), contrast)
            down, across = (gaussian_window(length, self.sigma, gain.device) for length in gain.shape[2:])
            seen = self.algebra.products(mask, basis * residual)
            targets = down @ (unmixing @ seen.flatten(2)).view(seen.shape) @ across.T
            x, y, detail, _ = basis.unbind(1)
            squares = torch.stack([x * x, x * y, y * y, detail * detail, residual.detach()[:, 0].square()], 1)
            gram = (down @ functional.avg_pool2d(squares, BLOCK) @ across.T)[:, None]
            factors = _least_squares(gram, targets, gain)
            evidence = self._evidence((factors * targets).detach(), gram, unmixing, gain)
        hidden = self.from_features(features[:, :, ::2, ::2]) + self.from_fit(evidence.movedim(2, -1))
        gates = _MAX_GATE * self.gates(hidden.relu()).float().sigmoid().movedim(-1, 2)
        return self.algebra.combination(factors * torch.cat([gates[:, :, :1], gates], 2), basis)

    def _evidence(self, explained: Tensor, gram: Tensor, unmixing: Tensor, gain: Tensor) -> Tensor:
        """Return how far each part of the fit stands above chance, and the residual's size, as (N, B, 5, h, w)."""
        residual = gram[:, :, 4] + (0.1 * _USUAL_RESIDUAL / gain).square()
        pixels = 4 * torch.pi * (BLOCK * self.sigma) ** 2
        chance = residual * (unmixing.diagonal(dim1=1, dim2=2).mean(1).view(-1, 1, 1, 1) + 1e-3) / pixels
        parts = torch.stack([explained[:, :, :2].mean(2), explained[:, :, 2], explained[:, :, 3]], 2)
        significance = parts.clamp(min=0) / chance[:, :, None]
        overall = torch.cat(
            [significance.mean(1, keepdim=True), (residual * (gain / _USUAL_RESIDUAL) ** 2)[:, :, None]], 2
        )
        own = significance.sum(2, keepdim=True)
        return torch.cat([overall.expand(-1, own.shape[1], -1, -1, -1), own], 2).log1p() / 2


class ShiftRestorer(nn.Module):
    """Finds the part of a wide area's shift that finished frames still lack."""

    def __init__(self) -> None:
        super().__init__()
        self.algebra = BlockAlgebra()

    @torch.no_grad()
    def forward(self, frames: Tensor, projection: Projection, unmixing: Tensor, contrast: Contrast) -> Tensor:
        """Return the change to frames of (N, B, H, W). It keeps their fit to the measurement, up to the noise."""
        with torch.autocast(frames.device.type, enabled=False):
            gain, still = functional.avg_pool2d(contrast.cell_gain, BLOCK // 2), frames.mean(1, keepdim=True)
            slopes = _basis(still, contrast)[:, :2].contiguous()
            down, across = (gaussian_window(length, _LAST_WINDOW / BLOCK, gain.device) for length in gain.shape[2:])
            gram = down @ self.algebra.products(slopes, slopes).flatten(1, 2)[:, None] @ across.T
            xx, xy, _, yy = gram.unbind(2)

            # The measurement is held against the mean frame, moved by only the shifts that the frames already show.
            changes = frames - still
            shown = _shifts(xx, xy, yy, down @ self.algebra.products(changes, slopes) @ across.T, gain)
            moved = self.algebra.combination(shown, slopes)
            terms = slopes * (projection.residual(moved) - still * projection.mask.sum(1, keepdim=True))
            seen = self.algebra.products(projection.mask, terms)
            seen = (unmixing @ seen.flatten(2)).view(seen.shape) - self.algebra.products(changes.sub_(moved), slopes)
            targets = down @ seen @ across.T
            lacking = _shifts(xx, xy, yy, targets, gain)

            squares = functional.avg_pool2d(terms.square().sum(1, keepdim=True), BLOCK) / BLOCK**2
            spread = unmixing.diagonal(dim1=1, dim2=2).mean(1).view(-1, 1, 1, 1)
            chance = spread * (down.square() @ squares @ across.square().T) / (xx + yy + _TINY)
            explained = (lacking * targets).mean((1, 2))[:, None]
            share = (1 - _LAST_MARGIN * chance / (explained.clamp(min=0) + _TINY)).clamp(min=0)
            change = self.algebra.combination(_LAST_ENLARGEMENT * share[:, :, None] * lacking, slopes)
            return change.add_(projection._replace(meas=torch.zeros_like(still)).correction(change))


def _basis(still: Tensor, contrast: Contrast) -> Tensor:
    """Return the slopes of the mean frame across and down, its detail, and ones. Each colour has its own slopes."""
    step = 2 if contrast.is_mosaic else 1
    padded = functional.pad(still, (step,) * 4, mode="reflect")
    x = (padded[..., step:-step, 2 * step :] - padded[..., step:-step, : -2 * step]) / (2 * step)
    y = (padded[..., 2 * step :, step:-step] - padded[..., : -2 * step, step:-step]) / (2 * step)
    return torch.cat([x, y, still - contrast.level, torch.ones_like(still)], 1)


def _least_squares(gram: Tensor, targets: Tensor, gain: Tensor) -> Tensor:
    """Solve the normal equations. Over a wide window, only the two slopes are alike enough to need solving jointly."""
    (xx, xy, yy, detail, _), (contrast, light) = gram.unbind(2), targets[:, :, 2:].unbind(2)
    others = torch.stack([contrast / (detail + (_LEAST_DETAIL / gain).square()), light], 2)
    return torch.cat([_shifts(xx, xy, yy, targets, gain), others], 2)


def _shifts(xx: Tensor, xy: Tensor, yy: Tensor, targets: Tensor, gain: Tensor) -> Tensor:
    """Return the shifts across and down, (N, B, 2, h, w), that fit the first two of the `targets`."""
    ridge = _EDGE_RIDGE * (xx + yy) + (_LEAST_SLOPE / gain).square()
    xx, yy, x, y = xx + ridge, yy + ridge, targets[:, :, 0], targets[:, :, 1]
    return torch.stack([yy * x - xy * y, xx * y - xy * x], 2) / (xx * yy - xy * xy)[:, :, None]
