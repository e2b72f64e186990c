"""`acinar train` from end to end: cut, fit each fold and the whole, calibrate, and write the model folder."""

import hashlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from acinar.core.errors import InputError, ModelError
from acinar.core.files import whole_folder, write_whole
from acinar.core.parallel import core_count, ordered_map
from acinar.inference.manifest import Manifest, TrainingData
from acinar.inference.model import Model

from acinar_models.calibration.cross_validation import cross_validate
from acinar_models.calibration.held_out import scan_held_out
from acinar_models.datasets.catalogue import list_items
from acinar_models.datasets.extract import fingerprint, regions_of
from acinar_models.datasets.folds import assign_folds
from acinar_models.datasets.item import Item
from acinar_models.datasets.region import Region
from acinar_models.export.folder import write_manifest
from acinar_models.export.from_torch import load_weights
from acinar_models.recipe import Project
from acinar_models.training.card import model_card
from acinar_models.training.fit import fit
from acinar_models.training.network import CellClassifier, best_device, is_local
from acinar_models.training.packaging import package
from acinar_models.training.teacher import Teacher, guided

_REPORT_SECONDS = 20


def train_model(project: Project, out: Path, work: Path) -> Model:
    """`work` keeps checkpoints, and each fold's model as fold-N."""
    items = assign_folds(
        [item for source in project.data for item in list_items(source)], project.folds, project.recipe.seed
    )
    base = Model.load(project.start_from) if project.start_from else None
    start, project = _starting_network(project, base)
    _say(f"Reading {len(items)} labelled images")
    cut = list(ordered_map(lambda item: regions_of(item, project.recipe, work / "regions"), items, core_count()))
    present = {int(index) for regions in cut for region in regions for index in region.windows[:, 2]}
    if missing := [name for index, name in enumerate(project.recipe.classes) if index not in present and not base]:
        raise InputError(f"No window is annotated well enough as {', '.join(missing)}. Add data, or set --classes.")

    folds = sorted({item.fold for item in items if item.fold is not None})
    # None stands for the final network, which leaves nothing out.
    runs = [None, *(folds if len(folds) > 1 else [])]
    kept = {run: [index for index, item in enumerate(items) if run is None or item.fold != run] for run in runs}
    run_items = {run: [items[index] for index in kept[run]] for run in runs}
    run_regions = {run: [region for index in kept[run] for region in cut[index]] for run in runs}
    networks = _fit_all(start, project, base, run_items, run_regions, work)

    models, int8_notes = {}, {}
    for run, network in networks.items():
        models[run], int8_notes[run] = package(network, project, run_items[run], run_regions[run], work / _name(run))
        _say(f"{_name(run)}: {int8_notes[run]}")
        if base:
            models[run] = write_manifest(models[run].folder, _with_history(models[run].manifest, base.manifest))
    final = models.pop(None)
    manifest = final.manifest
    if base and set(base.manifest.training_data.groups) & set(_own_groups(items)):
        _say("The starting model has seen some of these slides, so they can neither calibrate nor score the new one.")
    elif models:
        _say("Grading held-out slides")
        held_out = [
            scan
            for fold, model in models.items()
            for scan in scan_held_out(model, [i for i in items if i.fold == fold])
        ]
        outcome = cross_validate(held_out, manifest, project.caveat)
        manifest = manifest.model_copy(update={"decision": outcome.decision, "performance": outcome.performance})
        for fold, decision in outcome.fold_decisions.items():
            write_manifest(models[fold].folder, models[fold].manifest.model_copy(update={"decision": decision}))
    with whole_folder(out) as draft:
        shutil.copytree(final.folder, draft, dirs_exist_ok=True)
        write_manifest(draft, manifest)
        write_whole(draft / "MODEL_CARD.md", model_card(manifest, project, items, int8_notes[None]))
    return Model.load(out)


def _starting_network(project: Project, base: Model | None) -> tuple[CellClassifier, Project]:
    torch.manual_seed(project.recipe.seed)
    try:
        network = CellClassifier(project.recipe, pretrained=project.recipe.pretrained and not base)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"The backbone cannot be loaded: {error} Offline, use --start-from or --set pretrained=false."
        ) from error
    if base:
        if base.manifest.classes != project.recipe.classes:
            raise ModelError(f"The model to start from has the classes {','.join(base.manifest.classes)}; give those.")
        load_weights(network, base.graph("fp32"))
    if project.recipe.dense and not is_local(network):
        _say("This backbone looks at its whole input, so it is trained and served window by window.")
        project = project.model_copy(update={"recipe": project.recipe.model_copy(update={"dense": False})})
    return network, project


def _fit_all(
    start: CellClassifier,
    project: Project,
    base: Model | None,
    items: dict[int | None, list[Item]],
    regions: dict[int | None, list[Region]],
    work: Path,
) -> dict[int | None, CellClassifier]:
    """Side by side on a CPU, where one core for each network is faster than all cores for each in turn."""
    stop, fold_count = threading.Event(), len(items) - 1
    at_once = 1 if best_device().type == "cuda" else min(len(items), core_count())
    teacher = Teacher(project.recipe) if project.recipe.teacher else None

    def fit_run(run: int | None) -> CellClassifier:
        if not regions[run]:
            raise InputError(f"There is no usable tissue to train {_name(run)} on. Add data, or use --folds 0.")
        torch.set_num_threads(core_count() // at_once)
        recipe, own_regions = project.recipe, regions[run]
        if run is not None:  # as many passes over its smaller data as the final network makes
            lengths = recipe.model_dump(include={"steps", "teacher_steps"}).items()
            recipe = recipe.model_copy(update={name: max(1, n * (fold_count - 1) // fold_count) for name, n in lengths})
        # Named by all that went into it, so that other data or settings never resume from this checkpoint.
        inputs = recipe.model_dump_json(), base and base.sha256, [(fingerprint(i, recipe), i.group) for i in items[run]]
        checkpoint = work / "checkpoints" / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]}.pt"
        if checkpoint.exists():
            _say(f"{_name(run)}: resuming")
        if teacher:
            on_step = _reporter(f"{_name(run)}'s teacher", recipe.teacher_steps, stop)
            own_regions = guided(teacher, own_regions, recipe, checkpoint.with_suffix(""), on_step)
        return fit(start, own_regions, recipe, checkpoint, _reporter(_name(run), recipe.steps, stop))

    return dict(zip(items, ordered_map(fit_run, items, at_once, on_exit=stop.set), strict=True))


def _reporter(name: str, steps: int, stop: threading.Event) -> Callable[[int, float], None]:
    reported_s = time.monotonic()

    def on_step(step: int, loss: float) -> None:
        nonlocal reported_s
        if stop.is_set():
            raise InterruptedError
        if step == steps or (step and time.monotonic() - reported_s > _REPORT_SECONDS):
            reported_s = time.monotonic()
            _say(f"{name}: step {step} of {steps}, loss {loss:.3f}")

    return on_step


def _own_groups(items: Sequence[Item]) -> list[str]:
    return [hashlib.sha256(item.group.encode()).hexdigest() for item in items if item.fold is not None]


def _with_history(manifest: Manifest, base: Manifest) -> Manifest:
    """A fine-tuned model has also seen what its base saw, and is bound by its licence."""
    own, earlier = manifest.training_data, base.training_data
    seen = TrainingData(
        files=tuple(sorted({*own.files, *earlier.files})), groups=tuple(sorted({*own.groups, *earlier.groups}))
    )
    return manifest.model_copy(
        update={"training_data": seen, "licence": f"{manifest.licence}; from weights under {base.licence}"}
    )


def _name(run: int | None) -> str:
    return "final" if run is None else f"fold-{run}"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
