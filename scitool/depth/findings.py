"""What came of an input's frames, and the warnings that the command and the Python function both give."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scitool.core.errors import first_few, warn
from scitool.core.wording import for_caller, option
from scitool.depth.distances import Distance, Fit
from scitool.depth.network import Network
from scitool.depth.predictor import Estimate
from scitool.io.records import DepthFindings, DistanceFit

_MOST_NAMED = 10  # Inputs, in one warning.
_MOST_INDOORS = 30  # Metres.
_USUAL_DISAGREEMENT = 0.1  # A map of a room is about this far off at any pixel.


@dataclass
class Tally:
    """A tally gathers the findings of one input, frame by frame."""

    _sceneries: Counter[str] = field(default_factory=Counter)
    _relative: list[tuple[int, int]] = field(default_factory=list)
    _unfamiliar: int = 0
    _fitted: int = 0
    _fit: Fit | None = None

    def add(self, estimate: Estimate) -> None:
        """Count the next frame."""
        number = self._sceneries.total()
        if estimate.is_relative:
            follows = self._relative and self._relative[-1][1] == number
            self._relative.append((self._relative.pop()[0] if follows else number, number + 1))
        self._sceneries[estimate.scenery] += 1
        self._unfamiliar += estimate.is_unfamiliar
        self._fitted += bool(estimate.fit)
        self._fit = self._fit or estimate.fit

    def findings(self) -> DepthFindings:
        """Return the findings in the form that a record has."""
        fit = None
        if found := self._fit:
            fit = DistanceFit(
                scale=found.scale,
                offset=found.offset,
                disagreement=found.disagreement,
                miss=found.miss,
                frames=self._fitted,
            )
        return DepthFindings(
            unit="relative" if self._relative else "metres",
            relative_frames=self._relative,
            sceneries=[name for name, _ in self._sceneries.most_common() if name],
            unfamiliar_frames=self._unfamiliar,
            distance_fit=fit,
        )


def warn_of(inputs: Mapping[str, tuple[DepthFindings, int]], network: Network, distances: Sequence[Distance]) -> None:
    """Say what limits the maps. `inputs` has each input's findings and its number of frames, by its name."""
    relative: list[str] = []
    cut: list[str] = []
    disagreeing = []
    for name, (found, frames) in inputs.items():
        if count := sum(stop - start for start, stop in found.relative_frames):
            (cut if distances else relative).append(
                name if count == frames else f"{name} (in {count} of {frames} frames)"
            )
        if (fit := found.distance_fit) and fit.disagreement > _USUAL_DISAGREEMENT:
            disagreeing.append(f"{name} (by {fit.disagreement:.0%})")
    remedy = f"Give {for_caller(command='--distance X,Y=METRES', python='distance={(x, y): metres}')}"
    if relative and network.output == "metres":
        warn(
            f"{first_few(relative, _MOST_NAMED)} {'are' if len(relative) > 1 else 'is'} unlike the pictures that these "
            f"weights were trained on, so the depth is relative: as metres it may be wrong by any factor. {remedy}."
        )
    elif relative:
        warn(f"{network.published_name} gives {network.output}, so the depth is relative, not metres. {remedy}.")
    elif network.published_name and not distances:
        warn(f"The metres are {network.published_name}'s own guess, whatever the scene or the focal length. {remedy}.")
    if network.output == "disparity" and any(
        found.distance_fit and found.distance_fit.offset is None for found, _ in inputs.values()
    ):
        warn(
            f"The disparity of {network.published_name} has an unknown offset, so the metres hold only near the known "
            "distance. Give two distances, one near and one far."
        )
    if cut:
        warn(
            f"The depth is relative in {first_few(cut, _MOST_NAMED)}, after a cut or while the view is blocked, since "
            f"{option('distance')} holds only for the first frame's view. Give each other shot its own run."
        )
    far = [each for each in distances if each.metres >= _MOST_INDOORS]
    if far and any(found.sceneries[:1] != ["outdoor"] for found, _ in inputs.values()):
        warn(f"{option('distance')} {far[0]} is taken as {far[0].metres:g} metres. Convert it if it is in mm or cm.")
    if disagreeing:
        warn(
            f"The known distances disagree about the scale of {first_few(disagreeing, _MOST_NAMED)}. Check that all "
            "are in metres, and that each is of its own pixel, well inside a matt surface. If so, the map's "
            "shape is wrong by about as much."
        )
