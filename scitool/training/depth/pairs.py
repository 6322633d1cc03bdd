"""Pairs of pictures and depth maps, and the paper's augmentation of them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from scitool.analysis.depth_metrics import MIN_DEPTH, Protocol
from scitool.camera.bayer import to_gray
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.depth.pictures import Picture, white_of
from scitool.io.depth_maps import depth_files, name_of, read_depth
from scitool.io.formats import images
from scitool.io.photographs import open_photographs

_NEAR_ZOOMS, _FAR_ZOOMS = (0.88, 1.12), (1.1, 1.75)  # The far ones teach that a crop is no farther away.
_MAX_DEGREES = 2.5
_LEAST_OUTDOOR_DEPTH = 50
_SKY_SHARE, _SKY_BRIGHTNESS, _SKY_ROUGHNESS = 0.45, 0.65, 0.03  # Of the picture's height; of white; of white.
_VALIDATION_BLOCKS = 4


@dataclass(frozen=True)
class Pair:
    """A pair is a training picture and its depth map, which are read when they are needed."""

    picture_path: Path
    depth_path: Path
    protocol: Protocol

    def picture(self) -> Picture:
        """Read the picture."""
        values = open_photographs(str(self.picture_path)).stack.read(0, 1)[0]
        return Picture(values, white_of([values]))

    def depth(self) -> Floats:
        """Read the depth in metres, with zero where it is unknown or out of range."""
        metres = read_depth(self.depth_path, self.protocol.png_units_per_metre)
        return as_floats(np.where((metres > MIN_DEPTH) & (metres < self.protocol.max_depth), metres, 0))


def _with_sky(depth: Floats, pair: Pair) -> Floats:
    """A laser gets no echo from the sky, which would leave the network free to put it anywhere.

    Sky is what is bright, smooth, no redder than blue, joined to the top edge, and nowhere measured.
    """
    rgb = pair.picture().rgb(depth.shape)
    red, blue = rgb[..., 0], np.ascontiguousarray(rgb[..., 2])
    roughness = cv2.blur(np.abs(blue - cv2.blur(blue, (5, 5))), (5, 5))
    may_be_sky = (blue > _SKY_BRIGHTNESS) & (blue >= red - 0.02) & (roughness < _SKY_ROUGHNESS)
    may_be_sky[int(_SKY_SHARE * len(depth)) :] = False
    _, parts = cv2.connectedComponents(may_be_sky.astype(np.uint8))
    skies = np.setdiff1d(parts[0], np.append(parts[depth > 0], 0))
    # Few of its pixels are marked, so that it weighs no more than sparse truth does.
    sparse = np.zeros(depth.shape, bool)
    sparse[::7, ::7] = True
    return as_floats(np.where(np.isin(parts, skies) & sparse, pair.protocol.max_depth, depth))


def find_pairs(folder: Path, protocol: Protocol) -> list[Pair]:
    """Return the pairs in a folder's `rgb` and `depth` subfolders. An unusable one is skipped with a warning."""
    inside = {path.name.lower(): path for path in images.listing(folder) if path.is_dir()} if folder.is_dir() else {}
    pictures = inside.get("rgb") or inside.get("images")
    if not pictures or "depth" not in inside:
        raise ScitoolError(f"{folder} has no rgb and depth folders. Put the pairs there, under matching names.")
    depths, pairs = depth_files(inside["depth"]), []
    for path in tqdm(images.pictures_in(pictures), f"reading {folder.name}", leave=False, disable=None):
        try:
            if name_of(path) not in depths:
                raise ScitoolError(f"{path} has no depth map of the same name.")
            pair = Pair(path, depths[name_of(path)][0], protocol)
            (height, width), depth = pair.picture().values.shape[:2], pair.depth()
            if not protocol.valid(depth).any() or abs(depth.shape[0] * width / (depth.shape[1] * height) - 1) > 0.02:
                raise ScitoolError(
                    f"{pair.depth_path} has no valid pixel under this protocol, or not its picture's shape."
                )
            pairs.append(pair)
        except ScitoolError as error:
            warn(f"Skipped a pair: {error}")
    if not pairs:
        raise ScitoolError(f"{folder} holds no usable pair. Check the names, and --protocol.")
    return pairs


def split_pairs(data: Path, validation: Path | None, protocol: Protocol) -> tuple[list[Pair], list[Pair]]:
    """Return the training pairs and the validation pairs.

    Without a `validation` folder, a tenth is held out in a few blocks, since neighbouring files often share a scene.
    """
    pairs = find_pairs(data, protocol)
    if validation:
        return pairs, find_pairs(validation, protocol)
    if len(pairs) < 2:
        raise ScitoolError(f"{data} has one pair, and validation needs another. Add more, or give --val.")
    period = max(len(pairs) / _VALIDATION_BLOCKS, min(len(pairs), 10))
    is_held = [(len(pairs) - 1 - index) % period < period / 10 for index in range(len(pairs))]
    return [each for each, held in zip(pairs, is_held, strict=True) if not held], [
        each for each, held in zip(pairs, is_held, strict=True) if held
    ]


def draw_view(
    pair: Pair, whole: tuple[int, int], crop: tuple[int, int], is_far: bool, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return a random crop of a pair, zoomed, turned, recoloured and perhaps mirrored.

    The picture is first scaled to `whole`. Zooming in is like coming closer, so it divides the depths.
    """
    least_zoom = max(crop[0] / whole[0], crop[1] / whole[1], 1)
    zoom, degrees = (
        max(least_zoom, rng.uniform(*(_FAR_ZOOMS if is_far else _NEAR_ZOOMS))),
        rng.uniform(-_MAX_DEGREES, _MAX_DEGREES),
    )
    size = round(whole[0] * zoom), round(whole[1] * zoom)
    warp = cv2.getRotationMatrix2D((size[1] / 2, size[0] / 2), degrees, 1)
    warp[:, 2] = warp[:, 2] - rng.uniform(0, 1, 2) * np.subtract(size, crop)[::-1]
    picture: Array = cv2.warpAffine(
        pair.picture().rgb(size), warp, crop[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    is_outdoors = pair.protocol.max_depth > _LEAST_OUTDOOR_DEPTH
    depth: Array = _with_sky(pair.depth(), pair) if is_outdoors else pair.depth()
    depth = cv2.resize(depth, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    depth = cv2.warpAffine(depth, warp, crop[::-1], flags=cv2.INTER_NEAREST) / zoom
    picture = picture.clip(0, 1) ** rng.uniform(0.85, 1.15) * rng.uniform(0.85, 1.1) * rng.uniform(0.93, 1.07, 3)
    if rng.random() < 0.15:  # Reconstructions are mostly gray.
        picture = np.dstack([to_gray(picture)] * 3)
    direction = rng.choice((1, -1))
    return as_floats(picture.clip(0, 1)[:, ::direction]), as_floats(depth[:, ::direction])
