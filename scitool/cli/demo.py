"""The `scitool demo` command."""

from pathlib import Path

from scitool.cli import options
from scitool.cli.console import as_typed, say


def demo(
    output: options.OutputFolder = Path("demo"),
    force: options.Force = False,
) -> None:
    """Try scitool on a generated scene.

    Simulates a capture, reconstructs it in two ways, prints the scores and writes a side-by-side movie. Works offline.
    """
    from scitool.cli import app
    from scitool.io.outputs import check_outputs

    raw, mask, truth, fast, learned, movie = (
        str(output / name)
        for name in ("raw.mat", "mask.mat", "truth.mat", "raw.gap-tv.tif", "raw.unrolled.tif", "demo.mp4")
    )
    check_outputs(map(Path, (raw, mask, truth, fast, learned, movie)), [], force)
    again = ["--force"] if force else []
    labels = [each for label in ("snapshot", "GAP-TV", "unrolled", "truth") for each in ("--label", label)]
    for step in (
        ["simulate", "-o", str(output), *again],
        ["reconstruct", raw, "--mask", mask, "--method", "gap-tv", "-o", fast, *again],
        ["reconstruct", raw, "--mask", mask, "--method", "unrolled", "-o", learned, *again],
        ["eval", fast, learned],
        ["export", raw, fast, learned, truth, *labels, "-o", movie, *again],
    ):
        say(f"$ {as_typed(step)}")
        app(step, prog_name="scitool", obj=step, standalone_mode=False)
