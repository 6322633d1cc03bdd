"""Cutting a capture into stretches, in each of which the mask stands still and one set of corrections holds.

The cuts depend on the images alone. A quick sighting of the mask proposes each one, and it is made only if the
snapshot's own correction clearly beats the stretch's at predicting hidden pixels.
"""

import math
import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from scitool.calibration import exposure_checks
from scitool.calibration.alignment import Alignment
from scitool.calibration.holdout import HoldoutValidator, is_clearly_better
from scitool.calibration.levels.estimate import Levels, estimate_levels
from scitool.calibration.mask_fit import MaskFit
from scitool.calibration.sample import Sample, tile_grid
from scitool.calibration.self_calibration import Findings, corrected_camera
from scitool.camera.capture import Camera, Capture
from scitool.core.arrays import Array
from scitool.core.errors import collected_warnings, first_few, warn
from scitool.pipeline.mask_tracking import MaskTracker, Sighting
from scitool.pipeline.preparation import prepare, quick_solver
from scitool.pipeline.settings import Settings

_PIXELS_SIGHTED, _LEAST_SIGHTED = 2**25, 64  # This many snapshots of a long capture are looked at, or their pixels.
_LEAST_MOVE = 0.08  # Pixels.
_FALSE_ALARMS_KEPT = 16
_SPANS_LISTED = 4


@dataclass(frozen=True, eq=False)
class Stretch:
    """A stretch holds the corrections and levels of the snapshots from `start` on, until the next stretch starts.

    It holds no images, so that a capture may have any number of stretches.
    """

    start: int
    levels: Levels
    fit: MaskFit
    rig: Findings | None  # None if self-calibration did not run, or found no correction that fits.
    exposure: exposure_checks.Findings
    bad_pixels: Array | None = None  # The flat indices of all that are left out.
    warnings: tuple[str, ...] = ()

    @classmethod
    def found_in(cls, capture: Capture, numbers: range, settings: Settings) -> "Stretch":
        """Calibrate the rig and estimate the levels from these snapshots alone. The warnings are kept, not given."""
        with collected_warnings() as warnings:
            prepared = prepare(part_of(capture, numbers), settings)
        levels, dead = estimate_levels(prepared.capture, settings.peak, settings.noise), prepared.capture.camera.dead
        bad_pixels = None if dead is None else np.flatnonzero(dead)
        return cls(numbers.start, levels, prepared.fit, prepared.rig, prepared.exposure, bad_pixels, tuple(warnings))

    @property
    def alignment(self) -> Alignment:
        """Return how the mask is moved for these snapshots."""
        return self.rig.alignment if self.rig else Alignment()

    @property
    def is_foreign(self) -> bool:
        """Tell whether these snapshots do not show the mask, so that their frames cannot be right."""
        return self.fit.verdict == "foreign"

    def applied_to(self, camera: Camera) -> Camera:
        """Return a camera, given as it was calibrated, with this stretch's corrections."""
        camera = corrected_camera(camera, self.alignment, self.rig.stray_light if self.rig else 0.0)
        if self.exposure.white_level:
            camera = replace(camera, saturation=self.exposure.white_level)
        if self.bad_pixels is None:
            return camera
        dead = np.zeros(camera.masks.size, bool) if camera.dead is None else camera.dead.copy()
        dead.flat[self.bad_pixels] = True
        return replace(camera, dead=dead)


def part_of(capture: Capture, numbers: range) -> Capture:
    """Return consecutive snapshots as a capture of their own, with the masks that they have in the whole one."""
    masks = capture.camera.masks
    if masks.exposure_numbers:
        masks = replace(masks, exposure_numbers=masks.exposure_numbers[numbers.start : numbers.stop])
    else:
        masks = replace(masks, first=(masks.first + numbers.start * masks.frames) % len(masks.patterns))
    raw, camera = capture.raw.span(numbers.start, numbers.stop), replace(capture.camera, masks=masks)
    return Capture(raw, camera, adjacent_patterns=capture.adjacent_patterns)


class MoveDetector:
    """This detector is shown a capture's snapshots in order, and tells at which of them the mask has changed."""

    def __init__(self, camera: Camera, settings: Settings) -> None:
        self._tracker, self._settings = MaskTracker(camera), settings
        self._reference: Sighting | None = None  # Where the mask has been since the last change.
        self._clearest = 0  # The snapshot that stands for that time.
        self._calibrated: Stretch | None = None  # From that snapshot alone.
        self._false_alarms: deque[Sighting] = deque(maxlen=_FALSE_ALARMS_KEPT)

    @property
    def has_seen_mask(self) -> bool:
        """Tell whether any snapshot since the last change has shown the mask."""
        return bool(self._reference and self._reference.found.any())

    def sight(self, capture: Capture, number: int) -> Sighting:
        """Take a quick look at one snapshot, without remembering it."""
        return self._tracker.sight(capture.raw.read(number, number + 1)[0], number)

    def suspects(self, sighting: Sighting) -> bool:
        """Tell whether a sighting is unlike those since the last change."""
        alarms = (each for each in self._false_alarms if each.found.any() == sighting.found.any())
        is_unlike = self._reference is not None and sighting.differs_from(self._reference)
        return is_unlike and all(map(sighting.differs_from, alarms))

    def has_changed(self, capture: Capture, number: int, sighting: Sighting) -> bool:
        """Take in the next snapshot's sighting, and tell whether a new stretch starts with it."""
        if self._reference is None:
            self._reference, self._clearest = sighting, number
        elif self.suspects(sighting):
            own = self._calibrate(capture, number)
            self._calibrated = self._calibrated or self._calibrate(capture, self._clearest)
            if _fits_clearly_better(capture, own, self._calibrated):
                self._reference, self._clearest, self._calibrated = sighting, number, own
                self._false_alarms.clear()
                return True
            self._false_alarms.append(sighting)
        else:
            is_clearer = sighting.contrast_errors.min() < self._reference.contrast_errors.min() / 2
            if is_clearer if self.has_seen_mask == sighting.found.any() else not self.has_seen_mask:
                self._clearest, self._calibrated = number, None
            self._reference = self._reference.completed_by(sighting)
        return False

    def _calibrate(self, capture: Capture, number: int) -> Stretch:
        return Stretch.found_in(capture, range(number, number + 1), replace(self._settings, peak=1.0, noise=0.0))


def _fits_clearly_better(capture: Capture, own: Stretch, other: Stretch) -> bool:
    """Tell whether the snapshot that gave the correction `own` cannot do with `other`."""
    if own.is_foreign or other.is_foreign:
        return own.is_foreign != other.is_foreign
    if own.alignment.farthest(capture.raw.size, other.alignment) < _LEAST_MOVE:
        return False
    sample, validator = (
        Sample(capture, [own.start], tile_grid(capture.raw.size, 4)),
        HoldoutValidator(quick_solver(capture.camera)),
    )
    # Only the place is judged. A blur or a leak that is fitted to one snapshot always suits that one a little better.
    blur_and_leak = {name: getattr(own.alignment, name) for name in ("sharpen_rows", "sharpen_columns", "leak")}
    offset, rival = own.rig.stray_light if own.rig else 0.0, replace(other.alignment, **blur_and_leak)
    with_own, with_rival = (validator.errors(sample.views(each, offset)) for each in (own.alignment, rival))
    return is_clearly_better(with_own, with_rival)


def find_stretches(capture: Capture, settings: Settings) -> list[Stretch]:
    """Cut a whole capture into stretches, calibrate each, and give the warnings about them."""
    starts = [0] if settings.align is False or len(capture) == 1 else [0, *_changes(capture, settings)]
    parts = (range(*ends) for ends in pairwise([*starts, len(capture)]))
    stretches = [stretch for part in parts for stretch in steady_parts(capture, part, settings)]
    for text in warnings_of(stretches, len(capture)):
        warn(text)
    return stretches


def _changes(capture: Capture, settings: Settings) -> Iterator[int]:
    """Yield each snapshot at which the mask changes. In a long capture, most are read only if a sampled one differs."""
    detector, last = MoveDetector(capture.camera, settings), -1
    for sampled in capture.sample(max(_PIXELS_SIGHTED // math.prod(capture.raw.size), _LEAST_SIGHTED)):
        sighting = detector.sight(capture, sampled)
        for number in range(last + 1, sampled) if detector.suspects(sighting) else ():
            if detector.has_changed(capture, number, detector.sight(capture, number)):
                yield number
        if detector.has_changed(capture, sampled, sighting):
            yield sampled
        last = sampled


def steady_parts(capture: Capture, numbers: range, settings: Settings) -> list[Stretch]:
    """Calibrate these snapshots, in halves if they still drift. A turn of a small picture escapes the sightings."""
    whole, middle = Stretch.found_in(capture, numbers, settings), len(numbers) // 2
    if not (whole.rig and whole.rig.drift_px):
        return [whole]
    return [each for half in (numbers[:middle], numbers[middle:]) for each in steady_parts(capture, half, settings)]


def stretch_at(stretches: Sequence[Stretch], number: int) -> Stretch:
    """Return the stretch that a snapshot belongs to."""
    return stretches[bisect_right(stretches, number, key=lambda each: each.start) - 1]


def spans(stretches: Sequence[Stretch], total: int) -> dict[Stretch, range]:
    """Return the snapshots of each stretch, in a capture of `total` snapshots."""
    ends = pairwise([*(each.start for each in stretches), total])
    return {stretch: range(start, stop) for stretch, (start, stop) in zip(stretches, ends, strict=True)}


def main_stretch(stretches: Sequence[Stretch], total: int) -> Stretch:
    """Return the stretch that stands for a whole capture: the longest of those that show the mask."""
    return max(spans(stretches, total).items(), key=lambda each: (not each[0].is_foreign, len(each[1])))[0]


def corrections_of(stretches: Sequence[Stretch], total: int) -> list[str]:
    """Return what self-calibration corrected, in words, with the snapshots where that is not the same for all."""
    words = {span: stretch.rig.describe() if stretch.rig else [] for stretch, span in spans(stretches, total).items()}
    if len(set(map(tuple, words.values()))) == 1:
        return next(iter(words.values()))
    lines = [f"{' and '.join(each)} in {_name([span])}" for span, each in words.items() if each]
    more = len(lines) - _SPANS_LISTED
    return lines[:_SPANS_LISTED] + [f"and {more} more stretches that the record lists"] * (more > 0)


def warnings_of(stretches: Sequence[Stretch], total: int) -> list[str]:
    """Return each kind of warning once, with the snapshots that it is about unless it is about all."""
    kinds = defaultdict(list)
    for stretch, span in spans(stretches, total).items():
        for text in stretch.warnings:
            kinds[re.sub(r"[\d.]+", "", text)].append((text, span))
    return [
        cases[0][0] + (f" This is about {_name([span for _, span in cases])}." if len(cases) < len(stretches) else "")
        for cases in kinds.values()
    ]


def _name(parts: list[range]) -> str:
    names = [f"{each[0]} to {each[-1]}" if len(each) > 1 else each[0] for each in parts]
    return f"snapshot{'s' * (sum(map(len, parts)) > 1)} {first_few(names, _SPANS_LISTED)}"
