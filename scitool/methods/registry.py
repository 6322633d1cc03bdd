"""Choosing a method by name. Its folder is imported only then, so GAP-TV never waits for PyTorch."""

import importlib

from scitool.camera.capture import Camera, Capture
from scitool.core.allocator import use_huge_pages
from scitool.core.errors import ScitoolError, warn
from scitool.core.interpreter import importing
from scitool.core.wording import option
from scitool.methods import custom
from scitool.methods.method import MethodOptions, MethodSettings

# Each folder offers `choose(options, camera) -> MethodSettings`.
FOLDERS = {
    "gap-tv": "gap_tv",
    "unrolled": "unrolled",
    "stformer": "stformer",
    "sparse": "sparse",
}
DEFAULT = "unrolled"
_LEARNED = ("unrolled", "stformer")


def choose(method: str | custom.Solver, options: MethodOptions, camera: Camera) -> MethodSettings:
    """Return the settings of a method: auto, a name in FOLDERS, MODULE:FUNCTION, FILE.py:FUNCTION or a function."""
    name = check_name(method, options)
    if options.effort != "standard" and name not in _LEARNED:
        warn(
            f"{option('effort', options.effort)} changes only the learned methods, so {name or 'your own'} runs as "
            "usual."
        )
    if name is None:
        return custom.choose(method, options)
    if name in _LEARNED:
        use_huge_pages()
    with importing():
        folder = importlib.import_module(f"{__package__}.{FOLDERS[name]}")
    return folder.choose(options, camera)


def advice(method: str | custom.Solver, options: MethodOptions, capture: Capture) -> str | None:
    """Return a line that names a better method for this capture, if the user left the choice to scitool."""
    if method != "auto" or options.weights or options.tunes_gap_tv or options.uncertainty:
        return None
    return importlib.import_module(f"{__package__}.{FOLDERS['sparse']}").advice(capture)


def check_name(method: str | custom.Solver, options: MethodOptions) -> str | None:
    """Return the built-in method that is meant, or None for a user's own. Refuse options that it cannot take."""
    name = None if callable(method) or ":" in str(method) else _built_in(str(method), options)
    if options.tunes_gap_tv and name != "gap-tv":
        raise ScitoolError(
            f"{option('iterations')} and {option('tv_weight')} belong to GAP-TV. Leave them out, or use "
            f"{option('method', 'gap-tv')}."
        )
    if options.uncertainty and name not in _LEARNED:
        raise ScitoolError(
            f"Only {' and '.join(_LEARNED)} can tell their uncertainty. Leave out {option('uncertainty', True)}, or "
            f"change {option('method')}."
        )
    return name


def _built_in(method: str, options: MethodOptions) -> str:
    name = method.strip().lower().replace("_", "-").replace("gaptv", "gap-tv")
    if name in FOLDERS:
        return name
    if name != "auto":
        raise ScitoolError(
            f"{method!r} is not a method. Use one of auto, {', '.join(FOLDERS)}, or name your own as "
            "FILE.py:FUNCTION or MODULE:FUNCTION."
        )
    if not options.weights:
        return "gap-tv" if options.tunes_gap_tv else DEFAULT

    from scitool.weights import checkpoint, download

    if named := download.named_by(options.weights):
        return named.network

    weights = checkpoint.load(options.weights)
    weights.check_network(*_LEARNED)
    return weights.network
