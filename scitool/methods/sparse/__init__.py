"""Point-like objects: sources that are nowhere negative, seen through a spot, over a smooth, still background."""

from scitool.camera.capture import Camera, Capture
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods.method import MethodOptions
from scitool.methods.sparse.method import Sparse
from scitool.methods.sparse.suitability import has_fast_spots


def choose(options: MethodOptions, camera: Camera) -> Sparse:
    """Return the sparse method, which has no settings."""
    if options.weights:
        raise ScitoolError(
            f"The sparse method has no weights. Leave out {option('weights')}, or leave out {option('method')} to use "
            "them."
        )
    return Sparse()


def advice(capture: Capture) -> str | None:
    """Return one line that recommends this method, if the capture's middle snapshot clearly suits it."""
    if capture.camera.bayer or not has_fast_spots(*capture.exposure(len(capture) // 2)[:2]):
        return None
    return f"the scene looks like small, fast spots, on which {option('method', 'sparse')} usually does far better."
