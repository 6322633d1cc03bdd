"""What is shown, and how: a panel's frames, the part of them that is taken, and their shades."""

from dataclasses import dataclass, field, replace

import numpy as np

from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, Floats
from scitool.core.errors import ScitoolError, warn
from scitool.io.formats.stored import UNSPACED, Spacing

Range = tuple[float, float]


@dataclass(frozen=True)
class Panel:
    """A panel is one sequence of frames in a picture, with its label, times and pixel size."""

    stack: Stack
    label: str | None = None
    spacing: Spacing = UNSPACED
    is_measurement: bool = False
    numbers: range = range(0)  # Of its frames in their file, once `view` has taken them.


@dataclass(frozen=True)
class Look:
    """A look says how frames are shown. `display` holds the values of black and white."""

    fps: float = 10.0
    display: Range | None = None
    gamma: float = 1.0
    times: bool = True
    take: slice = field(default_factory=lambda: slice(None))
    roi: list[int] | None = None  # x, y, width, height
    zoom: int = 1
    colormap: str | None = None
    scale_bar: bool = False
    kymograph: list[int] | None = None  # x1, y1, x2, y2

    def __post_init__(self) -> None:
        if not 0.01 <= self.fps <= 1000:
            raise ScitoolError(f"The playback rate cannot be {self.fps:g}. Give 0.01 to 1000 frames a second.")
        if self.kymograph and (self.roi or self.zoom > 1):
            raise ScitoolError("A kymograph has its own line, in the whole frame. Leave out --roi and --zoom.")
        if self.colormap:
            from matplotlib import colormaps

            names = {name.lower(): name for name in colormaps}
            name = self.colormap if self.colormap in colormaps else names.get(self.colormap.strip().lower())
            if not name:
                raise ScitoolError(f"{self.colormap!r} is not one of Matplotlib's colour maps. Try viridis or inferno.")
            object.__setattr__(self, "colormap", name)


def view(panel: Panel, look: Look) -> Panel:
    """Return the panel with its frames selected, cropped, and enlarged with no smoothing."""
    stack, numbers = panel.stack, range(len(panel.stack))[look.take]
    if not numbers:
        raise ScitoolError(f"{stack.label} has {len(stack)} frames, and --take selects none. Count them from 0.")
    if any(end is not None and abs(end) > len(stack) for end in (look.take.start, look.take.stop)):
        warn(f"{stack.label} has only {len(stack)} frames, so --take selects {numbers.start}:{numbers.stop}.")
    x, y, width, height = look.roi or (0, 0, *stack.size[::-1])
    if min(width, height) < 1 or x + width > stack.size[1] or y + height > stack.size[0]:
        raise ScitoolError(
            f"The region {x},{y},{width},{height} is empty or outside {stack.label}, which is {stack.size[1]} wide "
            f"and {stack.size[0]} high. Give x, y, width and height inside it."
        )
    shape = (len(numbers), height * look.zoom, width * look.zoom, *stack.shape[3:])
    limits.check_stack(shape, "The enlarged picture")

    def fetch(start: int, stop: int) -> Array:
        wanted = numbers[start:stop]
        parts = [stack.read(wanted.start, wanted.stop)] if wanted.step == 1 else [stack.read(n, n + 1) for n in wanted]
        frames = np.concatenate([part[:, y : y + height, x : x + width] for part in parts])
        return frames.repeat(look.zoom, 1).repeat(look.zoom, 2) if look.zoom > 1 else frames

    times, size = panel.spacing.times_ms, panel.spacing.pixel_size_um
    spacing = Spacing(times and [times[n] for n in numbers], size and size / look.zoom)
    return replace(panel, stack=Stack(stack.label, shape, fetch), spacing=spacing, numbers=numbers)


def shaded(frame: Floats, ends: Range, look: Look) -> Array:
    """Return a frame as 8-bit gray or RGB, with `ends` as black and white."""
    shade = ((frame - np.float32(ends[0])) / np.float32(ends[1] - ends[0])).clip(0, 1)
    picture = ((shade if look.gamma == 1 else shade ** np.float32(1 / look.gamma)) * 255 + 0.5).astype(np.uint8)
    if not look.colormap:
        return picture
    from matplotlib import colormaps

    return colormaps[look.colormap](np.linspace(0, 1, 256), bytes=True)[:, :3][picture]
