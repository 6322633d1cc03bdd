"""Several methods on several scenes: their scores, and their warm times."""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scitool.analysis.video_metrics import score_frames, usual_peak
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.methods import registry
from scitool.methods.method import MethodOptions
from scitool.pipeline.diagnostics import Troubles
from scitool.pipeline.left_out import left_out_error
from scitool.pipeline.preparation import CaptureOptions, Examined, examine, scrutiny_for, with_pipeline
from scitool.weights.checkpoint import WEIGHTS_ENDINGS
from scitool.workflows.compare.scenes import Scene, open_scene, scenes_named
from scitool.workflows.compare.table import Cell, Comparison, Failure
from scitool.workflows.invocation import Invocation


@dataclass(frozen=True, kw_only=True)
class Contest:
    """`methods` are as typed: a name, a user's function, or a file of weights. `peak` serves solving and scoring."""

    invocation: Invocation
    profile: Profile
    methods: list[str]
    peak: float | None = None
    device: str = "auto"
    effort: str = "standard"
    align: bool | None = None
    deflicker: bool = False
    _warm: set[tuple[str, tuple[int, ...]]] = field(default_factory=set, init=False)

    def run(self, specs: list[str]) -> Comparison:
        """A scene or a method that fails is named, and costs only its own cells."""
        names = scenes_named(specs, self.profile)
        comparison = Comparison(methods=list(dict.fromkeys(self.methods)))
        bar = tqdm(total=len(names) * len(comparison.methods), unit="run", leave=False, disable=None)
        with redirect_stdout(sys.stderr), bar:  # A method's own printing must not get into the table.
            for spec, name in names.items():
                try:
                    scene = open_scene(spec, self.profile, self.invocation)
                    peak = self.peak or (usual_peak(scene.truth) if scene.truth else None)
                    examined = examine(scene.capture, self._capture_options)
                except ScitoolError as error:
                    self._note(comparison, Failure(name, None, str(error)), error)
                    continue
                comparison.scenes.append(name)
                for method in comparison.methods:
                    try:
                        comparison.cells.append(self._try(method, name, scene, examined, peak))
                    except ScitoolError as error:
                        self._note(comparison, Failure(name, method, str(error)), error)
                    bar.update()
        return comparison

    @property
    def _capture_options(self) -> CaptureOptions:
        return CaptureOptions(peak=self.peak, scrutiny=scrutiny_for(self.align), deflicker=self.deflicker)

    def _note(self, comparison: Comparison, failure: Failure, error: ScitoolError) -> None:
        if failure.error not in (each.error for each in comparison.failures):
            self.invocation.complain(error)
        comparison.failures.append(failure)

    def _try(self, typed: str, name: str, scene: Scene, examined: Examined, peak: float | None) -> Cell:
        is_weights = Path(typed).suffix.lower() in WEIGHTS_ENDINGS
        options = MethodOptions(weights=Path(typed) if is_weights else None, device=self.device, effort=self.effort)
        settings = registry.choose("auto" if is_weights else typed, options, scene.capture.camera)
        method = settings.build()
        preparation = with_pipeline(examined, self._capture_options, settings.models_noise)
        pipeline = preparation.pipeline
        images = list(enumerate(scene.capture.raw.read(0, scene.snapshots)))
        if (typed, pipeline.snapshot_shape) not in self._warm:  # Kernels compile at first use, some for each shape.
            list(pipeline.run(method, images[:1]))
            self._warm.add((typed, pipeline.snapshot_shape))
        started = time.perf_counter()
        solved = list(pipeline.run(method, images))
        seconds = (time.perf_counter() - started) / len(images)
        Troubles.among(range(len(solved)), [each.statistics for each in solved]).warn(
            name, typed, preparation.exposure.is_clipped
        )
        if not (scene.truth and peak):
            metrics = {"left_out_error": left_out_error(preparation, method), "seconds": seconds}
            return Cell(scene=name, method=typed, peak=None, metrics=metrics)
        frames = Stack.of(np.concatenate([each.frames for each in solved]), f"the result of {typed}")
        scores = score_frames(f"{typed} on {name}", frames, scene.truth, peak, pipeline.camera.bayer, check_scale=False)
        return Cell(scene=name, method=typed, peak=peak, metrics=scores.mean | {"seconds": seconds})
