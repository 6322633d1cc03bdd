"""What went wrong in single snapshots, told once for a whole capture."""

import math
from dataclasses import dataclass, replace

from scitool.calibration.exposure_checks import warn_of_clipping
from scitool.camera.capture import Capture
from scitool.core.errors import first_few, warn
from scitool.core.wording import for_caller, option
from scitool.methods import registry
from scitool.methods.method import MethodSettings
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Statistics, Stream
from scitool.pipeline.stretches import main_stretch, part_of, spans, stretch_at

_NUMBERS_LISTED = 8
_POOR_RESIDUAL = 0.25  # As a share of the measurement.
_OVER_NOISE = 3  # A residual is no fault until it is this many times the noise.


@dataclass(frozen=True)
class Diagnostics:
    """The statistics of a run's snapshots lead to its warnings, and to the totals in its record."""

    statistics: dict[int, Statistics]  # By snapshot number.
    settings: Settings
    method: MethodSettings
    capture: Capture
    stream: Stream

    @property
    def totals(self) -> Statistics:
        """Return the sum of the snapshots' statistics."""
        return Statistics.total(self.statistics.values())

    @property
    def warned_snapshots(self) -> dict[str, list[int]]:
        """Return, for the key of each warning that the method can give, the snapshots that got it."""
        return {
            warning.key: [number for number, each in self.statistics.items() if each.warning == code]
            for code, warning in enumerate(self.method.warnings, 1)
        }

    def warn(self, subject: str | None = None, method: str | None = None) -> None:
        """Give the run's warnings. They call the capture and the method by these names, or else by their own."""
        subject = subject or self.capture.raw.label
        most_clipped = max(self.statistics.values(), key=lambda each: each.clipped_share)
        # The sample that the preparation checks can miss a flash.
        if most_clipped.clipped_share and not any(each.exposure.is_clipped for each in self.stream.stretches):
            warn_of_clipping(subject, most_clipped.highest, most_clipped.clipped_share)
        for warning, numbers in zip(self.method.warnings, self.warned_snapshots.values(), strict=True):
            if numbers:
                warn(f"{subject}: {warning.explain(method or self.method.name, _list_snapshots(numbers))}")
        if advice := registry.advice(self.settings.method, self.settings.method_options, self._main_part()):
            warn(f"{subject}: {advice}")
        if (residual := self.totals.relative_residual) > _POOR_RESIDUAL and not self._is_residual_noise():
            warn(
                f"{subject}: the frames explain the measurement poorly, and miss {residual:.0%} of it. "
                f"Check {self._list_suspects()}."
            )

    def _main_part(self) -> Capture:
        """Return the corrected snapshots of the stretch that stands for the capture."""
        stretches, total = self.stream.stretches, len(self.capture)
        numbers = spans(stretches, total)[main_stretch(stretches, total)]
        return part_of(replace(self.capture, camera=self.stream.camera_at(numbers.start)), numbers)

    def _is_residual_noise(self) -> bool:
        variances = sum(stretch_at(self.stream.stretches, number).levels.noise ** 2 for number in self.statistics)
        is_small = self.totals.squared_residual < math.prod(self.capture.raw.size) * _OVER_NOISE**2 * variances
        return is_small and self.settings.noise is None

    def _list_suspects(self) -> str:
        reading = for_caller(command="--dark, any pixel_format in the profile", python="the dark frame")
        weights = [option("weights")] if self.settings.method_options.weights else []
        return f"{', '.join(['the mask', reading, option('peak'), *weights])} and {option('noise')}"


def _list_snapshots(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"snapshot {numbers[0]}"
    return f"snapshots {first_few(numbers, _NUMBERS_LISTED)}"
