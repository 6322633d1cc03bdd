"""What went wrong in single snapshots, told once for a whole capture."""

from collections.abc import Sequence
from dataclasses import dataclass

from scitool.calibration.exposure_checks import warn_of_clipping
from scitool.core.errors import first_few, warn
from scitool.pipeline.stream import Statistics

_NUMBERS_LISTED = 8


@dataclass(frozen=True)
class Troubles:
    """The numbers of the snapshots whose frames could not be the scene's, and the most clipped snapshot."""

    implausible: list[int]
    solved_by_gap_tv: list[int]
    not_sparse: list[int]
    most_clipped: Statistics

    @classmethod
    def among(cls, numbers: range, statistics: Sequence[Statistics]) -> "Troubles":
        pairs = list(zip(numbers, statistics, strict=True))
        return cls(
            [n for n, each in pairs if each.implausible],
            [n for n, each in pairs if each.solved_by_gap_tv],
            [n for n, each in pairs if each.not_sparse],
            max(statistics, key=lambda each: each.clipped_share),
        )

    def warn(self, subject: str, method: str, warned_of_clipping: bool) -> None:
        if self.most_clipped.clipped_share and not warned_of_clipping:  # The sample missed it, as it may a flash.
            warn_of_clipping(subject, self.most_clipped.highest, self.most_clipped.clipped_share)
        if self.solved_by_gap_tv:
            warn(
                f"{subject}: {method} diverged on {_listed(self.solved_by_gap_tv)}, which GAP-TV solved instead. "
                "Check that the mask is this capture's, and that the dark frame is subtracted."
            )
        if self.not_sparse:
            warn(
                f"{subject}: the scene is not sparse in {_listed(self.not_sparse)}: small spots over a still "
                "background do not explain it, so those frames are poor. Leave out --method."
            )
        if self.implausible:
            warn(
                f"{subject}: {method} seems to have diverged on {_listed(self.implausible)}: those frames contradict "
                "the measurement, or vary far more than it does. They are kept. Check --peak, and compare them with "
                "--method gap-tv."
            )


def _listed(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"snapshot {numbers[0]}"
    return f"snapshots {first_few(numbers, _NUMBERS_LISTED)}"
