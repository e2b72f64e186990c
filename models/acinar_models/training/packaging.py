"""From a trained network to a model folder that engines can serve."""

import copy
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from acinar.core.arrays import Floats
from acinar.core.files import sha256_of
from acinar.core.result import Precision
from acinar.inference.graphs import set_float_type
from acinar.inference.manifest import Dense, Manifest, TrainingData, WeightsFile
from acinar.inference.model import Model
from acinar.quality_control import fit_colour_profile
from acinar.slides.discovery import find_slide
from torch import nn

from acinar_models.datasets.batches import Batches
from acinar_models.datasets.item import Item
from acinar_models.datasets.region import Region
from acinar_models.export.folder import gated_int8, write_model
from acinar_models.export.from_torch import network_graph
from acinar_models.export.quantise import AgreementError
from acinar_models.recipe import Project, Recipe
from acinar_models.training.network import CellClassifier

NOVELTY_CHANNELS = 64
MAX_SEAM = 0.01  # in the scores of a window that lies against a cut
REFERENCE_SLIDES = 30  # as in Huo et al.
_NOVELTY_SHRINKAGE = 0.03


def package(
    network: CellClassifier, project: Project, items: Sequence[Item], regions: Sequence[Region], folder: Path
) -> tuple[Model, str]:
    """Writes half-precision weights, and INT8 ones if they pass the gate. Also returns a sentence on that gate."""
    recipe, dense = project.recipe, None
    if recipe.dense:
        plain = recipe.model_copy(
            update={"dense": False, "outline_chance": 0, "colour_strength": 0.6 * (recipe.colour_strength > 0)}
        )
        batches = Batches(regions, plain)
        steps = range(min(40, recipe.steps))
        context_px = needed_context_px(network, torch.from_numpy(batches[0][0]), recipe)
        with torch.no_grad():
            features = torch.cat(
                [network.features(torch.from_numpy(batches[step][0])).mean(dim=(2, 3)) for step in steps]
            )
        network = with_novelty_channels(network, features.double().numpy())
        dense = Dense(cell_px=recipe.cell_px, context_px=context_px, novelty_channels=NOVELTY_CHANNELS)

    # One image a patient, so that no slide is on both sides of the INT8 gate; whole slides if there are enough.
    distinct = list({item.group: item for item in reversed(items)}.values())
    slides = [item for item in distinct if not item.label]
    sources = [(find_slide(item.image), item.mpp) for item in (slides if len(slides) > 1 else distinct)]
    manifest = Manifest(
        **project.model_dump(include={"name", "version", "licence", "specimens", "benign_classes"}),
        **recipe.model_dump(include={"backbone", "classes", "mpp", "window_px"}),
        stride_px=recipe.window_px // 2,
        dense=dense,
        files={"fp16": WeightsFile(path="model.fp16.onnx")},
        training_data=training_data(items),
    )
    reference = fit_colour_profile(sources[:: max(1, len(sources) // REFERENCE_SLIDES)], manifest)
    manifest = manifest.model_copy(update={"colour_reference": reference})

    graph = network_graph(network, recipe.window_px, dense=recipe.dense)
    set_float_type(graph, onnx.TensorProto.FLOAT16)
    graphs: dict[Precision, bytes] = {"fp16": graph.SerializeToString()}
    set_float_type(graph, onnx.TensorProto.FLOAT)
    note = "There is no INT8 model: checking one needs two slides."
    if len(sources) > 1:
        try:
            graphs["int8"], agreement = gated_int8(graph.SerializeToString(), manifest, sources)
            note = f"INT8 gives the float model's class on {agreement:.1%} of held-out slides' windows."
        except AgreementError as error:
            note = f"There is no INT8 model. {error}"
    return write_model(folder, manifest, graphs), note


def needed_context_px(network: CellClassifier, windows: torch.Tensor, recipe: Recipe) -> int:
    """The least margin at which cutting a strip of tissue leaves no seam. Trunks use less than their full reach."""
    window_cells, beyond = recipe.window_px // recipe.cell_px, 3
    strips = torch.cat([windows.roll(shift, 0) for shift in range(1 + beyond)], dim=2)

    def scores(margin_px: int) -> torch.Tensor:
        with torch.no_grad():
            cells = network(strips[:, :, : recipe.window_px + margin_px])
        return cells[..., :window_cells].mean(dim=(2, 3)).softmax(dim=1)  # type: ignore[no-any-return]

    full_px = beyond * recipe.window_px
    whole, margins = scores(full_px), range(2 * recipe.cell_px, full_px, recipe.cell_px)
    return next((margin for margin in margins if (scores(margin) - whole).abs().max() < MAX_SEAM), full_px)


def with_novelty_channels(network: CellClassifier, features: Floats) -> CellClassifier:
    """Adds outputs whose mean square is a window's Mahalanobis distance from `features`, the training windows'.

    They are a random projection of the whitened features, scaled so that a typical training window has distance 1.
    """
    centre = features.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(features.T))
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(max(len(centre), NOVELTY_CHANNELS), NOVELTY_CHANNELS)))[
        0
    ]
    projection = (
        axes / np.sqrt(variances.clip(0) + _NOVELTY_SHRINKAGE * variances.mean() + 1e-9) @ mixing[: len(centre)]
    )
    projection /= np.sqrt(np.median(np.mean(((features - centre) @ projection) ** 2, axis=1)) + 1e-9)
    widened, head = copy.deepcopy(network), network.head
    assert head.bias is not None
    widened.head = nn.Conv2d(head.in_channels, head.out_channels + NOVELTY_CHANNELS, 1)
    weight = torch.cat([head.weight, torch.tensor(projection.T[..., None, None]).float()])
    widened.head.load_state_dict(
        {"weight": weight, "bias": torch.cat([head.bias, torch.tensor(-centre @ projection).float()])}
    )
    return widened


def training_data(items: Sequence[Item]) -> TrainingData:
    sources = [find_slide(item.image) for item in items]
    names = {name.casefold() for item in items for name in (item.slide_id, item.patient_id) if name}
    return TrainingData(
        files=tuple(sorted({sha256_of(file) for source in sources for file in source.dicom_files or [source.path]})),
        groups=tuple(sorted(hashlib.sha256(name.encode()).hexdigest() for name in names)),
    )
