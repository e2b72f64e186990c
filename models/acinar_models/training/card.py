"""The model card that training writes."""

from collections.abc import Sequence

from acinar.core.result import NOTICE
from acinar.inference.manifest import Figure, Manifest

from acinar_models.datasets.item import Item
from acinar_models.recipe import Project


def model_card(manifest: Manifest, project: Project, items: Sequence[Item], int8_note: str) -> str:
    patches = sum(bool(item.label) for item in items)
    settings = ", ".join(f"`{name}={value}`" for name, value in project.recipe.model_dump(exclude={"classes"}).items())
    lines = [
        f"# Model card: {manifest.name} {manifest.version}",
        f"{NOTICE} Licence: {manifest.licence}.",
        f"{manifest.backbone}, cut at stride {project.recipe.cell_px}, classes {', '.join(manifest.classes)}. It reads "
        f"{manifest.window_px} px windows every {manifest.stride_px} px at {manifest.mpp} µm/px. {int8_note}",
        "## Training",
        f"{len(items) - patches} annotated images and {patches} labelled patches.",
        "\n".join(f"- {source.credit}" for source in project.data if source.credit),
        f"Recipe: {settings}.",
        "## Cross-validation",
    ]
    if performance := manifest.performance:
        table = ["| Figure | Value | 95% interval |", "|---|---|---|", *map(table_row, performance.figures)]
        lines += [performance.method, "\n".join(table), performance.caveat]
    else:
        lines.append("Not measured. That needs folds, and slides or patches whose patient or slide is known.")
    if not manifest.decision.calibrated:
        lines.append("The thresholds are uncalibrated defaults, and every result is flagged as such.")
    return "\n\n".join(filter(None, lines)) + "\n"


def table_row(figure: Figure) -> str:
    value = "undefined" if figure.value is None else f"{figure.value:.3f}"
    return f"| {figure.name} | {value} | {'{:.3f} to {:.3f}'.format(*figure.interval) if figure.interval else ''} |"
