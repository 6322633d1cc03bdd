"""`scitool train`."""

import typer

from scitool.cli.train import depth, video

app = typer.Typer(no_args_is_help=True, help="Train or fine-tune a network on your own data.")
app.command()(video.unrolled)
app.command()(video.stformer)
app.command()(depth.sidert)
