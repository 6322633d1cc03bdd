"""Calling a user's function, and checking what it returns."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scitool.camera import bayer
from scitool.core.arrays import Floats, as_floats, describe_shape, is_tensor
from scitool.core.errors import MethodError, ScitoolError
from scitool.methods.method import Snapshot, Solution

Solver = Callable[[Floats, Floats], Any]


@contextmanager
def running(label: str) -> Iterator[None]:
    """Turn an exception in a user's code into a MethodError, so that it is not taken for, say, our full disk."""
    try:
        yield
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        while report.stack and Path(report.stack[0].filename).parent == Path(__file__).parent:
            del report.stack[0]  # It starts in the user's code.
        message = f"{label} raised {type(error).__name__}. Its traceback is above."
        raise MethodError(message, "".join(report.format())) from error


@dataclass(frozen=True)
class CustomMethod:
    """This method calls a user's function with the mask's own transmissions, and a Bayer snapshot plane by plane."""

    function: Solver
    label: str
    device = None

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield the function's frames for each snapshot, after checking their shape and values."""
        for snapshot in snapshots:
            if order := snapshot.bayer:
                planes = [self._solve(plane) for plane in snapshot.colour_planes()]
                yield Solution(bayer.demosaic(bayer.merge(planes, order), order))
            else:
                yield Solution(self._solve(snapshot))

    def _solve(self, snapshot: Snapshot) -> Floats:
        gain = np.float32(snapshot.mask_gain)
        with running(self.label):
            returned = self.function(snapshot.meas * gain, snapshot.mask * gain)  # Copies, which it may change.
        return self._as_frames(returned, snapshot.mask.shape)

    def _as_frames(self, returned: Any, shape: tuple[int, ...]) -> Floats:
        wanted = f"Return the frames as one array or tensor of {describe_shape(shape)}, time first like the mask."
        if is_tensor(returned) and not returned.is_complex():
            returned = returned.detach().float().cpu().numpy()
        try:
            frames = np.asarray(returned)
        except (ValueError, RuntimeError, TypeError):  # Such as a tuple of frames and a history.
            frames = np.asarray(None)
        if frames.dtype.kind not in "biuf":
            what = "None" if returned is None else f"a {type(returned).__name__} that is not all real numbers"
            raise ScitoolError(f"{self.label} returned {what}. {wanted}")
        if frames.shape != shape:
            raise ScitoolError(f"{self.label} returned the shape {describe_shape(frames.shape)}. {wanted}")
        frames = as_floats(frames).copy()  # The function may keep its array, and reuse it.
        if not np.isfinite(frames).all():
            raise ScitoolError(
                f"{self.label} returned NaN or infinite values, at {np.mean(~np.isfinite(frames)):.2%} of the pixels. "
                "Check for a division by sum(mask), which is 0 where no pattern is open."
            )
        return frames
