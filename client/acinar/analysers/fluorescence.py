"""The DRAQ5 and eosin assay, from an image on disk to its files."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from acinar.analysis import Analyser, Attempt, Options, Outputs
from acinar.assays.fluorescence.epithelium import EPITHELIUM_CLASSES, EPITHELIUM_MODEL, find_epithelium
from acinar.assays.fluorescence.intake import Taken, take_in
from acinar.assays.fluorescence.measuring import measure
from acinar.assays.fluorescence.result import FluorescenceResult, findings
from acinar.assays.fluorescence.scores import MODEL, OUTPUTS
from acinar.assays.fluorescence.synthetic_he import as_slide, write_slide
from acinar.assays.fluorescence.truth import annotated_classes, within_epithelium
from acinar.core.arrays import Integers, Mask
from acinar.inference.model import Model, find_models
from acinar.inference.settings import RunSettings
from acinar.reports.fluorescence import MASK_STYLES, TRUTH_COLOURS, Drawing
from acinar.reports.writing import Content
from acinar.slides.annotations import read_annotations
from acinar.slides.channel_names import Choice
from acinar.slides.channel_opening import SYNTHETIC_SLIDE, open_channels, open_with_partner
from acinar.slides.channels import Channels
from acinar.slides.discovery import Source
from acinar.slides.slide import Slide

_DISPLAY_GRID = 1.097143, 224  # µm per pixel and a crop's side, for a viewer, which has no model to ask


class FluorescenceOptions(Options):
    nuclear: str | None = Field(default=None, description="The DRAQ5 channel's name, or its number from 0.")
    eosin: str | None = Field(default=None, description="The eosin channel's name, or its number from 0.")
    eosin_file: Path | None = Field(default=None, description="The eosin image, if the main one is DRAQ5 alone.")
    scene: int | None = Field(default=None, ge=0, description="Which of the file's scenes, from 0.")
    timepoint: int | None = Field(default=None, ge=0, description="Which of the file's time points, from 0.")
    equalised: bool = Field(default=False, description="The images have had their CLAHE already.")

    def choice(self, mpp: float | None) -> Choice:
        return Choice(self.nuclear, self.eosin, mpp, self.scene, self.timepoint)


class FluorescenceAnalyser(Analyser[FluorescenceOptions, FluorescenceResult]):
    assay = "fluorescence"
    template = "fluorescence.html"
    model_classes: ClassVar = {MODEL: OUTPUTS}
    file_patterns = ("crops.csv", "mask.png", "epithelium.png", "truth.png", SYNTHETIC_SLIDE)
    options_type, result_type = FluorescenceOptions, FluorescenceResult

    def __init__(
        self,
        settings: RunSettings | None = None,
        options: FluorescenceOptions | None = None,
        *,
        find_partners: bool = False,
        truth: bool = False,
        annotations: Path | None = None,
    ) -> None:
        """`find_partners` looks beside a one-channel file for the other. `truth` also runs the epithelium model."""
        self._find_partners, self._truth, self._annotations = find_partners, truth or bool(annotations), annotations
        super().__init__(settings, options)

    def load_models(self) -> dict[str, Model]:
        epithelium = {EPITHELIUM_MODEL: EPITHELIUM_CLASSES} if self._truth else {}
        return find_models({**self.model_classes, **epithelium}, self.settings.model)

    @classmethod
    def display_slide(cls, source: Source, mpp: float | None, options: FluorescenceOptions) -> Slide:
        with open_channels(source.path, options.choice(mpp), options.eosin_file) as channels:
            return as_slide(take_in(channels, *_DISPLAY_GRID).synthetic_he(), channels.mpp)

    def examine(self, attempt: Attempt[FluorescenceResult]) -> Outputs[FluorescenceResult]:
        options, manifest, path = self.options, self.models[MODEL].manifest, attempt.source.path
        choice = options.choice(self.settings.mpp)
        by_name = self._find_partners and not options.eosin_file
        channels = open_with_partner(path, choice) if by_name else open_channels(path, choice, options.eosin_file)
        attempt.held.enter_context(channels)
        taken = take_in(channels, manifest.mpp, manifest.window_px, equalised=options.equalised)
        measured = measure(taken, manifest, attempt.infer[MODEL], attempt.threads, attempt.on_progress)
        drawing = Drawing(measured, channels.extent_px, manifest.mpp / channels.mpp)
        he = as_slide(taken.synthetic_he(), channels.mpp)
        files: dict[str, Content] = {
            "mask.png": drawing.png(measured.mask, [style.colour for style in MASK_STYLES]),
            SYNTHETIC_SLIDE: lambda file: write_slide(file, he),
        }
        truth = None
        if self._truth:
            epithelium, truth = self._ground_truth(attempt, channels, taken)
            files["epithelium.png"] = drawing.png(epithelium.view("uint8"), ["#FFFFFF"])
            if truth is not None:
                files["truth.png"] = drawing.png(truth, TRUTH_COLOURS)
        files["crops.csv"] = drawing.crops_csv(manifest.window_px, truth)
        result = attempt.result.model_copy(update=findings(channels, taken, measured, manifest))
        return Outputs(result, drawing.page_values(he, taken.prepared.pixels), drawing.features(), files)

    def _ground_truth(
        self, attempt: Attempt[FluorescenceResult], channels: Channels, taken: Taken
    ) -> tuple[Mask, Integers | None]:
        mpp, tissue = self.models[MODEL].manifest.mpp, taken.prepared.tissue
        manifest, infer = self.models[EPITHELIUM_MODEL].manifest, attempt.infer[EPITHELIUM_MODEL]
        epithelium = find_epithelium(taken.standard_he(), tissue, mpp, manifest, infer, attempt.threads)
        outlines = read_annotations(self._annotations) if self._annotations else channels.read_annotations()
        if not any(outline.label for outline in outlines):
            return epithelium, None
        return epithelium, within_epithelium(annotated_classes(outlines, tissue.shape, channels.mpp / mpp), epithelium)
