"""All that a study needs from an assay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import shapely
from acinar.core.tables import Row
from acinar.inference.model import Model
from acinar.slides.discovery import Source
from acinar.slides.slide import Slide


@dataclass(frozen=True)
class Reading:
    """What an assay says about one slide."""

    level: int | None  # on the assay's scale; None if it refused the slide
    probability: float | None = None  # of a level above 0
    regions_um: Sequence[shapely.Geometry] = ()  # one for each of the assay's classes, from the slide's corner
    reason: str | None = None  # for refusing


class Assay(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def identity(self) -> str:
        """Changes whenever the model or anything else that decides a reading does."""

    @property
    def levels(self) -> Sequence[str]:
        """The names of an ordinal scale. The first means no disease."""

    @property
    def classes(self) -> Sequence[str]:
        """The names of the kinds of region. The first means no disease."""

    @property
    def slides_at_once(self) -> int: ...

    def level_in(self, row: Row, column: str) -> int:
        """A reference grade from a table."""

    def class_of(self, label: str) -> int | None:
        """The class of an annotation, or None for a label that is unknown."""

    def open(self, source: Source) -> Slide: ...

    def read(self, slide: Slide) -> Reading:
        """May be called from several threads at once. Raises if the fault is not the slide's."""
