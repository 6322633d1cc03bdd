"""The spectra of traces, in the capture's own units: as a table, as a plot, and as a list of peaks."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from scitool.analysis.spectrum import LEAST_FRAMES, Sampling, Spectrum, spectrum
from scitool.camera.capture import Capture
from scitool.core.arrays import Array
from scitool.core.errors import first_few
from scitool.rendering.plots import plot_spectra
from scitool.workflows.trace.series import UNIT_WORDS, Series, write_pairs

_MOST_DECIMALS = 8


@dataclass(frozen=True)
class Spectra:
    """These are the spectra of a series. Frequencies are in hertz if its times are known, or in cycles per frame."""

    series: Series
    frequencies: Array
    spectra: list[Spectrum]
    rate_hz: float | None  # Of the frames within a snapshot.
    has_gaps: bool  # Whether there is time between the frames of two snapshots.

    @classmethod
    def of(cls, series: Series, capture: Capture, numbers: range) -> Self:
        """Take the spectra of a series that was traced through these snapshots of a capture."""
        masks, timing = capture.camera.masks, capture.timing
        exposures = np.array([timing.exposure_number(each) for each in numbers])
        times, rate_hz = exposures[:, None] * masks.frames + np.arange(masks.frames, dtype=float), None
        if series.times_ms and timing.exposure_ms:
            rate_hz = 1000 * masks.frames / timing.exposure_ms
            times = np.reshape(series.times_ms, times.shape) * rate_hz / 1000
        sampling = Sampling(times, masks.of(numbers.start), exposures % masks.period)
        pairs = zip(series.values.T, series.errors.T, strict=True)
        spectra = [spectrum(sampling, values, errors, len(series.names)) for values, errors in pairs]
        return cls(
            series, sampling.frequencies * (rate_hz or 1), spectra, rate_hz, bool(sampling.span > times.size + 0.5)
        )

    def peaks(self) -> list[dict[str, Any]]:
        """Return every significant peak, for a record."""
        return [
            {
                "trace": name,
                self._column: float(peak.frequency * (self.rate_hz or 1)),
                "amplitude": peak.amplitude,
                "error": peak.error,
                "is_ambiguous": bool(peak.is_ambiguous),
                "is_broad": peak.is_broad,
            }
            for name, each in zip(self.series.names, self.spectra, strict=True)
            for peak in each.peaks
        ]

    def peaks_in_words(self) -> list[str]:
        """Return a line for each significant peak, or one that says that there is none, and name any empty trace."""
        digits = max(1 - math.floor(math.log10(self.frequencies[0])), 0)  # To a tenth of the resolution, or finer.
        cause = "with this dead time, " if self.has_gaps else ""
        lines = [
            f"peak in {peak['trace']}: {peak[self._column]:.{digits}f} {self._unit}, "
            + f"amplitude {_with_error(peak['amplitude'], peak['error'])} {UNIT_WORDS[self.series.unit]}".rstrip()
            + (f" ({cause}another frequency fits nearly as well)" if peak["is_ambiguous"] else "")
            + (" (broad: no steady wave, so the amplitude is an average)" if peak["is_broad"] else "")
            for peak in self.peaks()
        ]
        pairs = zip(self.series.names, self.spectra, strict=True)
        empty = [name for name, each in pairs if np.isnan(each.amplitudes).all()]
        if not lines and len(empty) < len(self.spectra):
            lines.append("no significant peaks" + (" in the traces that have a spectrum" if empty else ""))
        if empty:
            lines.append(f"no spectrum of {first_few(empty, 8)}: fewer than {LEAST_FRAMES} frames could be measured")
        return lines + [
            f"the spectrum of {name} rests on only {count} of {len(self.series.frames)} frames"
            for name, count in zip(self.series.names, np.isfinite(self.series.values).sum(0), strict=True)
            if LEAST_FRAMES <= count < len(self.series.frames) / 2
        ]

    def write(self, path: Path) -> None:
        """Write a table with a row for each frequency."""
        frequencies = [float(f"{each:.9g}") for each in self.frequencies]
        write_pairs(path, {self._column: frequencies}, self.series.names, *self._curves(), "_floor")

    def plot(self, path: Path) -> None:
        """Plot each spectrum in a panel of its own."""
        labels = f"frequency ({self._unit})", f"amplitude of {self.series.label}"
        plot_spectra(path, self.series.names, self.frequencies, *self._curves(), *labels)

    @property
    def _column(self) -> str:
        return "frequency_hz" if self.rate_hz else "frequency_per_frame"

    @property
    def _unit(self) -> str:
        return "Hz" if self.rate_hz else "cycles per frame"

    def _curves(self) -> tuple[Array, Array]:
        amplitudes, floors = [each.amplitudes for each in self.spectra], [each.floor for each in self.spectra]
        return np.column_stack(amplitudes), np.column_stack(floors)


def _with_error(value: float, error: float) -> str:
    """Return a value and its error to the same decimal place: the error's second digit, or the value's sixth."""
    decimals = 1 - math.floor(math.log10(max(error, 1e-4 * value, 1e-300)))
    if decimals > _MOST_DECIMALS:
        return f"{value:.3e} +/- {error:.1e}"
    return " +/- ".join(f"{each:.{max(decimals, 0)}f}" for each in (value, error))
