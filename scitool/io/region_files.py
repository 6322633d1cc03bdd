"""Regions from a label image, or from the ROI files that Fiji saves."""

from pathlib import Path
from typing import Any

import numpy as np

from scitool.camera import regions
from scitool.camera.regions import Region
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery.source import Source
from scitool.io.formats.stored import reading


def read_regions(spec: str, size: tuple[int, int]) -> list[Region]:
    """Return the regions in a label image, a Fiji ROI file or a zip of them, for frames of this size."""
    path = formats.split_spec(spec)[0]
    if path.suffix.lower() in (".roi", ".zip"):
        return _from_fiji(path, size)
    if labels := _palette_indices(path):
        return regions.from_labels(labels[0], size, spec)
    stack = Source.open(spec).find_by_word("label").stack(size)
    if len(stack) > 1:
        raise ScitoolError(f"{stack.label} has {len(stack)} images. Give one, in which each region has a number.")
    return regions.from_labels(stack.fetch(0, 1)[0], size, stack.label)


def _palette_indices(path: Path) -> list[Array]:
    """Annotation tools save labels as a palette PNG, whose colours are only for show."""
    from PIL import Image

    if path.suffix.lower() != ".png":
        return []
    formats.check_file(path)
    with reading(path), Image.open(path) as image:
        return [np.asarray(image)] if image.mode == "P" else []


def _from_fiji(path: Path, size: tuple[int, int]) -> list[Region]:
    import roifile

    formats.check_file(path)
    with reading(path):
        found = roifile.roiread(path)
        shapes = found if isinstance(found, list) else [found]
        if not 0 < len(shapes) <= regions.MAX_REGIONS:
            raise ScitoolError(f"{path} has {len(shapes):,} regions. Give 1 to {regions.MAX_REGIONS:,}.")
        names = [each.name or (path.stem if len(shapes) == 1 else str(n)) for n, each in enumerate(shapes, 1)]
        return [
            Region(name, _pixels_in(each, size, f"{path}: {name}")) for name, each in zip(names, shapes, strict=True)
        ]


def _pixels_in(shape: Any, size: tuple[int, int], subject: str) -> Array:
    from scitool.io.fiji_shapes import area_of

    inside = area_of(shape, size)
    if inside is None:
        raise ScitoolError(f"{subject} is a line or a point, and has no area. Draw a rectangle, an oval or an outline.")
    if not len(inside):
        raise ScitoolError(f"{subject} lies outside the frames. Draw it on this capture's own frames.")
    return inside
