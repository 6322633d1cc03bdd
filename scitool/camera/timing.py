"""When each snapshot of a capture was exposed."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """A timing holds the exposure times of a capture. A snapshot is given by its place in the file, from 0.

    Times count from the start of the first snapshot's exposure. They are None where the exposure is unknown.
    """

    exposure_ms: float | None = None
    period_ms: float | None = None  # From one exposure's start to the next. None means back to back.
    exposure_numbers: Sequence[int] | None = None  # Which exposure each snapshot is, if the file lacks some.
    stamps_ms: tuple[float, ...] | None = None  # Each snapshot's start, where they are not evenly spaced.

    def exposure_number(self, snapshot: int) -> int:
        """Return how many exposures the camera made before this snapshot, counting those that the file lacks."""
        return self.exposure_numbers[snapshot] if self.exposure_numbers else snapshot

    def start_ms(self, snapshot: int) -> float | None:
        """Return the time at which a snapshot's exposure started."""
        if not self.exposure_ms:
            return None
        if self.stamps_ms:
            return self.stamps_ms[snapshot]
        return self.exposure_number(snapshot) * (self.period_ms or self.exposure_ms)

    def dead_time_before(self, snapshot: int) -> float:
        """Return the time between the previous snapshot's exposure and this one's, in exposures, as far as is known."""
        before, start = self.start_ms(snapshot - 1), self.start_ms(snapshot)
        if before is None or start is None or not self.exposure_ms:
            return self.exposure_number(snapshot) - self.exposure_number(snapshot - 1) - 1
        return max((start - before) / self.exposure_ms - 1, 0.0)

    def frame_times_ms(self, snapshots: range, frames: int) -> list[float] | None:
        """Return the middle of each frame of these snapshots, which have `frames` frames each."""
        if not self.exposure_ms:
            return None
        step = self.exposure_ms / frames
        starts = [self.start_ms(snapshot) or 0.0 for snapshot in snapshots]
        return [round(start + (frame + 0.5) * step, 9) for start in starts for frame in range(frames)]
