"""Pairing predicted depth maps with their truth, by name."""

import math
from pathlib import Path

import cv2
import numpy as np

from scitool.analysis.depth_metrics import PROTOCOLS, aligned, depth_metrics
from scitool.analysis.scores import Scores
from scitool.core.arrays import describe_shape
from scitool.core.errors import ScitoolError, warn
from scitool.io.depth_maps import depth_files, name_of, read_depth
from scitool.io.discovery.source import Source
from scitool.io.records import DepthRecord

_UNIT_MISMATCH = 50
_SUSPECT_FACTOR = 2.5  # The two protocols' units differ by 3.9.


class NothingToScoreError(ScitoolError):
    """This error reports a prediction and leaves it out of the means, without failing the run."""


class DepthScorer:
    """This scorer pairs each predicted depth map with the truth of the same name, and scores it by a protocol."""

    def __init__(self, results: list[str], truth: Path, protocol: str) -> None:
        self._protocol, self._truth, self._truths = PROTOCOLS[protocol], truth, depth_files(truth)
        self._warned_of: set[str] = set()
        self.predictions = [
            str(file) for each in results for files in depth_files(Path(each)).values() for file in files
        ]
        missing = len(set(self._truths) - {name_of(Path(each)) for each in self.predictions})
        if missing and truth.is_dir():
            warn(f"{missing} of the {len(self._truths)} maps in {truth} have no prediction.")

    def score(self, spec: str) -> Scores:
        """Return the protocol's metrics for one predicted depth map."""
        is_one_pair = len(self.predictions) == 1 and self._truth.is_file()
        matches = [self._truth] if is_one_pair else self._truths.get(name_of(Path(spec)), [])
        if not matches:
            raise NothingToScoreError(f"{spec} has no truth of the same name in {self._truth}, so it is not scored.")
        if len(matches) > 1:
            raise ScitoolError(f"{spec} matches both {matches[0]} and {matches[1]}. Keep one of them.")
        prediction, truth = (read_depth(path, self._protocol.png_units_per_metre) for path in (Path(spec), matches[0]))
        if not math.isclose(prediction.shape[0] / prediction.shape[1], truth.shape[0] / truth.shape[1], rel_tol=0.02):
            raise ScitoolError(
                f"{spec} is {describe_shape(prediction.shape)}, and {matches[0]} is {describe_shape(truth.shape)}. "
                "Predict from the picture that the truth belongs to."
            )
        if prediction.shape != truth.shape:
            prediction = cv2.resize(prediction, truth.shape[::-1])
        record = Source.open(spec).record
        record = record if isinstance(record, DepthRecord) else None
        valid, details = self._protocol.valid(truth), {"truth": str(matches[0])}
        if record and record.scene and (on_bars := valid & np.isnan(prediction)).any():
            self._warn_once("bars", f"{spec} has no depth on its bars, so the truth there is left out.")
            truth, valid = np.where(on_bars, 0, truth), valid & ~on_bars
        if not valid.any():
            raise NothingToScoreError(f"{matches[0]} has no valid pixel under this protocol, so {spec} is not scored.")
        if np.isnan(prediction[valid]).any():
            raise ScitoolError(f"{spec} holds NaN where the truth is known. Give a depth for every pixel.")
        if record and record.unit == "relative" and record.model_output != "metres":
            prediction = aligned(prediction, truth, self._protocol, record.model_output == "disparity")
            details["aligned"] = f"scale and offset of {record.model_output}"
            self._warn_once(
                "aligned",
                f"{spec} is from a model that gives no metres. Each such map is first fitted to its truth in scale and "
                "offset, so do not compare its scores with those of metres.",
            )
        elif record and record.unit == "relative":
            self._warn_once("relative", f"{spec} is marked as relative, and is scored as if its values were metres.")
        if np.median(prediction[valid]) > _UNIT_MISMATCH * self._protocol.max_depth:
            raise ScitoolError(
                f"{spec} is around {np.median(prediction[valid]):.0f}, so not in metres. Save it in metres."
            )
        self._doubt_scale(spec, float(np.median(prediction[valid] / truth[valid])))
        return Scores(spec, [depth_metrics(prediction, truth, self._protocol) or {}], details)

    def _doubt_scale(self, spec: str, factor: float) -> None:
        if not 1 / _SUSPECT_FACTOR < factor < _SUSPECT_FACTOR:
            self._warn_once(
                "scale",
                f"{spec} reads {factor:.2g} times its truth. Check the focal length that it was made with, and "
                f"--protocol, under which {self._protocol.png_units_per_metre:g} in a PNG is one metre.",
            )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            warn(message)
