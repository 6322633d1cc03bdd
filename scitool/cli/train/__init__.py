"""`scitool train`."""

import typer

from scitool.cli.help import Command, Group
from scitool.cli.train import depth, video

app = typer.Typer(
    cls=Group, no_args_is_help=True, help="Train a network on your own data, or fine-tune it to your rig."
)
app.command(cls=Command)(video.unrolled)
app.command(cls=Command)(video.stformer)
app.command(cls=Command)(depth.sidert)
