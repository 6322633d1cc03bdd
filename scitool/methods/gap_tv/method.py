"""GAP-TV's settings, and solving snapshots with them on either device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scitool.camera import bayer
from scitool.camera.coding import pattern_change
from scitool.camera.forward import still_image
from scitool.core.arrays import Floats
from scitool.core.devices import choose_device
from scitool.methods.gap_tv import constants
from scitool.methods.method import Snapshot, Solution, UsualSettings


@dataclass(frozen=True)
class SensorFrames:
    """These are GAP-TV's frames, and the still image that they started from. For Bayer, both are mosaics."""

    frames: Floats
    still: Floats


@dataclass(frozen=True, kw_only=True)
class GapTV(UsualSettings):
    """This is both GAP-TV's settings and the method itself, since there is nothing to load."""

    iterations: int = constants.ITERATIONS
    tv_weight: float = constants.TV_WEIGHT
    time_share: float = constants.TIME_SHARE
    device: str = "cpu"
    name = "gap-tv"
    warnings = ()

    @classmethod
    def suited_to(cls, patterns: Floats) -> "GapTV":
        """Return the default settings for a mask. One whose patterns change little needs more iterations."""
        if pattern_change(patterns) < constants.FAINT_CHANGE:
            return cls(iterations=constants.FAINT_ITERATIONS, time_share=constants.FAINT_TIME_SHARE)
        return cls()

    @property
    def files(self) -> list[Path]:
        """GAP-TV reads no file."""
        return []

    def describe(self) -> dict[str, Any]:
        """Return the settings for a result's record."""
        return {"iterations": self.iterations, "tv_weight": self.tv_weight, "time_share": self.time_share}

    def build(self) -> "GapTV":
        """Return the method on its device, which is the CPU unless a GPU was named."""
        # Importing PyTorch to look for a GPU would take longer than most captures do.
        return replace(self, device="cpu" if self.device.strip().lower() == "auto" else choose_device(self.device))

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield each snapshot's frames in turn."""
        return (Solution(self.solve(snapshot)) for snapshot in snapshots)

    def solve(self, snapshot: Snapshot) -> Floats:
        """Return one snapshot's frames. Those of a Bayer snapshot are demosaiced."""
        frames = self.solve_on_sensor(snapshot).frames
        return bayer.demosaic(frames, snapshot.bayer) if snapshot.bayer else frames

    def solve_on_sensor(self, snapshot: Snapshot) -> SensorFrames:
        """Return one snapshot's frames as the sensor saw them. Bayer is solved one colour plane at a time."""
        if order := snapshot.bayer:
            planes = [self.solve_on_sensor(plane) for plane in snapshot.colour_planes()]
            frames, stills = [each.frames for each in planes], [each.still for each in planes]
            return SensorFrames(bayer.merge(frames, order), bayer.merge(stills, order))
        still = still_image(snapshot.meas, snapshot.mask.sum(0))
        damping = constants.MIN_DAMPING + constants.DAMPING_PER_VARIANCE * snapshot.noise**2
        settings = self.iterations, self.tv_weight, self.tv_weight * self.time_share, damping
        if self.device == "cpu":
            from scitool.methods.gap_tv import with_kernels

            return SensorFrames(with_kernels.solve(snapshot.meas, snapshot.mask, still, *settings), still)

        import torch

        from scitool.methods.gap_tv import in_torch

        meas, mask, start = (torch.tensor(array, device=self.device) for array in (snapshot.meas, snapshot.mask, still))
        return SensorFrames(in_torch.solve(meas, mask, start, *settings).cpu().numpy(), still)
