"""The workflow of `plan`: simulate and solve each of several rigs on the same footage, and score them."""

import itertools
import math
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scitool.analysis.scores import Metrics
from scitool.analysis.video_metrics import score_frames
from scitool.camera.bayer import demosaic
from scitool.camera.capture import Capture
from scitool.camera.coding import Masks
from scitool.camera.masks import actual_density, check_family, describe_rounding, seeded_mask
from scitool.camera.profile import Profile
from scitool.camera.sensor import usable_range
from scitool.camera.stack import Stack
from scitool.camera.timing import Timing
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery.source import Source, open_frames
from scitool.io.outputs import check_outputs, staged
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.rendering.plots import PLOT_ENDINGS
from scitool.simulation.lab_scenes import named_scene
from scitool.simulation.rig import USUAL_LEVEL, SimulatedRig
from scitool.workflows.invocation import Invocation
from scitool.workflows.plan import table
from scitool.workflows.plan.footage import USUAL_FRAMES, Excerpt, busiest_part, frames_needed
from scitool.workflows.plan.table import Plan, Row

_GENERATED_SIZE, _GENERATED_WHITE = (256, 256), 255


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A sweep lists the values to try. Each combination of them is one rig."""

    frames: list[int]
    photons: list[float]
    densities: list[float]
    features: list[int]


@dataclass(frozen=True, kw_only=True)
class Planning:
    """A planning job tries rigs that share the profile's sensor and family of masks, and one method."""

    invocation: Invocation
    profile: Profile
    settings: Settings
    seed: int
    plot: Path | None

    def run(self, source: str | None, scene: str | None, sweep: Sweep) -> Plan:
        """Score each rig of the sweep on the footage in `source`, or on a generated scene, and write any plot."""
        if self.plot and self.plot.suffix.lower() not in PLOT_ENDINGS:
            raise ScitoolError(f"{self.plot} has no ending that a plot can have. Use {', '.join(PLOT_ENDINGS)}.")
        inputs = [formats.split_spec(source)[0]] if source else []
        check_outputs([self.plot] if self.plot else [], inputs, self.invocation.force)
        rigs, rows = self._rigs(sweep), []
        excerpt = self._excerpt(source, scene, sweep.frames)
        ordinary = {each: self._ordinary(excerpt, *each) for each in itertools.product(sweep.frames, sweep.photons)}
        with redirect_stdout(sys.stderr):  # A method's own printing must not get into the table.
            for frames, photons, density, feature in tqdm(rigs, unit="rig", leave=False, disable=None):
                mask = seeded_mask(
                    self.profile.coding.mask_kind, (frames, *excerpt.frames.shape[1:3]), self.seed, density, feature
                )
                label = f"{frames} frames, {photons:g} photons, density {density:g}, feature {feature}"
                coded, method = self._coded(excerpt, mask, photons, label)
                plain = ordinary[frames, photons]
                row = Row(
                    frames=frames,
                    photons=int(photons) if photons == int(photons) else photons,
                    density=density,
                    feature=feature,
                    psnr=coded["psnr"],
                    ssim=coded["ssim"],
                    ordinary_psnr=plain["psnr"],
                    ordinary_ssim=plain["ssim"],
                    time_average_psnr=plain["time_average_psnr"],
                    gain_db=coded["psnr"] - plain["psnr"],
                    saturated=coded["saturated"],
                )
                rows.append(row)
        if idle := sum(each.psnr <= each.time_average_psnr for each in rows):
            self.invocation.say(
                f"{idle} of the {len(rows)} rigs score no higher than the noise-free time average. Whatever those gain "
                "over the ordinary camera may be denoising, which needs no mask."
            )
        plan = Plan(rows, excerpt, method)
        if self.plot:
            with staged(self.plot, force=self.invocation.force) as (file,):
                table.plot(plan, file)
        return plan

    def _rigs(self, sweep: Sweep) -> list[tuple[int, float, float, int]]:
        """Return each distinct rig's frames, photons, density and feature, with the density that its mask can have."""
        kind, actual = self.profile.coding.mask_kind, {}
        for frames, density in itertools.product(sweep.frames, sweep.densities):
            check_family(kind, frames, density)
            actual[frames, density] = actual_density(kind, frames, density)
            if actual[frames, density] != density:
                self.invocation.say(describe_rounding(frames, density, actual[frames, density]))
        rigs = itertools.product(sweep.frames, sweep.photons, sweep.densities, sweep.features)
        return list(dict.fromkeys((count, light, actual[count, share], side) for count, light, share, side in rigs))

    def _excerpt(self, source: str | None, scene: str | None, counts: list[int]) -> Excerpt:
        """Choose the frames to film, and say which they are."""
        sensor, say = self.profile.sensor, self.invocation.say
        if source and scene:
            raise ScitoolError(f"--scene picks a generated scene, and {source} is a source. Give one of them.")
        if source:
            footage, white = open_frames(source, sensor=sensor), Source.open(source, sensor).white
        else:
            count, white = frames_needed(max(USUAL_FRAMES, *counts), counts), _GENERATED_WHITE
            footage = named_scene(scene, count, _GENERATED_SIZE, bool(sensor.order), self.seed)
        excerpt = busiest_part(footage, counts, white, bool(sensor.order))
        (x, y, width, height), last = excerpt.box, excerpt.start + excerpt.scored - 1
        if (height, width) != footage.size or len(excerpt.frames) < len(footage):
            say(f"To save time, {footage.label} is cropped and subsampled to where it changes most.")
        say(
            f"Every row is scored on frames {excerpt.start} to {last} of {len(footage)}, and on {width}x{height} "
            f"pixels from x {x}, y {y}, with white at {excerpt.white:g}."
        )
        if self.profile.calibration_files():
            say("The profile's mask, dark frame and flat field are not used. Each row has a seeded mask.")
        return excerpt

    def _film(self, excerpt: Excerpt, mask: Floats, photons: float, label: str) -> tuple[Capture, float]:
        """Return the capture of the scored frames through a mask, and the factor from their units to the sensor's."""
        rig = SimulatedRig(Masks(mask, len(mask)), self.profile.sensor, self.seed)
        rig, factor = rig.exposed(excerpt.white, excerpt.white, USUAL_LEVEL, photons)
        truth = excerpt.frames[: frames_needed(excerpt.scored, [len(mask)])] * np.float32(factor)
        timing = Timing(self.profile.coding.exposure_ms, self.profile.coding.period_ms)
        return Capture(Stack.of(rig.capture(Stack.of(truth, label)).read(), label), rig.camera(), timing), factor

    def _coded(self, excerpt: Excerpt, mask: Floats, photons: float, label: str) -> tuple[Metrics, str]:
        """Return the scores of one rig, and the name of the method that solved it."""
        capture, factor = self._film(excerpt, mask, photons, label)
        # A simulated rig has not drifted, so there is nothing to correct.
        with Pipeline(capture, replace(self.settings, align=bool(self.settings.align))) as pipeline:
            solved = list(pipeline.solve(range(len(capture))))
            pipeline.diagnose(range(len(capture)), [each.statistics for each in solved]).warn(label)
        saturated = sum(each.statistics.saturated for each in solved) / math.prod(capture.raw.shape)
        scores = _scores(np.concatenate([each.frames for each in solved]) / factor, excerpt)
        return scores | {"saturated": saturated}, pipeline.method.name

    def _ordinary(self, excerpt: Excerpt, frames: int, photons: float) -> Metrics:
        """Return the scores of a camera with no mask, whose picture stands for each frame of its exposure."""
        sensor = self.profile.sensor
        if sensor.gain and (span := usable_range(sensor)):  # Its user would close the aperture rather than saturate.
            photons = min(photons, USUAL_LEVEL * span / sensor.gain / frames)
        capture, factor = self._film(excerpt, np.ones((frames, *excerpt.frames.shape[1:3]), np.float32), photons, "")
        pictures = (capture.raw.read() - np.float32(sensor.black_level)) / np.float32(frames * factor)
        scores = _scores((demosaic(pictures, sensor.order) if sensor.order else pictures).repeat(frames, 0), excerpt)
        averages = excerpt.frames[: len(pictures) * frames].reshape(-1, frames, *excerpt.frames.shape[1:]).mean(1)
        return scores | {"time_average_psnr": _scores(averages.repeat(frames, 0), excerpt)["psnr"]}


def _scores(frames: Floats, excerpt: Excerpt) -> Metrics:
    result, truth = (Stack.of(each[: excerpt.scored], "the footage") for each in (frames, excerpt.frames))
    return score_frames("the plan", result, truth, excerpt.white, None, check_scale=False).mean
