"""The parts that a protocol file and a standardization file have in common. Paths start from the file's folder."""

from typing import Literal, Self

from acinar.core.result import Precision, Vote
from acinar.core.rules import Guideline, Specimen
from acinar.inference.manifest import Part
from pydantic import ConfigDict, Field, model_validator

from acinar_validation.metrics.bootstrap import SAMPLES


class Section(Part):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # so that `fold = 1` needs no quotes


class CohortPlan(Section):
    table: str
    slide: str = Field(default="slide", description="The column of paths, which start from the table's folder.")
    patient: str | None = None
    annotations: str | None = None
    ignore_classes: tuple[str, ...] = ()
    where: dict[str, str] = Field(default_factory=dict)


class ReferencePlan(Section):
    columns: tuple[str, ...] = Field(min_length=1)
    consensus: Literal["majority", "median"] = "majority"
    adjudicator: str | None = Field(default=None, description="The column that decides where there is no majority.")

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len({column.casefold() for column in self.columns}) < len(self.columns):
            raise ValueError("a column is named twice")
        return self


class GradingPlan(Section):
    """As for `acinar grade`."""

    specimen: Specimen = Specimen.BIOPSY
    guideline: Guideline = Guideline.ISUP2019
    mpp: float | None = None
    vote: Vote | None = None
    migration: str | None = None
    precision: Precision | None = None


class Plan(Section):
    format_version: Literal[1] = 1
    title: str
    notes: str = ""
    seed: int = Field(default=0, ge=0)
    bootstrap_samples: int = Field(default=SAMPLES, ge=200, le=100_000)
    model: str | None = Field(default=None, description="A model folder; the shipped model if left out.")
    cohort: CohortPlan
    reference: ReferencePlan
    settings: GradingPlan = GradingPlan()
