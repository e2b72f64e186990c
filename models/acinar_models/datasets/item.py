"""One labelled image, wherever it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Item:
    """Labelled as a whole by `label`, by outlines or a label mask in `annotations`, or by one mask per class."""

    image: Path
    slide_id: str
    patient_id: str = ""
    label: str = ""
    annotations: Path | None = None
    class_masks: Mapping[str, Path] = field(default_factory=dict)
    label_names: Mapping[str, str] = field(default_factory=dict)  # from a name or a mask value to a class
    mpp: float | None = None
    grade_group: int | None = None  # the slide's own grade, which calibration needs
    fold: int | None = None  # None: in every fold's training set, once folds are assigned
    train_only: bool = False

    @property
    def group(self) -> str:
        return (self.patient_id or self.slide_id).casefold()

    @property
    def label_files(self) -> list[Path]:
        return [*filter(None, [self.annotations]), *self.class_masks.values()]
