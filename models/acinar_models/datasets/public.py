"""Public data sets, in the layout in which they are downloaded. Their official test sets are left out."""

import re
from collections.abc import Iterator
from pathlib import Path

from acinar.core.grades import parse_gleason, parse_grade_group
from acinar.core.tables import read_table

from acinar_models.datasets.item import Item

SICAP_MPP = 1.0
AGGC22_MPP = 0.5
_SICAP_CLASSES = ("NC", "G3", "G4", "G5")


def panda(root: Path) -> Iterator[Item]:
    for row in read_table(root / "train.csv", [["image_id"], ["data_provider"], ["isup_grade"], ["gleason_score"]]):
        name = row.get("image_id")
        mask = root / "train_label_masks" / f"{name}_mask.tiff"
        if not mask.exists():  # some slides were published without one
            continue
        names = {}
        if row.get("data_provider").casefold() == "karolinska":
            # These masks mark cancer without its pattern, which is known only where the score has just one.
            patterns = set(parse_gleason(row.get("gleason_score")) or ())
            names = {"1": "benign", "2": f"pattern_{patterns.pop()}" if len(patterns) == 1 else ""}
        grade_group = parse_grade_group(row.get("isup_grade"))
        yield Item(
            root / "train_images" / f"{name}.tiff", name, annotations=mask, label_names=names, grade_group=grade_group
        )


def sicap(root: Path) -> Iterator[Item]:
    slides = read_table(root / "wsi_labels.xlsx", [["slide_id"], ["patient_id"]])
    patients = {row.get("slide_id"): row.get("patient_id") for row in slides}
    for row in read_table(root / "partition/Test/Train.xlsx", [["image_name"], *([name] for name in _SICAP_CLASSES)]):
        name, labels = row.get("image_name"), [label for label in _SICAP_CLASSES if row.number_in(label)]
        slide_id = name.split("_")[0]
        if len(labels) != 1 or slide_id not in patients:
            raise row.error("a patch needs exactly one class, and its slide must be in wsi_labels.xlsx")
        yield Item(root / "images" / name, slide_id, f"sicap-{patients[slide_id]}", labels[0], mpp=SICAP_MPP)


def aggc22(root: Path) -> Iterator[Item]:
    masks: dict[str, dict[str, Path]] = {}
    for mask in sorted(root.rglob("*_Mask.tif")):
        masks.setdefault(mask.parent.name, {})[mask.name.removesuffix("_Mask.tif")] = mask
    for image in sorted(root.rglob("Subset*_Train_*.tiff")):
        # Subset 3 holds each slide once for every scanner, and those scans must stay in one fold.
        if (slide := re.match(r"Subset\d_Train_\d+", image.stem)) and image.stem in masks:
            yield Item(image, slide[0], class_masks=masks[image.stem], mpp=AGGC22_MPP)
