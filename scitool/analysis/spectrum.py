"""The amplitude spectrum of a trace, its noise floor, and its significant peaks.

Sine waves are fitted at the frames' true times (Lomb, 1976) and taken out, the strongest first. The false lines that
dead time makes of each wave go with it. Times are in frame intervals, and frequencies in cycles per frame interval.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from scitool.core.arrays import Array, Floats
from scitool.core.errors import ScitoolError

LEAST_FRAMES = 8
_FALSE_ALARMS = 1e-3  # The chance that noise gives any peak in any of the traces.
_OVERSAMPLING, _LONGEST = 4, 2**21  # The second is in frame intervals, dead time included.
_MOST_PEAKS, _FRAMES_PER_PEAK = 12, 10
_SERIES_TERMS = 8
_BAND, _LEAST_BAND = 1.5, 12  # A band of the floor: its last frequency over its first, and its least width in lines.
_HUMP = 4  # The power of a broad peak, over that of the spectrum round it.
_LOWEST_HUMP = 4  # Cycles in the whole capture. Slower change is drift.
_CLOSE_ALIAS = 5.0  # In log-likelihood.
_MOST_MASKS = 16


class Peak(NamedTuple):
    """A peak is a sine wave that stands out from the noise."""

    frequency: float
    amplitude: float  # Half of peak to peak.
    error: float  # The amplitude's standard deviation.
    is_ambiguous: bool  # Another frequency fits nearly as well, as through dead time or frames that were not measured.
    is_broad: bool = False  # It is the top of a hump, as of a vibration that dies away, and no steady wave.


@dataclass(frozen=True)
class Spectrum:
    """A spectrum gives, at each frequency, a sine wave's amplitude and the root mean square that noise alone gives."""

    amplitudes: Array
    floor: Array
    peaks: list[Peak]  # The strongest first.


class Sampling:
    """A sampling holds when the frames of a capture were taken, and how its mask colours the noise of any trace.

    `times` is (N, B). `mask` is (B, H, W), and `mask_numbers` is the same for the snapshots that share their patterns.
    """

    def __init__(self, times: Array, mask: Floats, mask_numbers: Array) -> None:
        self.times = times.ravel() - times.min()
        self.span = float(self.times.max()) + 1
        if len(self.times) < LEAST_FRAMES:
            raise ScitoolError(f"A spectrum needs {LEAST_FRAMES} frames, and there are {times.size}. Film for longer.")
        if self.span > _LONGEST:
            raise ScitoolError(
                f"With its dead time, the capture lasts {self.span:,.0f} frame intervals, and a spectrum takes at most "
                f"{_LONGEST:,}. Trace fewer snapshots."
            )
        self._length = 2 * fft.next_fast_len(int(_OVERSAMPLING * self.span / 2) + 1, real=True)
        self._first = round(self._length / self.span)  # Less than one cycle in the whole capture is no frequency.
        self.frequencies = fft.rfftfreq(self._length)[self._first :]
        self.noise_gain = self._colour(mask) * self._repetition(times.shape, mask_numbers)

    def transform(self, values: Array) -> Array:
        """Return sum(values * exp(-2 pi i f t)) at each frequency. A power series moves each time to a whole one."""
        places = np.round(self.times).astype(int)
        offsets, total, factor = self.times - places, np.zeros(len(self.frequencies), complex), np.ones(1, complex)
        for power in range(_SERIES_TERMS if np.abs(offsets).max() > 1e-4 else 1):
            total += factor * fft.rfft(np.bincount(places, values * offsets**power), self._length)[self._first :]
            factor = factor * (-2j * np.pi * self.frequencies) / (power + 1)
        return total

    def _colour(self, mask: Floats) -> Array:
        """Return how much more noise than white each frequency has, since a snapshot's values err together."""
        patterns = mask.reshape(len(mask), -1)[:, :: 1 + mask[0].size // 20_011].astype(float)
        covariance = np.linalg.pinv(patterns @ patterns.T, hermitian=True)
        lags = np.array([covariance.trace(lag) for lag in range(len(mask))]) / covariance.trace()
        return np.maximum(2 * fft.rfft(lags, self._length)[self._first :].real - 1, 1)

    def _repetition(self, shape: tuple[int, ...], mask_numbers: Array) -> Array:
        """Return how much more noise each frequency has if all the error repeats with the mask, as a texture's does."""
        groups, power = np.unique(mask_numbers)[:_MOST_MASKS], np.zeros(len(self.frequencies))
        for group in groups:
            starts = np.zeros(shape)
            starts[mask_numbers == group, 0] = 1
            power += np.abs(self.transform(starts.ravel())) ** 2
        return np.maximum(power / np.isin(mask_numbers, groups).sum(), 1)


def spectrum(sampling: Sampling, values: Array, errors: Array, traces: int = 1) -> Spectrum:
    """Return the spectrum of one of `traces` traces that are searched for peaks. Values that are NaN are left out."""
    is_known = np.isfinite(values + errors)
    if is_known.sum() < LEAST_FRAMES:
        unknown = np.full(len(sampling.frequencies), np.nan)
        return Spectrum(unknown, unknown, [])
    search = _Search(sampling, values, errors, is_known, traces)
    return search.spectrum(search.significant(search.candidates()))


class _Search:
    """This is the search for peaks in one trace. A power is |transform|^2 / count, so that of noise is its variance."""

    def __init__(self, sampling: Sampling, values: Array, errors: Array, is_known: Array, traces: int) -> None:
        self._sampling, self._frequencies = sampling, sampling.frequencies
        self._is_known, self._count = is_known, int(is_known.sum())
        self._waves = _Waves(sampling.times[is_known], values[is_known].astype(float), sampling.span)
        self._threshold = np.log(traces * sampling.span / _FALSE_ALARMS)
        rounding = (1e-6 * np.abs(self._waves.values).max()) ** 2 + 1e-300
        self._noise = (np.mean(np.square(errors[is_known], dtype=float)) + rounding) * sampling.noise_gain

    def candidates(self) -> list[float]:
        """Return the frequencies that may stand out from the noise, once the stronger ones are taken out."""
        found: list[float] = []
        while len(found) < min(_MOST_PEAKS, max(self._count // _FRAMES_PER_PEAK, 1)):
            power = self._power_without(found)
            power *= power > self._threshold * self._noise / 2
            if not power.any():
                break
            found = self._waves.refined([*found, self._frequencies[power.argmax()]])
        return found

    def significant(self, found: list[float]) -> list[float]:
        """Keep the waves that also stand out from any broad signal, such as a flash or a random walk."""
        while found:
            misfits = [self._waves.fit(found[:n] + found[n + 1 :]).misfit for n in range(len(found))]
            scores = (np.array(misfits) - self._waves.fit(found).misfit) / 2 / self._background(found)
            if scores.min() > self._threshold:
                break
            found = self._waves.refined([each for n, each in enumerate(found) if n != scores.argmin()])
        return found

    def spectrum(self, found: list[float]) -> Spectrum:
        """Return the spectrum of what these waves leave, with each of them put back as one clean line."""
        rest, whole, span = self._power_without(found), self._power_without([]), self._sampling.span
        amplitudes, sizes = 2 * np.sqrt(rest / self._count), self._waves.fit(found).amplitudes
        peaks, backgrounds = list[Peak](), self._background(found)
        for number in np.argsort(-sizes).tolist():
            frequency, lines_away = found[number], (self._frequencies - found[number]) * span
            amplitudes = np.maximum(amplitudes, sizes[number] * np.sinc(lines_away.clip(-1, 1)))
            humps = [n for n, each in enumerate(peaks) if self._are_one_hump(each.frequency, frequency, whole)]
            if humps:
                peaks[humps[0]] = peaks[humps[0]]._replace(is_broad=True)
                continue
            alone, is_far = self._power_without(found[:number] + found[number + 1 :]), np.abs(lines_away) > 1
            lead = (alone[~is_far].max() - alone[is_far].max(initial=0)) / backgrounds[number]
            error = float(np.sqrt(2 * backgrounds[number] / self._count))
            peaks.append(Peak(float(frequency), float(sizes[number]), error, bool(lead < _CLOSE_ALIAS)))
        return Spectrum(amplitudes, 2 * np.sqrt(self._noise / self._count), peaks or self._broad_peak(whole))

    def _broad_peak(self, power: Array) -> list[Peak]:
        """Return the top of the spectrum, if that is a hump."""
        best = int(power.argmax())
        least = max(self._threshold * self._noise[best], _HUMP * _continuum(power)[best])
        if power[best] <= least or best < _LOWEST_HUMP * _OVERSAMPLING:
            return []
        amplitude, error = np.sqrt(np.array([4 * power[best], 2 * self._noise[best]]) / self._count).tolist()
        return [Peak(float(self._frequencies[best]), amplitude, error, False, is_broad=True)]

    def _are_one_hump(self, first: float, second: float, power: Array) -> bool:
        start, stop = np.searchsorted(self._frequencies, sorted([first, second]))
        between = power[min(start, len(power) - 1) : stop + 1]
        return bool(stop - start < 1.5 * _OVERSAMPLING or between.min() > min(between[0], between[-1]) / 2)

    def _background(self, found: list[float]) -> Array:
        """Return the power of the noise, or of a broad signal if that is more, at each of these waves."""
        level = np.maximum(self._noise, _continuum(self._power_without(found)))
        sizes = self._waves.fit(found).amplitudes
        walks = [
            self._walk(each, [other for other, size in zip(found, sizes, strict=True) if size >= own])
            for each, own in zip(found, sizes, strict=True)
        ]
        return np.maximum(np.interp(found, self._frequencies, level), walks)

    def _walk(self, frequency: float, removed: list[float]) -> float:
        """Return the power of a random walk at a frequency. It falls as 1 / f^2, too steeply for a plain median."""
        ends = frequency / 2, 2 * frequency + _LEAST_BAND / self._sampling.span
        band = slice(*np.searchsorted(self._frequencies, ends))
        excess = self._power_without(removed)[band] / np.log(2) - 2 * self._noise[band]
        return float(np.median(excess * (self._frequencies[band] / frequency) ** 2))

    def _power_without(self, found: list[float]) -> Array:
        residuals = np.zeros(len(self._is_known))
        residuals[self._is_known] = self._waves.fit(found).residuals
        return np.abs(self._sampling.transform(residuals)) ** 2 / self._count


def _continuum(power: Array) -> Array:
    """Return the mean power of whatever is spread over many frequencies, from the medians of widening bands."""
    edges = [0]
    while edges[-1] < len(power):
        width = min(edges[-1] + 3 * _OVERSAMPLING, _LEAST_BAND * _OVERSAMPLING)
        edges.append(max(int(edges[-1] * _BAND), edges[-1] + width))
    bands = [(start, min(stop, len(power))) for start, stop in zip(edges, [*edges[2:], edges[-1]], strict=False)]
    medians = [np.median(power[start:stop]) / np.log(2) for start, stop in bands]
    return np.interp(np.arange(len(power)), np.mean(bands, 1), medians)


class _WaveFit(NamedTuple):
    amplitudes: Array
    waves: Array
    residuals: Array
    misfit: float


@dataclass(frozen=True)
class _Waves:
    """This is the least-squares fit of sine waves, and of a straight line for drift, to one trace."""

    times: Array
    values: Array
    span: float

    def fit(self, frequencies: list[float]) -> _WaveFit:
        phases = 2 * np.pi * np.outer(frequencies, self.times)
        line = (self.times - self.times.mean()) / self.times.std()
        terms = np.vstack([np.cos(phases), np.sin(phases), np.ones_like(line), line])
        # Waves that can hardly be told apart would otherwise get huge, opposite amplitudes.
        sizes = np.linalg.lstsq(terms @ terms.T, terms @ (self.values - self.values.mean()), 0.01)[0]
        residuals = self.values - self.values.mean() - sizes @ terms
        waves = (sizes[:-2, None] * terms[:-2]).reshape(2, len(frequencies), len(line)).sum(0)
        return _WaveFit(np.hypot(*sizes[:-2].reshape(2, -1)), waves, residuals, float(residuals @ residuals))

    def refined(self, frequencies: list[float]) -> list[float]:
        """Move each frequency in turn, the last first, to where its wave fits best."""
        from scipy.optimize import minimize_scalar  # Loading it takes longer than a short trace.

        frequencies = list(frequencies)
        for number in reversed(range(len(frequencies))):
            fit, own = self.fit(frequencies), frequencies[number]
            rest = _Waves(self.times, fit.residuals + fit.waves[number], self.span)
            frequencies[number] = minimize_scalar(
                lambda each, rest=rest: rest.fit([each]).misfit,
                bounds=(max(own - 0.5 / self.span, 0.75 / self.span), min(own + 0.5 / self.span, 0.5)),
                options={"xatol": 1e-4 / self.span},
            ).x
        return frequencies
