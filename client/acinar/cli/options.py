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

# Where the model runs. Each goes to the field of `Settings` with its name in snake case; `TritonServers` to `triton`.
DeviceName = Annotated[
    Literal["auto", "cpu", "gpu", "cuda", "tensorrt"],
    typer.Option(envvar="ACINAR_DEVICE", help="Without --triton. auto takes a GPU if one works; gpu insists on one."),
]
TritonServers = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", envvar="ACINAR_TRITON", help="Run the model on Triton. Repeat for more servers."),
]
TritonCa = Annotated[
    Path | None, typer.Option(envvar="ACINAR_TRITON_CA", help="Use TLS to Triton, trusting these PEM certificates.")
]
TritonCert = Annotated[
    Path | None, typer.Option(envvar="ACINAR_TRITON_CERT", help="This client's PEM certificate, for mutual TLS.")
]
TritonKey = Annotated[Path | None, typer.Option(envvar="ACINAR_TRITON_KEY", help="The PEM key of --triton-cert.")]
TritonDeadlineS = Annotated[
    float | None,
    typer.Option(envvar="ACINAR_TRITON_DEADLINE_S", help="Seconds for one block, retries included. Default: 60."),
]
