"""GAP-TV: alternate a total-variation step with a projection onto the measurement."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scitool.arrays import Floats
from scitool.camera import bayer
from scitool.camera.coding import pattern_change
from scitool.camera.forward import still_image
from scitool.reconstruction import gap_tv_settings as constants
from scitool.reconstruction.method import Snapshot, colour_planes


@dataclass(frozen=True)
class GapTV:
    iterations: int = constants.ITERATIONS
    tv_weight: float = constants.TV_WEIGHT
    time_share: float = constants.TIME_SHARE
    device: str = "cpu"

    @classmethod
    def suited_to(cls, patterns: Floats) -> "GapTV":
        if pattern_change(patterns) < constants.FAINT_CHANGE:
            return cls(constants.FAINT_ITERATIONS, time_share=constants.FAINT_TIME_SHARE)
        return cls()

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Floats]:
        for snapshot in snapshots:
            frames, _ = self.solve_on_sensor(snapshot)
            yield bayer.demosaic(frames, snapshot.bayer) if snapshot.bayer else frames

    def solve_on_sensor(self, snapshot: Snapshot) -> tuple[Floats, Floats]:
        """The frames, and the still image that they started from. For Bayer, both are mosaics."""
        if not (order := snapshot.bayer):
            return self._solve_plane(snapshot.meas, snapshot.mask, snapshot.noise)
        planes = [self.solve_on_sensor(plane) for plane in colour_planes(snapshot)]
        return bayer.merge([frames for frames, _ in planes], order), bayer.merge([still for _, still in planes], order)

    def _solve_plane(self, meas: Floats, mask: Floats, noise: float) -> tuple[Floats, Floats]:
        still = still_image(meas, mask.sum(0))
        damping = constants.MIN_DAMPING + constants.DAMPING_PER_VARIANCE * noise**2
        if self.device == "cpu":
            from scitool.reconstruction import gap_tv_kernel

            return gap_tv_kernel.solve(
                meas, mask, still, self.iterations, self.tv_weight, self.tv_weight * self.time_share, damping
            ), still

        import torch

        from scitool.reconstruction import gap_tv_torch

        y, patterns, start = (torch.tensor(array, device=self.device) for array in (meas, mask, still))
        return gap_tv_torch.solve(
            y, patterns, start, self.iterations, self.tv_weight, self.tv_weight * self.time_share, damping
        ).cpu().numpy(), still
