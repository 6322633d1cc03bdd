"""Refining a rig's mask, dark frame and flat field from one capture, for use with later captures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scitool.calibration.gains import removable
from scitool.camera.coding import MAX_TRANSMISSION
from scitool.camera.profile import Profile
from scitool.core.arrays import as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats, profiles
from scitool.io.captures import open_capture
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import CalibrationRecord, Fingerprint
from scitool.pipeline.preparation import prepare
from scitool.pipeline.settings import Settings
from scitool.workflows.invocation import Invocation

_ROLES = ("mask", "dark", "flat")


@dataclass(frozen=True)
class Outcome:
    """A refinement ends with its corrections, in words, and the files that hold them."""

    corrections: list[str]
    written: list[Path]


def refine(
    spec: str, rig: Profile, rig_name: str | None, folder: Path, invocation: Invocation, deflicker: bool
) -> Outcome:
    """Self-calibrate on the capture `spec`, and write the corrected calibration files and a profile in `folder`.

    With `deflicker`, the gains that every snapshot's frames have go into the mask, and so out of later results.
    """
    opened = open_capture(spec, rig)
    outputs = [*(folder / f"{role}.tif" for role in _ROLES), folder / "profile.toml"]
    check_outputs(outputs, opened.paths + ([profiles.locate(rig_name)] if rig_name else []), invocation.force)
    prepared = prepare(opened.capture, Settings(align=True))
    if not prepared.rig:
        raise ScitoolError(f"The mask does not fit {spec}, so it cannot be refined. Calibrate from pattern captures.")
    camera = prepared.capture.camera
    masks, ones = camera.masks, np.ones((1, *camera.masks.size), np.float32)
    corrections, gains = prepared.corrections, prepared.rig.gains
    listed = ", ".join(f"{each:.2f}" for each in gains or ())
    if gains and deflicker:
        factors = np.roll(np.resize(removable(as_floats(gains)), len(masks.patterns)), masks.first)
        masks = masks.with_patterns(masks.patterns * factors[:, None, None])
        corrections.append(f"the frames' gains ({listed}) put in the mask")
    elif gains:
        warn(
            f"{spec}: every snapshot's frames have the gains {listed}, which are left out of the mask. "
            "If the rig causes them, and not a light that pulses in step with the camera, add --deflicker."
        )
    elif deflicker:
        warn(f"{spec}: the frames have no gains that repeat in every snapshot, so --deflicker changes nothing.")
    # A mask past the greatest transmission would be rescaled when it is read. The flat field makes up for that.
    excess = float(masks.patterns.max()) if masks.patterns.max() > MAX_TRANSMISSION else 1.0
    flat = excess * ones * (1 if camera.flat is None else camera.flat) * (1 if camera.dead is None else ~camera.dead)
    arrays = dict(zip(_ROLES, (masks.patterns / excess, ones * camera.dark, flat), strict=True))
    ready = rig.overridden(
        sensor=opened.profile.sensor.model_dump(exclude_defaults=True),
        coding={"frames": masks.frames, "first_pattern": masks.first},
        calibration={role: f"{role}.tif" for role in _ROLES},
    )
    inputs = [Fingerprint.of(path) for path in dict.fromkeys(opened.paths)]
    closed, open_ = np.percentile(masks.patterns[:16], (5, 95)).clip(0)
    contrast = float((open_ - closed) / (open_ + closed or 1))
    with staged(*outputs, force=invocation.force) as (*array_files, profile_file):
        for path, (role, array) in zip(array_files, arrays.items(), strict=True):
            record = CalibrationRecord(
                command=invocation.command, shape=array.shape, role=role, inputs=inputs, contrast=contrast
            )
            formats.write_frames(path, role, array.shape, [array], record.text())
        profile_file.write_text(profiles.to_toml(ready), "utf-8")
    return Outcome(corrections, outputs)
