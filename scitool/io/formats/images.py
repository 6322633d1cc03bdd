"""Single pictures, and folders of them in natural order. EXIF rotation is not applied: these are sensor data."""

from pathlib import Path

import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io.formats import cameras
from scitool.io.formats.numbering import sequence_among
from scitool.io.formats.stored import Container, Index, Stamp, Stated, Stored, reading, unchanged

PICTURE_ENDINGS = (".png", ".bmp", ".jpg", ".jpeg", ".pgm", ".ppm", ".webp")
NOTE_KEY = "scitool"
TIFF_ENDINGS = (".tif", ".tiff", ".btf")
SINGLE_OR_STACK_ENDINGS = (*TIFF_ENDINGS, *cameras.FITS_ENDINGS, ".dng")


def is_ome(path: Path) -> bool:
    return path.suffix.lower() in TIFF_ENDINGS and path.stem.lower().endswith(".ome")


def listing(folder: Path) -> list[Path]:
    """What a folder shows, in natural order: frame2 before frame10, and no hidden files."""
    from natsort import natsorted, ns

    with reading(folder):
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return natsorted(visible, key=lambda path: path.name, alg=ns.IGNORECASE)


def pictures_in(folder: Path) -> list[Path]:
    return [path for path in listing(folder) if path.suffix.lower() in PICTURE_ENDINGS + SINGLE_OR_STACK_ENDINGS]


def is_sequence(folder: Path) -> bool:
    """Whether a folder's images are the frames of one sequence, and not a stack each."""
    files = pictures_in(folder)
    if any(path.suffix.lower() in PICTURE_ENDINGS for path in files):
        return True
    try:
        return len(files) > 1 and _decode(files[0]).size > 0
    except ScitoolError:
        return False


def read_picture(path: Path) -> Container:
    return Container(path, path.suffix[1:].upper(), [_sequence(path, [path])])


def read_folder(path: Path) -> Container:
    files = pictures_in(path)
    if not files:
        raise ScitoolError(f"{path} holds no PNG or TIFF images. Name a file in it, or another folder.")
    files = sequence_among(files)
    stated = cameras.read(files[0]).stated if files[0].suffix.lower() in cameras.ENDINGS else Stated()
    return Container(path, f"folder of {len(files)} images", [_sequence(path, files)], stated=stated)


def _sequence(path: Path, files: list[Path]) -> Stored:
    stamps = {file: Stamp.of(file) for file in files}
    first = _decode(files[0])

    def decode_alike(file: Path) -> Array:
        with unchanged(file, stamps[file]):
            picture = first if file == files[0] else _decode(file)
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise ScitoolError(
                f"{file} is {describe_shape(picture.shape)} {picture.dtype}, but {files[0].name} is "
                f"{describe_shape(first.shape)} {first.dtype}. Keep only the images of one sequence in the folder."
            )
        return picture

    def fetch(index: Index) -> Array:
        return np.stack([decode_alike(file)[index[1:]] for file in files[index[0]]])

    return Stored(path, "", (len(files), *first.shape), first.dtype, "pictures", fetch)


def _decode(path: Path) -> Array:
    """(H, W), or (H, W, 3) in RGB."""
    with reading(path):
        picture = _decode_picture(path) if path.suffix.lower() in PICTURE_ENDINGS else _decode_single(path)
    if picture.ndim == 3:
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
    return picture


def _decode_single(path: Path) -> Array:
    from scitool.io.formats import tiff

    stored = (tiff.read if path.suffix.lower() in TIFF_ENDINGS else cameras.read)(path).arrays[0]
    shape = tuple(side for side in stored.shape if side > 1)
    if len(shape) != 2 and shape[2:] not in ((3,), (4,)):
        raise ScitoolError(
            f"{path} is a stack of {describe_shape(stored.shape)}, but a folder is read as one image a file. "
            "Name this file itself, or move it out of the folder."
        )
    limits.check_stack((1, *shape), str(path))
    return stored.read().reshape(shape)


def _decode_picture(path: Path) -> Array:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # scitool's own limit applies, below.
    with Image.open(path) as image:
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
    """A PNG keeps the note."""
    from PIL import Image, PngImagePlugin

    notes = PngImagePlugin.PngInfo()
    if note:
        notes.add_text(NOTE_KEY, note)
    Image.fromarray(picture).save(path, pnginfo=notes, compress_level=3, quality=92)
