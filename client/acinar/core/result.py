"""The record of one slide's result. Coordinates are pixels of the slide's largest level, x right and y down."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from acinar.core.patterns import PATTERNS, Pattern
from acinar.core.rules import Guideline, Score, Specimen

NOTICE = "Research use only, not a medical device."

PatternKey = Literal["3", "4", "5"]
Vote = Literal["mean", "majority"]
Precision = Literal["int8", "fp16", "fp32"]
Issue = Literal["focus", "contrast", "saturation", "artefact", "uniformity"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, json_schema_serialization_defaults_required=True)


class SlideRecord(Record):
    format: str
    width_px: int
    height_px: int
    mpp: float
    mpp_given: bool = Field(description="True when the user gave the scale, overriding the file.")
    focal_planes: int
    focal_plane: int = Field(description="The sharpest plane, which was used; counted from 0.")
    scanner: str | None
    synthetic: bool = Field(description="True for the drawn demo slide.")


class ModelRecord(Record):
    name: str
    version: str
    sha256: str = Field(description="Of the model's manifest, which holds the hashes of its weights.")
    backbone: str
    mpp: float
    window_px: int
    stride_px: int


class EngineRecord(Record):
    kind: Literal["embedded", "triton"]
    provider: str = Field(description="The ONNX Runtime provider or Triton platform that ran the model.")
    precision: Precision


class QualityRecord(Record):
    fit_mm2: float
    unfit_mm2: float = Field(description="Tissue of low quality, which did not vote.")
    issue_mm2: dict[Issue, float] = Field(description="Tissue with each issue, whether or not that made it unfit.")
    ink_mm2: float = Field(description="Ink and other foreign matter, on tissue or glass.")
    median_sharpness: float


class ColourRecord(Record):
    migration: Literal["none", "slide", "scanner"]
    intersection_before: float = Field(description="Histogram intersection with the model's reference, 0 to 1.")
    intersection_after: float


class Focus(Record):
    """Connected tissue that was voted cancer, or voted one pattern."""

    kind: Literal["cancer", "pattern"]
    pattern: Pattern
    x: int = Field(description="Of the most suspicious point.")
    y: int
    area_mm2: float
    peak_score: float = Field(description="The network's highest score in the focus, 0 to 1; not a probability.")
    counted: bool


class Piece(Record):
    """A connected piece of tissue. It need not be a core: a core may break, or be cut several times."""

    number: int
    x: int
    y: int
    area_mm2: float
    length_mm: float
    tumour_length_mm: float = Field(description="Without benign gaps.")
    tumour_span_mm: float = Field(description="From the first tumour to the last, with benign gaps.")
    involved_percent: float = Field(description="Tumour length as a share of the length.")
    pattern_percent: dict[PatternKey, float]
    gleason: tuple[Pattern, Pattern] | None
    grade_group: int | None = Field(description="Null where too little of the piece was fit to call it benign.")


class ReviewFlag(Record):
    code: Literal[
        "cancer_boundary", "grade_boundary", "left_out_foci", "unfamiliar_tissue", "unfit_tissue", "uncalibrated"
    ]
    reason: str


def by_pattern(values: dict[Pattern, float], digits: int) -> dict[PatternKey, float]:
    keys: tuple[PatternKey, ...] = ("3", "4", "5")
    return {key: round(values.get(pattern, 0.0), digits) for key, pattern in zip(keys, PATTERNS, strict=True)}


def percent_by_pattern(amounts: dict[Pattern, float]) -> dict[PatternKey, float]:
    total = sum(amounts.values())
    return by_pattern({pattern: 100 * amount / total for pattern, amount in amounts.items() if total}, 2)


class _Provenance(Record):
    schema_version: Literal[1] = 1
    notice: str = NOTICE
    acinar_version: str
    source: str = Field(description="The file given, or the first file of a slide found in a folder.")


class AssayResult(_Provenance):
    """What the result of every assay but Gleason grading holds. It never reads as a `Result`, nor the reverse."""

    assay: str
    status: Literal["analysed", "refused"]
    reason: str | None = Field(default=None, description="For refused: the cause and what to do about it.")
    headline: str = Field(default="not analysed", description="The finding in a few words.")
    summary: dict[str, str] = Field(default={}, description="The main figures as people read them, by their labels.")
    warnings: tuple[str, ...] = Field(default=(), description="What a reader must know before trusting the result.")
    slide: SlideRecord | None = None
    models: dict[str, ModelRecord] = {}
    engines: dict[str, EngineRecord] = {}


class Result(_Provenance):
    status: Literal["graded", "not_graded"]
    reason: str | None = Field(default=None, description="For not_graded: the cause and what to do about it.")
    grade_group: int | None = Field(default=None, ge=0, le=5, description="0 for no cancer found; null if not graded.")
    gleason: tuple[Pattern, Pattern] | None = None
    minor: Pattern | None = None
    cancer_probability: float | None = Field(default=None, ge=0, le=1)
    pattern_percent: dict[PatternKey, float] = Field(default=by_pattern({}, 0), description="Shares of the tumour.")
    pattern_mm2: dict[PatternKey, float] = by_pattern({}, 0)
    tissue_mm2: float = Field(default=0.0, description="Tissue without glass; gland lumina count as tissue.")
    tumour_percent: float = Field(default=0.0, description="The tumour's share of tissue_mm2.")
    review_flags: tuple[ReviewFlag, ...] = ()
    steps: tuple[str, ...] = Field(default=(), description="How the rules led to the score.")
    conventions: tuple[str, ...] = Field(default=(), description="Acinar's own choices that decided the score.")
    with_left_out_foci: Score | None = Field(default=None, description="The score if every voted focus had counted.")
    foci: tuple[Focus, ...] = ()
    pieces: tuple[Piece, ...] = ()
    not_assessed: tuple[str, ...] = ("cribriform growth", "intraductal carcinoma", "perineural invasion")
    specimen: Specimen
    guideline: Guideline
    vote: Vote
    slide: SlideRecord | None = None
    quality: QualityRecord | None = None
    colour: ColourRecord | None = None
    model: ModelRecord
    engine: EngineRecord | None = None

    @property
    def headline(self) -> str:
        if self.grade_group is None:
            return "not graded"
        return str(Score(gleason=self.gleason, grade_group=self.grade_group, minor=self.minor))
