"""Gland nuclei: from a slide to its nucleus table, outlines, overlay and report."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from acinar.analysis import Analyser, Attempt, Options, Outputs
from acinar.assays.glands.density import StainName
from acinar.assays.glands.detection import CHANNELS
from acinar.assays.glands.look import first_look
from acinar.assays.glands.result import GlandResult, Tally
from acinar.assays.glands.scan import DENSE_MODEL, PATCH_CLASSES, Network, check_dense, scan_nuclei, trained_on_key
from acinar.core.errors import ModelError, SlideError
from acinar.inference.model import Model, find_models
from acinar.inference.settings import RunSettings
from acinar.reports.nuclei import NUCLEUS_STYLES, TABLE, nucleus_files
from acinar.reports.nucleus_overlay import CLOSE_UP_UM, OVERLAY, Overlay
from acinar.reports.pictures import picture_url
from acinar.slides.opening import open_slide

_CLASSIFIER = "classifier"
_STAIN_TITLES = {"he": "H&E", "feulgen": "Feulgen-stained"}


class GlandOptions(Options):
    stain: StainName = Field(default="he", description="H&E, or Feulgen-Thionin (in colour or grey).")


class GlandAnalyser(Analyser[GlandOptions, GlandResult]):
    """`classifier` is the folder of a network that classes one patch for each nucleus, such as the paper's VGG16."""

    assay = "glands"
    template = "glands.html"
    model_classes: ClassVar[Mapping[str, Sequence[str]]] = {DENSE_MODEL: CHANNELS}
    file_patterns = (TABLE, OVERLAY)
    options_type, result_type = GlandOptions, GlandResult

    def __init__(
        self, settings: RunSettings | None = None, options: GlandOptions | None = None, classifier: Path | None = None
    ) -> None:
        self._classifier = classifier
        super().__init__(settings, options)

    def load_models(self) -> dict[str, Model]:
        models = super().load_models()
        check_dense(models[DENSE_MODEL].manifest)
        if self._classifier:
            models |= find_models({_CLASSIFIER: PATCH_CLASSES}, self._classifier)
            if models[_CLASSIFIER].manifest.dense or models[_CLASSIFIER].manifest.output != "logits":
                raise ModelError("The classifier must give logits for one patch at a time.")
        return models

    def examine(self, attempt: Attempt[GlandResult]) -> Outputs[GlandResult]:
        networks = {name: Network(model.manifest, attempt.infer[name]) for name, model in self.models.items()}
        dense, stain = networks[DENSE_MODEL], self.options.stain
        slide = attempt.held.enter_context(open_slide(attempt.source, self.settings.mpp))
        look = first_look(slide, stain, dense.manifest.mpp)
        if look.wrong_stain:
            raise SlideError(look.wrong_stain)
        tally, overlay = Tally(), Overlay(look)
        with nucleus_files(attempt.folder) as write:
            for nuclei in scan_nuclei(look, dense, networks.get(_CLASSIFIER), attempt.threads, attempt.on_progress):
                for take in (write, tally.add, overlay.add):
                    take(nuclei)
        started = attempt.result.model_copy(update={"warnings": tuple(self._model_warnings())})
        turned = overlay.whole.box_px.height > 1.3 * overlay.whole.box_px.width
        shown = np.rot90(overlay.whole.rgb, int(turned))
        page_values = {
            "nucleus_styles": NUCLEUS_STYLES.values(),
            "overlay_url": picture_url(shown, slide),
            "turned": turned,
            "overlay_width_mm": shown.shape[1] * overlay.whole.mpp / 1000,
            "close_ups": [(field, picture_url(rgb, slide)) for field, rgb in overlay.close_ups()],
            "close_up_um": CLOSE_UP_UM,
        }
        return Outputs(tally.summed_up(started, look, stain), page_values, files={OVERLAY: overlay.whole.png()})

    def _model_warnings(self) -> Iterator[str]:
        for model in self.models.values():
            if model.manifest.performance and model.manifest.performance.caveat:
                yield model.manifest.performance.caveat
            if not model.manifest.parameters.get(trained_on_key(self.options.stain)):
                yield (
                    f"The model {model.manifest.name} was trained on no {_STAIN_TITLES[self.options.stain]} slide, "
                    "and its figures do not hold for one. Fine-tune and validate it on your own slides."
                )
