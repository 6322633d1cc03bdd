"""Estimating depth for pictures and videos, with any network."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool.core.arrays import Floats
from scitool.core.devices import choose_device, parse_precision
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth.distances import Distance, Fit, fit_distances
from scitool.depth.network import Network, View
from scitool.depth.pictures import Picture, resized
from scitool.depth.published import PublishedNetwork, is_published
from scitool.depth.sidert_network import SideRTNetwork
from scitool.depth.steady import Change, Steadier, is_same_view


@dataclass(frozen=True)
class Estimate:
    """An estimate is one picture's depth, and what is known about its reliability."""

    depth: Floats  # In metres unless it `is_relative`, and NaN on bars.
    is_relative: bool
    scenery: str  # Of the head that gave it, or empty.
    is_unfamiliar: bool
    focal_px: float  # As given, or else the network's guess.
    fit: Fit | None  # To the known distances, if they hold for this frame.


class Predictor:
    """A predictor holds a network on a device, ready to estimate depth."""

    def __init__(self, weights: str, encoder_folder: Path | None, device: str, precision: str = "auto") -> None:
        self.device, precision = choose_device(device), parse_precision(precision)
        self.network: Network
        if not is_published(weights):
            self.network = SideRTNetwork(weights, encoder_folder, self.device, precision)
        elif encoder_folder:
            raise ScitoolError(f"{weights} has its own encoder. Leave out {option('encoder')}.")
        else:
            self.network = PublishedNetwork(weights, self.device)

    def predict(
        self,
        pictures: Iterable[Picture],
        scenery: str | None = None,
        steady: bool = True,
        distances: Sequence[Distance] = (),
    ) -> Iterator[Estimate]:
        """Yield the depth of each picture, in order.

        `distances` are fitted on each picture and on a video's first frame. That fit holds for the first shot, and
        again whenever the first frame's view comes back, as after a hand has passed.
        """
        steadier, waiting, fit = Steadier(), deque[tuple[Picture, Change | None, bool]](), None

        def views() -> Iterator[View]:
            first, is_fitted = None, False
            for picture in pictures:
                scene = replace(picture, values=picture.values[picture.scene.slices]) if picture.scene else picture
                size = scene.values.shape[:2]
                rgb = scene.rgb(self.network.input_size(size))
                change = steadier.compare(rgb, is_first=not picture.frame_number) if steady or distances else None
                if not picture.frame_number:
                    first, is_fitted = rgb, bool(distances)
                elif distances and first is not None:
                    is_fitted = bool(is_fitted and change) or is_same_view(first, rgb)
                waiting.append((picture, change, is_fitted))
                yield View(rgb, size, picture.focal_px, is_same_shot=steady and bool(change))

        for prediction in self.network.predict(views(), scenery):
            picture, change, is_fitted = waiting.popleft()
            depth = np.full(picture.values.shape[:2], np.nan, np.float32)
            scene = depth[picture.scene.slices] if picture.scene else depth
            scene[:] = resized(np.exp(steadier.steady(prediction.log_depth, change if steady else None)), scene.shape)
            if distances and not picture.frame_number:
                fit = fit_distances(depth, distances, self.network.output == "disparity")
            own_fit = fit if is_fitted else None
            lacks_scale = bool(distances) or prediction.is_unfamiliar or self.network.output != "metres"
            yield Estimate(
                depth=own_fit.applied(depth) if own_fit else depth,
                is_relative=lacks_scale and not own_fit,
                scenery=prediction.scenery,
                is_unfamiliar=prediction.is_unfamiliar,
                focal_px=prediction.focal_px,
                fit=own_fit,
            )
