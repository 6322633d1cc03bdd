"""`scitool depth`."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import command_line, report, say
from scitool.errors import ScitoolError


def depth(
    context: typer.Context,
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGES...", help="Pictures, folders of them, videos or reconstructions.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write in.")] = Path(
        "depth"
    ),
    weights: Annotated[
        str, typer.Option(metavar="W", help="sidert-dinov2, sidert-swin-t or a file.")
    ] = "sidert-dinov2",
    focal_length: Annotated[
        float | None,
        typer.Option(
            callback=options.positive, max=1e7, metavar="PX", help="In pixels. Default: from the profile, or from EXIF."
        ),
    ] = None,
    profile: options.ProfileName = None,
    png: Annotated[bool, typer.Option("--png", help="Also write 16-bit PNG, in millimetres.")] = False,
    ply: Annotated[bool, typer.Option("--ply", help="Also write a point cloud.")] = False,
    movie: Annotated[
        bool, typer.Option("--movie", help="Also write depth.mp4, with one colour range throughout.")
    ] = False,
    fps: Annotated[float, typer.Option(metavar="N", help="The movie's playback rate.")] = 10.0,
    encoder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A local copy of the encoder, for use offline.")
    ] = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Estimate metres for every pixel. Writes STEM.tif and STEM.preview.png for each input."""
    from scitool.depth.job import MOVIE_NAME, Job, Outputs
    from scitool.depth.predictor import Predictor
    from scitool.depth.sidert import SHIPPED
    from scitool.io import formats, profiles
    from scitool.io.batches import distinct_stems
    from scitool.io.outputs import check_outputs
    from scitool.io.photographs import photographs_named
    from scitool.rendering.export import Look

    focal_px, look = focal_length or profiles.load(profile).lens.focal_length_px, Look(fps)
    stems, outputs = distinct_stems(photographs_named(images)), Outputs(output, png, ply)
    planned = [path for stem in stems.values() for path in outputs.all_possible(stem)] + [output / MOVIE_NAME] * movie
    check_outputs(planned, [formats.split_spec(spec)[0] for spec in stems], force)
    job = Job(Predictor(weights, encoder, device), outputs, focal_px, command_line(context), say)
    known = " These weights know indoor scenes up to 10 m." if weights.lower() in SHIPPED else ""
    say(f"{weights} on {job.predictor.device}.{known}")
    job.run(stems)
    if job.guessed:
        say(
            f"warning: The metres are a guess for {job.guessed} of {len(job.done)} inputs, whose focal length "
            "is unknown. Give --focal-length in pixels, or a --profile with it."
        )
    if job.done:
        beside = "a preview" + ", PNG" * png + ", PLY" * ply
        others = f"; the same for {len(job.done) - 1} more of the inputs" * (len(job.done) > 1)
        report(f"wrote {job.done[0][0]}, in metres, with {beside}{others}")
    if job.done and movie:
        report(f"wrote {job.write_movie(look)}")
    if job.failed:
        raise ScitoolError(f"{len(job.failed)} of {len(stems)} inputs failed: {', '.join(job.failed)}")
