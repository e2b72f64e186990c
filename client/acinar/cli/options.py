"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Slides, or folders to search to any depth.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="Folder that gets one folder for each slide.")]
Mpp = Annotated[float | None, typer.Option(help="µm per pixel of the largest level. Overrides the files' own scale.")]
ModelFolder = Annotated[Path | None, typer.Option(help="A model folder, in place of the shipped model.")]
Threads = Annotated[int | None, typer.Option(min=1, max=1024, help="Default: one for each core.")]
# Spelt out, not taken from the core's enums, which would import pydantic before every --help.
SpecimenName = Annotated[Literal["biopsy", "prostatectomy"], typer.Option(case_sensitive=False, help="Specimen type.")]
GuidelineName = Annotated[Literal["isup2019", "gups2019"], typer.Option(case_sensitive=False, help="Grading rules.")]
