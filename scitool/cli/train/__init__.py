"""`scitool train`."""

import typer

from scitool.cli.train import depth, video

app = typer.Typer(no_args_is_help=True, help="Train a network on your own data, or fine-tune it to your rig.")
app.command()(video.unrolled)
app.command()(video.stformer)
app.command()(depth.sidert)
