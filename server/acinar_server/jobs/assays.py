"""What the service asks of the assays beside Gleason grading."""

from collections.abc import Mapping
from pathlib import Path

from acinar.analysers import analyser_type
from acinar.core.assays import GLEASON
from acinar.core.errors import ModelError, UsageError
from acinar.inference.model import Model, find_models

from acinar_server.config import Config
from acinar_server.errors import StateError


def assay_models(config: Config, assay: str) -> dict[str, Model]:
    try:
        return find_models(analyser_type(assay).model_classes, config.models_of(assay))
    except ModelError as error:
        raise StateError(f"The service has no usable model for the assay {assay}. Check assay_models.") from error


def file_options(assay: str) -> list[str]:
    return [] if assay == GLEASON else analyser_type(assay).options_type.file_options()


def check_options(assay: str, texts: Mapping[str, str], files: Mapping[str, Path]) -> None:
    if assay != GLEASON:
        analyser_type(assay).options_type.from_text(texts, files)
    elif texts:
        raise UsageError("Gleason grading takes no options beyond specimen, guideline and scale.")
