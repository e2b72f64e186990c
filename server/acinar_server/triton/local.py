"""The repository that suits this machine."""

from pathlib import Path

from acinar.core.parallel import core_count
from acinar.core.result import Precision
from acinar.core.rules import Specimen
from acinar.inference.embedded import EmbeddedEngine
from acinar.inference.model import MANIFEST_NAME, Model, find_model
from acinar_models.export.repository import add_for_cpu


def local_repository(folder: Path, model: Path | None, precision: Precision | None, instances: int | None) -> Path:
    """Holds `model`, or each of its models for a specimen type, at the fastest precision that is right on this CPU."""
    source = model or find_model().folder
    per_specimen = [source / specimen.value for specimen in Specimen if (source / specimen.value).is_dir()]
    has_own = (source / MANIFEST_NAME).is_file() or not per_specimen
    for each in map(Model.load, per_specimen + [source] * has_own):
        checked = EmbeddedEngine(each, precision, device="cpu").record.precision
        add_for_cpu(folder, each, checked, instances or core_count())
    return folder
