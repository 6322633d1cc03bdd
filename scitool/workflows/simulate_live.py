"""A simulated rig that saves a file for each snapshot, at a set rate, as a camera's software does."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.workflows.simulate import Simulation

_USUAL_SNAPSHOTS = 1000


def play(simulation: Simulation, folder: Path, ending: str, rate: float) -> int:
    """Save `rate` snapshots a second until the scene ends or Ctrl-C is pressed, and return how many were saved."""
    if simulation.calibration_repeats:
        raise ScitoolError("--live plays a scene, and --calibration writes other captures. Give one of them.")
    if not simulation.source:
        simulation = replace(simulation, snapshots=simulation.snapshots or _USUAL_SNAPSHOTS)
    rig, truth = simulation.set_up()
    capture, saved = rig.capture(truth), 0
    paths = [folder / f"snapshot-{number:06}.{ending}" for number in range(len(capture))]
    write = simulation.writer(rig, [folder / "mask.mat", *paths], ending)
    write({folder / "mask.mat": ("mask", Stack.of(rig.masks.patterns, "the mask"))})
    simulation.invocation.say(
        f"Playing {len(paths)} snapshots into {folder}. See them with: scitool watch {folder} --method gap-tv"
    )
    started = time.monotonic()
    with suppress(KeyboardInterrupt):
        for path in paths:
            snapshot = Stack.of(capture.read(saved, saved + 1), path.name)
            time.sleep(max(started + saved / rate - time.monotonic(), 0))
            write({path: ("raw", snapshot)})
            saved += 1
    return saved
