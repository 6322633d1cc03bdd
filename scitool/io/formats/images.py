"""Single pictures, and listing a folder of them. EXIF rotation is not applied: these are sensor data."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io.formats import cameras
from scitool.io.formats.stored import Container, pictures, reading

if TYPE_CHECKING:
    from PIL import Image

PICTURE_ENDINGS = (".png", ".bmp", ".jpg", ".jpeg", ".pgm", ".ppm", ".webp", ".avif", ".heic", ".heif", ".hif")
NOTE_KEY = "scitool"
TIFF_ENDINGS = (".tif", ".tiff", ".btf")
SINGLE_OR_STACK_ENDINGS = (*TIFF_ENDINGS, *cameras.FITS_ENDINGS, ".dng")


def is_ome(path: Path) -> bool:
    """Return whether a file is named as OME-TIFF."""
    return path.suffix.lower() in TIFF_ENDINGS and path.stem.lower().endswith(".ome")


def listing(folder: Path) -> list[Path]:
    """Return a folder's entries in natural order, with frame2 before frame10, and without hidden files."""
    from natsort import natsorted, ns

    with reading(folder):
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return natsorted(visible, key=lambda path: path.name, alg=ns.IGNORECASE)


def pictures_in(folder: Path) -> list[Path]:
    """Return the files of a folder that may each be one picture, in natural order."""
    return [path for path in listing(folder) if path.suffix.lower() in PICTURE_ENDINGS + SINGLE_OR_STACK_ENDINGS]


def read_picture(path: Path) -> Container:
    """Open a PNG, JPEG or similar picture as a stack of one."""
    picture = decode(path)
    return Container(path, path.suffix[1:].upper(), [pictures(path, 1, lambda _: picture)])


def decode(path: Path) -> Array:
    """Return a file's one picture, as (H, W) or as (H, W, 3) in RGB."""
    with reading(path):
        picture = _decode_picture(path) if path.suffix.lower() in PICTURE_ENDINGS else _decode_single(path)
    if picture.ndim == 3:
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
    return picture


def _decode_single(path: Path) -> Array:
    from scitool.io.formats import tiff

    container = (tiff.read if path.suffix.lower() in TIFF_ENDINGS else cameras.read)(path)
    if container.missing:
        raise ScitoolError(next(iter(container.missing.values())))
    stored = container.arrays[0]
    shape = tuple(side for side in stored.shape if side > 1)
    if len(shape) != 2 and shape[2:] not in ((3,), (4,)):
        raise ScitoolError(
            f"{path} is a stack of {describe_shape(stored.shape)}, but a folder is read as one image a file. "
            "Name this file itself, or move it out of the folder."
        )
    limits.check_stack((1, *shape), str(path))
    return stored.read().reshape(shape)


def open_with_pillow(path: Path) -> "Image.Image":
    """Open a picture without decoding it yet. Phones save HEIC under any ending, so its reader is always offered."""
    from pi_heif import register_heif_opener
    from PIL import Image

    register_heif_opener()
    Image.MAX_IMAGE_PIXELS = None  # scitool's own limit applies.
    return Image.open(path)


def _decode_picture(path: Path) -> Array:
    with open_with_pillow(path) as image:
        limits.check_stack((1, image.height, image.width), str(path))
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            import imagecodecs

            return imagecodecs.png_decode(path.read_bytes())  # Pillow would cut 16-bit colour to 8.
        if image.format == "PPM":
            import cv2

            # Pillow would stretch 12 bits to 16.
            values = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))
            return values[..., ::-1] if values.ndim == 3 else values.reshape(image.height, image.width)
        return np.asarray(image.convert("RGB") if image.mode in ("P", "PA", "CMYK") else image)


def write_picture(path: Path, picture: Array, note: str | None = None) -> None:
    """Write a picture in the format that its ending names. Only a PNG keeps the note."""
    from PIL import Image, PngImagePlugin

    notes = PngImagePlugin.PngInfo()
    if note:
        notes.add_text(NOTE_KEY, note)
    Image.fromarray(picture).save(path, pnginfo=notes, compress_level=3, quality=92)
