"""A run is a few adjacent snapshots that a network solves together, as one longer video."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from scitool.core.arrays import Array, Floats
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import Scale

UNSCALED = Scale(0.0, 1.0)
_LEAST_SHARE = 1 / 16  # A snapshot's range counts as at least this share of its run's.


@dataclass(frozen=True)
class Run:
    """Adjacent snapshots in common units, each with the range of its own scene in those units."""

    snapshots: Sequence[Snapshot]
    ranges: Sequence[Scale]

    @classmethod
    def alone(cls, snapshot: Snapshot) -> "Run":
        """Return a run of one snapshot whose scene already spans 0 to 1."""
        return cls([snapshot], [UNSCALED])

    @classmethod
    def scaled(cls, snapshots: Sequence[Snapshot], ranges: Sequence[Scale]) -> tuple["Run", Scale]:
        """Return the run in units where all the ranges lie within 0 to 1, and the scale that leads back."""
        black = min(each.black for each in ranges)
        common = Scale(black, max(each.black - black + each.span for each in ranges))
        within = [
            Scale((each.black - black) / common.span, max(each.span / common.span, _LEAST_SHARE)) for each in ranges
        ]
        return cls([common.applied_to(each) for each in snapshots], within), common

    @property
    def voxels(self) -> int:
        """The number of pixels in all frames of the run."""
        return len(self.snapshots) * self.snapshots[0].mask.size

    def with_images(self, change: Callable[[Floats], Array]) -> "Run":
        """Cut or pad every snapshot alike."""
        return replace(self, snapshots=[each.with_images(change) for each in self.snapshots])


def adjacent_groups(snapshots: Iterable[Snapshot]) -> Iterator[list[Snapshot]]:
    """Split a stream of snapshots before each one that must not be joined to the one before it."""
    group: list[Snapshot] = []
    for snapshot in snapshots:
        if group and snapshot.gap is None:
            yield group
            group = []
        group.append(snapshot)
    if group:
        yield group
