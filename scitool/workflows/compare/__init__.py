"""The workflow of `compare`: run several methods on several scenes, and collect their scores and times."""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scitool.analysis.video_metrics import score_frames, usual_peak
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.pipeline.left_out import left_out_error
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.pipeline.stretches import Stretch, find_stretches
from scitool.weights import download
from scitool.weights.checkpoint import WEIGHTS_ENDINGS
from scitool.workflows.compare.scenes import Scene, open_scene, scenes_named
from scitool.workflows.compare.table import Cell, Comparison, Failure
from scitool.workflows.invocation import Invocation


@dataclass(frozen=True, kw_only=True)
class ComparisonJob:
    """A comparison runs each of its `methods` with the same settings, whose `peak` also serves the scores.

    A method is given as it was typed: a name, a user's function, or a file of weights.
    """

    invocation: Invocation
    profile: Profile
    methods: list[str]
    settings: Settings
    _warm: set[tuple[str, tuple[int, ...]]] = field(default_factory=set, init=False)

    def run(self, specs: list[str]) -> Comparison:
        """Score every method on every scene. A scene or a method that fails is named, and costs only its own cells."""
        names = scenes_named(specs, self.profile)
        comparison = Comparison(methods=list(dict.fromkeys(self.methods)))
        bar = tqdm(total=len(names) * len(comparison.methods), unit="run", leave=False, disable=None)
        with redirect_stdout(sys.stderr), bar:  # A method's own printing must not get into the table.
            for spec, name in names.items():
                try:
                    scene = open_scene(spec, self.profile, self.invocation)
                    peak = (self.settings.peak or scene.white or usual_peak(scene.truth)) if scene.truth else None
                    stretches = find_stretches(scene.capture, self.settings)
                except ScitoolError as error:
                    self._note(comparison, Failure(name, None, str(error)), error)
                    continue
                comparison.scenes.append(name)
                for method in comparison.methods:
                    try:
                        comparison.cells.append(self._score(method, name, scene, stretches, peak))
                    except ScitoolError as error:
                        self._note(comparison, Failure(name, method, str(error)), error)
                    bar.update()
        return comparison

    def _note(self, comparison: Comparison, failure: Failure, error: ScitoolError) -> None:
        if failure.error not in (each.error for each in comparison.failures):
            self.invocation.complain(error)
        comparison.failures.append(failure)

    def _settings_for(self, typed: str) -> Settings:
        if Path(typed).suffix.lower() not in WEIGHTS_ENDINGS and not download.named_by(Path(typed)):
            return replace(self.settings, method=typed)
        return replace(self.settings, method_options=replace(self.settings.method_options, weights=Path(typed)))

    def _score(self, typed: str, name: str, scene: Scene, stretches: list[Stretch], peak: float | None) -> Cell:
        numbers = range(scene.snapshots)
        with Pipeline(scene.capture, self._settings_for(typed), stretches) as pipeline:
            shape = pipeline.stream.snapshot_shape
            if (typed, shape) not in self._warm:  # Kernels compile at first use, some for each shape.
                list(pipeline.solve(numbers[:1]))
                self._warm.add((typed, shape))
            started = time.perf_counter()
            solved = list(pipeline.solve(numbers))
            seconds = (time.perf_counter() - started) / len(numbers)
            pipeline.diagnose(numbers, [each.statistics for each in solved]).warn(name, typed)
            if not (scene.truth and peak):
                error, _ = left_out_error(pipeline)
                return Cell(scene=name, method=typed, peak=None, metrics={"left_out_error": error, "seconds": seconds})
        frames = Stack.of(np.concatenate([each.frames for each in solved]), f"the result of {typed}")
        order = scene.capture.camera.bayer
        scores = score_frames(f"{typed} on {name}", frames, scene.truth, peak, order, check_scale=False)
        return Cell(scene=name, method=typed, peak=peak, metrics=scores.mean | {"seconds": seconds})
