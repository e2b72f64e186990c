"""Listing the labelled images in users' tables and folders."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from acinar.core.errors import InputError, UsageError
from acinar.core.grades import parse_grade_group
from acinar.core.tables import Row, read_table
from acinar.slides.annotations import OUTLINE_SUFFIXES
from acinar.slides.discovery import find_slides

from acinar_models.datasets import public
from acinar_models.datasets.item import Item
from acinar_models.recipe import DataSource

_IMAGE_COLUMNS = ("image", "file", "path", "filename", "slide")
_ANNOTATION_COLUMNS = ("annotations", "annotation", "mask")
_LABEL_COLUMNS = ("label", "class")
_MASK_ENDINGS = ("_mask.png", "_mask.tif", "_mask.tiff")


def list_items(source: DataSource) -> list[Item]:
    if not source.path.exists():
        raise UsageError(f"There is no file or folder at {source.path}.")
    own_layout = _from_folder if source.path.is_dir() else _from_table
    reader = {"auto": own_layout, "panda": public.panda, "sicap": public.sicap, "aggc22": public.aggc22}[source.layout]
    items = [
        replace(
            item,
            mpp=item.mpp or source.mpp,
            label_names={**item.label_names, **source.labels},
            train_only=item.train_only or source.train_only,
        )
        for item in reader(source.path)
    ]
    if not items:
        raise InputError(f"{source.path} holds no labelled images.")
    if twice := [image for image, count in Counter(item.image for item in items).items() if count > 1]:
        raise InputError(f"{source.path} lists {twice[0].name} more than once.")
    return items


def _from_table(path: Path) -> Iterator[Item]:
    for row in read_table(path, [_IMAGE_COLUMNS, _ANNOTATION_COLUMNS + _LABEL_COLUMNS]):
        image, annotations = _file(row, _IMAGE_COLUMNS), _file(row, _ANNOTATION_COLUMNS)
        if not image or not (annotations or row.get(*_LABEL_COLUMNS)):
            raise row.error("it needs an image, and either annotations or a label")
        # Beside an image column, "slide" says which slide a patch was cut from.
        named_slide = row.get("slide_id") or (row.get("slide") if row.get(*_IMAGE_COLUMNS[:-1]) else "")
        grade, fold = row.get("grade_group", "isup_grade", "isup", "gleason"), row.number_in("fold")
        try:
            grade_group = parse_grade_group(grade) if grade else None
        except ValueError as error:
            raise row.error(str(error)) from error
        if fold is not None and not fold.is_integer():
            raise row.error("the fold must be a whole number")
        patient_id = row.get("patient", "patient_id")
        yield Item(
            image,
            slide_id=named_slide or image.stem,
            patient_id=patient_id,
            label="" if annotations else row.get(*_LABEL_COLUMNS),
            annotations=annotations,
            mpp=row.number_in("mpp"),
            grade_group=grade_group,
            fold=None if fold is None else int(fold),
            train_only=not (annotations or named_slide or patient_id),
        )


def _file(row: Row, columns: tuple[str, ...]) -> Path | None:
    if not (name := row.get(*columns)):
        return None
    path = row.path.parent / name.replace("\\", "/")
    if not path.exists():
        raise row.error(f"there is no file {name!r}; paths start from the table's folder")
    return path


def _from_folder(folder: Path) -> Iterator[Item]:
    """Slides with a like-named annotation file beside them, or else patches in one subfolder per class."""
    images = [s.path for s in find_slides([folder], pictures=True) if not s.path.name.lower().endswith(_MASK_ENDINGS)]
    beside = {image: _annotations_beside(image) for image in images}
    if any(beside.values()):
        if bare := [image for image in images if not beside[image]]:
            raise InputError(f"{bare[0]} has no annotation file of the same name. List the slides to use in a table.")
        yield from (Item(image, image.stem, annotations=beside[image]) for image in images)
        return
    for image in images:
        if image.parent == folder:
            raise InputError(f"{image} has no annotation file, and is in no class's subfolder.")
        # Patches of one patient may lie anywhere here, so they cannot be split without leaking.
        yield Item(
            image, str(image.relative_to(folder.parent)), label=image.relative_to(folder).parts[0], train_only=True
        )


def _annotations_beside(image: Path) -> Path | None:
    names = (stem + ending for stem in (image.stem, image.name) for ending in OUTLINE_SUFFIXES + _MASK_ENDINGS)
    return next((path for name in names if (path := image.with_name(name)).is_file()), None)
