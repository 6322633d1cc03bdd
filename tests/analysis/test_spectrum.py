import numpy as np
import pytest

from scitool.analysis.spectrum import Sampling, spectrum
from scitool.camera.masks import seeded_mask

MASK = seeded_mask("binary", (8, 32, 32), 0)


def peaks_of(signal, snapshots=24, period=8.0, noise=0.05, seed=0):
    times = np.arange(snapshots)[:, None] * period + np.arange(8)
    values = signal(times.ravel()) + np.random.default_rng(seed).normal(0, noise, times.size)
    return spectrum(Sampling(times, MASK, np.zeros(snapshots)), values, np.full(times.size, noise)).peaks


def wave(times, frequency):
    return np.cos(2 * np.pi * frequency * times + 0.4)


@pytest.mark.parametrize("period", [8, 13.37, 30])
def test_two_waves_on_a_drift_give_two_peaks_whatever_the_dead_time(period):
    peaks = peaks_of(lambda t: 9 + t / t.max() + wave(t, 0.083) + 0.2 * wave(t, 0.31), period=period)
    assert [each.frequency for each in peaks] == pytest.approx([0.083, 0.31], abs=3e-4)
    assert [each.amplitude for each in peaks] == pytest.approx([1, 0.2], abs=0.02)
    assert not any(each.is_ambiguous or each.is_broad for each in peaks)


def test_long_dead_time_is_said_to_make_a_peak_ambiguous():
    assert peaks_of(lambda t: 0.2 * wave(t, 0.1234), period=800)[0].is_ambiguous


def test_noise_and_a_texture_that_repeats_with_the_mask_give_no_peak():
    for seed in range(20):
        leak = np.random.default_rng([seed, 1]).normal(0, 0.035, 8)
        assert not peaks_of(lambda t, leak=leak: leak[t.astype(int) % 8], snapshots=4 + 3 * seed, seed=seed)


def test_a_flash_is_no_peak_and_a_wave_that_dies_away_is_one():
    assert not peaks_of(lambda t: 30.0 * (t == 50))
    (peak,) = peaks_of(lambda t: wave(t, 0.2) * np.exp(-t / 15), noise=0.01)
    assert peak.frequency == pytest.approx(0.2, abs=0.005) and peak.is_broad


def test_missing_values_are_left_out():
    (peak,) = peaks_of(lambda t: np.where(t % 11 < 3, np.nan, wave(t, 0.17)))
    assert peak.amplitude == pytest.approx(1, abs=0.02)


def test_a_random_walk_seldom_gives_a_peak_and_hides_no_fast_wave():
    walks = np.random.default_rng(1).normal(0, 0.2, (20, 192)).cumsum(1)
    assert sum(bool(peaks_of(lambda _, walk=walk: walk)) for walk in walks) <= 3
    peaks = peaks_of(lambda t: walks[0] + 0.3 * wave(t, 0.29))
    assert [each.frequency for each in peaks] == pytest.approx([0.29], abs=1e-3)
