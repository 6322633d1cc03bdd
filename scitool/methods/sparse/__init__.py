"""Point-like objects: sources that are nowhere negative, seen through a spot, over a smooth, still background."""

from scitool.camera.capture import Camera
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods.method import MethodOptions
from scitool.methods.sparse.method import Sparse


def choose(options: MethodOptions, camera: Camera) -> Sparse:
    """Return the sparse method, which has no settings."""
    if options.weights:
        raise ScitoolError(
            f"The sparse method has no weights. Leave out {option('weights')}, or leave out {option('method')} to use "
            "them."
        )
    return Sparse()
