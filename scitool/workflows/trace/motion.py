"""The motion of a capture's regions, with what a user must know about it."""

import numpy as np

from scitool.analysis.motion import Motion, trace_motion
from scitool.analysis.motion.fit import least_pixels
from scitool.camera.regions import Region
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, warn
from scitool.workflows.trace.corrected import CorrectedCapture
from scitool.workflows.trace.measuring import check_patterns, listed, saturated


def measure_motion(corrected: CorrectedCapture, regions: list[Region], numbers: range) -> Motion:
    """Return the regions' shifts over these snapshots, and warn of each kind of region that cannot be trusted."""
    camera, masks = corrected.capture.camera, corrected.capture.camera.masks
    check_patterns(masks.of(0))
    has_one_mask = masks.is_fixed and len(corrected.stretches) == 1
    motion = trace_motion(camera, regions, corrected.sample(), corrected.exposures(numbers), has_one_mask)
    too_small = (
        f"too small for the motion of {masks.frames} frames: that takes {least_pixels(masks.frames)} usable pixels "
        "with unlike patterns, away from the picture's rim."
    )
    if not motion.is_solvable.any():
        raise ScitoolError(f"{listed(regions, ~motion.is_solvable)} {too_small} Draw larger regions.")
    if not motion.is_solvable.all():
        warn(f"{listed(regions, ~motion.is_solvable)} {too_small} Those values are left empty.")
    is_blank = motion.is_solvable & [not len(each) for each in motion.directions]
    if is_blank.any():
        warn(
            f"{listed(regions, is_blank)} blank: no texture or edge stands out from the noise, so no motion can be "
            "seen. Those values are left empty."
        )
    edges = [
        _edge(each) if is_solvable else ""
        for each, is_solvable in zip(motion.directions, motion.is_solvable, strict=True)
    ]
    for edge in filter(None, dict.fromkeys(edges)):
        warn(f"{listed(regions, [each == edge for each in edges])} {edge}")
    missing = np.isnan(motion.shifts).all(2) & motion.is_solvable & ~is_blank
    if missing.any():
        warn(
            f"{listed(regions, missing.any(0))} not followed in {missing.any(1).sum()} of {len(missing)} frames: the "
            "motion is too large, or the content is dark or changes there. Those values are left empty. Draw a larger "
            "region, trace fewer snapshots, or reconstruct the frames."
        )
    if (is_deforming := motion.is_deforming & ~missing.all(0)).any():
        warn(
            f"{listed(regions, is_deforming)} not moving as one rigid picture. The shifts are an average over the "
            "texture, in which any still part makes them smaller. Draw a region round each part."
        )
    if any(clipped := saturated(regions, corrected)):
        warn(f"{listed(regions, clipped)} saturated in places, so the shifts may be too small. Use less light.")
    return motion


def _edge(directions: Array) -> str:
    """Return what to say of a region that shows motion in one direction only."""
    if len(directions) != 1:
        return ""
    for (along, across), is_shown in zip((("x", "y"), ("y", "x")), Motion.axes_shown(directions), strict=True):
        if not is_shown:
            return f"an edge along {along}, so motion in {along} cannot be seen, and is left empty. {across} is given."
    degrees = np.degrees(np.arctan2(directions[0, 1], directions[0, 0])) % 180
    return (
        "a slanted edge, and motion along it cannot be seen. x and y are those of the motion across it, which is at "
        f"{degrees:.0f}° from x towards y."
    )
