"""`acinar export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from acinar.cli.options import ModelFolder, Mpp

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def export(
    out: Annotated[Path, typer.Option(file_okay=False, help="The model folder to write.")],
    model: ModelFolder = None,
    slides: Annotated[
        list[Path] | None, typer.Option(help="Slides, or a folder of them, on which to calibrate and check INT8.")
    ] = None,
    mpp: Mpp = None,
) -> None:
    """Write a model as float and INT8 ONNX."""
    from acinar.cli.batch import slides_in
    from acinar.core.files import whole_folder
    from acinar.core.result import Precision
    from acinar.inference.model import Model, find_model

    from acinar_models.export.folder import gated_int8, write_model

    source = Model.load(model) if model else find_model()
    graphs: dict[Precision, bytes] = {"fp32": source.graph("fp32"), "fp16": source.graph("fp16")}
    if slides:
        sources = [(slide, mpp) for slide in slides_in(slides, mpp)]
        graphs["int8"], agreement = gated_int8(graphs["fp32"], source.manifest, sources)
        print(f"INT8 gives the float model's class on {agreement:.1%} of held-out windows.", file=sys.stderr)
    elif "int8" in source.manifest.files:
        graphs["int8"] = source.graph("int8")
    else:
        print("No INT8 model was written: that needs --slides.", file=sys.stderr)
    with whole_folder(out) as draft:
        write_model(draft, source.manifest, graphs)
        for document in source.folder.glob("*.md"):  # the card and the licence travel with the weights
            (draft / document.name).write_bytes(document.read_bytes())
    print(out)
