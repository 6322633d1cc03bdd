"""The camera as a linear operator, for NumPy and PyTorch alike. PyTorch is never imported for NumPy's sake."""

from typing import Any

import numpy as np

from scitool.camera.coding import MAX_TRANSMISSION
from scitool.core.arrays import describe_shape, is_tensor
from scitool.core.errors import ScitoolError

_LEAST_ENERGY = 1e-6  # Where sum(M^2) is below this, a pixel measures nothing, and `project` hardly moves it.


class Operator:
    """The forward model A x = sum_b M_b x_b of a mask M, shaped (B, H, W).

    Each method takes NumPy arrays or PyTorch tensors, with any leading batch axes, and returns the same kind, on the
    same device and in the same float type. Gradients reach the frames, the measurement and a mask that is a tensor.
    As everywhere in scitool, a mask whose maximum is above 1.5 is divided by it.
    """

    def __init__(self, mask: Any) -> None:
        self._mask = _real(mask, "mask")
        if self._mask.ndim < 3 or 0 in self._mask.shape:
            raise ScitoolError(f"mask is {describe_shape(self._mask.shape)}. Give (B, H, W), time first.")
        highest = self._mask.max().item()
        self._divisor = highest if highest > MAX_TRANSMISSION else 1.0

    @property
    def mask(self) -> Any:
        """Return the transmissions, from 0 to about 1."""
        return self._mask if self._divisor == 1 else self._mask / self._divisor

    def __call__(self, frames: Any) -> Any:
        """Return the measurement A x of some frames: (..., B, H, W) -> (..., H, W)."""
        frames = self._checked(frames, "frames", axes=3)
        return (_like(self.mask, frames) * frames).sum(-3)

    def adjoint(self, meas: Any) -> Any:
        """Return A^T y = M y, the measurement spread back over the frames: (..., H, W) -> (..., B, H, W)."""
        meas = self._checked(meas, "meas", axes=2)
        return _like(self.mask, meas) * meas[..., None, :, :]

    def project(self, frames: Any, meas: Any) -> Any:
        """Return the nearest frames that give this measurement, x + A^T (y - A x) / sum(M^2)."""
        frames, meas = self._checked(frames, "frames", axes=3), self._checked(meas, "meas", axes=2)
        if is_tensor(meas) and not is_tensor(frames):
            frames = _like(frames, meas)
        mask = _like(self.mask, frames)
        energy = (mask * mask).sum(-3)
        residual = (_like(meas, frames) - (mask * frames).sum(-3)) * (energy > 0)
        return frames + mask * (residual / energy.clip(_LEAST_ENERGY, None))[..., None, :, :]

    def _checked(self, values: Any, name: str, axes: int) -> Any:
        values, expected = _real(values, name), tuple(self._mask.shape[-axes:])
        if tuple(values.shape[-axes:]) != expected:
            raise ScitoolError(
                f"{name} is {describe_shape(values.shape)}, and this mask needs {describe_shape(expected)} as the "
                "last axes. Put any batch axes first, then time, rows and columns."
            )
        return values


def _real(values: Any, name: str) -> Any:
    """Return real values. Whole numbers and booleans become float32, so that sums cannot wrap round."""
    if is_tensor(values) and not values.is_complex():
        return values if values.is_floating_point() else values.float()
    if np.ma.is_masked(values):
        raise ScitoolError(f"{name} has masked values, which an operator cannot leave out. Give {name}.filled(...).")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ScitoolError(f"{name} holds {array.dtype} values. Give an array or a tensor of real numbers.")
    return array if array.dtype.kind == "f" else array.astype(np.float32)


def _like(values: Any, model: Any) -> Any:
    """Return `values` as the kind of array that `model` is."""
    if is_tensor(model):
        return values.to(model) if is_tensor(values) else model.new_tensor(np.ascontiguousarray(values, np.float64))
    return np.asarray(values.detach().cpu().double().numpy() if is_tensor(values) else values, model.dtype)
