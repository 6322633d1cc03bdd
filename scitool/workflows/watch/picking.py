"""Picking the files of one channel, position or slice, where a watched folder's names count those as well as time."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from scitool.core.arrays import AXIS_NAMES
from scitool.core.errors import ScitoolError
from scitool.io.discovery.selection import as_typed
from scitool.io.formats import numbering
from scitool.workflows.watch.shots import NAMES_COMPARED, arrangement_of

_TIME_POINTS_NEEDED = 2  # The first is whole once a second has begun.


class MixedNamesError(ScitoolError):
    """A folder's names count more than time, so a resume of the same command would fail too."""


def needs_selecting(folder: Path, axes: str) -> MixedNamesError:
    """Return the error for names that count along these axes."""
    counted = " and ".join(f"{AXIS_NAMES[axis]}s" for axis in axes)
    return MixedNamesError(
        f"The names in {folder} count {counted} as well as time. Start again with {as_typed(dict.fromkeys(axes, 0))}, "
        "and with --force if a result was begun. Or have the camera save each in a folder of its own."
    )


class Picker:
    """A picker passes on the names that `select` picks, counted as `reconstruct` counts them in a folder."""

    def __init__(self, folder: Path, select: Mapping[str, int]) -> None:
        self.axes = ""  # Those that are picked by name. The rest of `select` is for the axes inside each file.
        self._folder, self._select = folder, {axis: each for axis, each in select.items() if axis in "PZC"}
        self._held: set[str] = set()
        self._examples: list[str] = []  # Names that show all entries of each axis.
        self._shape: tuple[int, ...] = ()
        self._is_settled = not self._select

    def picked(self, new: Iterable[str], is_last: bool) -> list[str]:
        """Return the names that are now known to be wanted. The first ones are held until they show what they count."""
        self._held.update(new)
        if not self._held or not (self._is_settled or self._settles(is_last)):
            return []
        names, self._held = self._held, set()
        if not self.axes:
            return list(names)
        arrangement = arrangement_of([*self._examples, *names])
        if arrangement.files.shape[1:] != self._shape:
            raise MixedNamesError(
                f"The names in {self._folder} no longer count the same channels, positions or slices as at first. "
                "Keep one recording in the folder, and start again with --force."
            )
        wanted = arrangement.files
        for axis in self.axes:
            wanted = wanted[:, self._select[axis]]
        others = {path.name for path in arrangement.files.flat if path} - {path.name for path in wanted if path}
        return list(names - others)

    def _settles(self, is_last: bool) -> bool:
        arrangement = arrangement_of(self._held)
        axes, files = arrangement.axes[1:], arrangement.files
        is_labelled = any(numbering.labelled_axes(Path(name)) & set(self._select) for name in self._held)
        is_early = len(files) < (_TIME_POINTS_NEEDED if axes else NAMES_COMPARED * is_labelled)
        if is_early and not is_last:
            return False
        if set(axes) - set(self._select):
            raise needs_selecting(self._folder, axes)
        for axis, length in zip(axes, files.shape[1:], strict=True):
            if self._select[axis] >= length:
                raise MixedNamesError(
                    f"The names in {self._folder} have {length} entries along {axis}. In --select, give {axis} a "
                    f"number from 0 to {length - 1}."
                )
        if axes:
            series = files.reshape(len(files), -1).T
            self._examples = [path.name for each in series for path in list(filter(None, each))[:NAMES_COMPARED]]
        self.axes, self._shape, self._is_settled = axes, files.shape[1:], True
        return True
