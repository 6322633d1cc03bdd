"""The formats of cameras' makers, a module each. Their libraries are the extra `cameras`."""

import importlib
import warnings
from pathlib import Path

from scitool.core.errors import ScitoolError, ScitoolWarning
from scitool.io.formats.stored import Container

FITS_ENDINGS = (".fits", ".fit", ".fts")
PHOTRON_HEADER_ENDINGS = (".cihx", ".cih")
_MODULES = {
    ".cine": "cine",
    ".mraw": "photron",
    ".seq": "norpix",
    ".spe": "princeton",
    ".sif": "andor",
    ".nd2": "nikon",
    ".dng": "dng",
} | dict.fromkeys(FITS_ENDINGS, "fits")
ENDINGS = tuple(_MODULES)


def read(path: Path) -> Container:
    """Open a file in a camera's own format, with the reader that its ending names."""
    with warnings.catch_warnings(record=True) as caught:  # Libraries warn of what their readers here refuse.
        try:
            module = importlib.import_module(f"{__name__}.{_MODULES[path.suffix.lower()]}")
        except ModuleNotFoundError as error:
            raise ScitoolError(
                f"{path} needs the readers for cameras' own formats, and {error.name} is missing. "
                'Install them with: pip install "scitool[cameras]" (in a clone: pip install ".[cameras]")'
            ) from None
        container = module.read(path)
    for each in caught:
        if each.category is ScitoolWarning:
            warnings.warn(each.message, stacklevel=2)
    return container


def beside(path: Path, endings: tuple[str, ...]) -> Path:
    """Return the file of the same stem that has one of these endings, as Photron's header and pixels do."""
    names = {each.name.lower(): each for each in path.parent.iterdir()}
    for ending in endings:
        if found := names.get(path.stem.lower() + ending):
            return found
    raise ScitoolError(f"{path} has no {path.stem}{endings[0]} beside it. Photron's two files belong in one folder.")
