"""`acinar triton`."""

import typer

app = typer.Typer(
    help="Run Triton Inference Server.", no_args_is_help=True, add_completion=False, rich_markup_mode=None
)


@app.callback()
def triton() -> None:
    """Run Triton Inference Server."""
