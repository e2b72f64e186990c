"""Charts for reports, as data URLs."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from acinar_validation.metrics.bootstrap import Estimate
from acinar_validation.metrics.curves import Curves

_LINE, _GUIDE, _WARNING = "#0072B2", "#999999", "#D55E00"
# Labels come from users' tables, so a dollar sign is no formula and the browser's fonts draw them.
# The salt makes the same chart the same bytes.
CHART_STYLE = matplotlib.RcParams(
    {"text.parse_math": False, "svg.hashsalt": "acinar", "svg.fonttype": "none", "font.size": 9}
)


@matplotlib.rc_context(CHART_STYLE)
def curve_chart(curves: Curves) -> str:
    figure = Figure((10, 3.3), layout="constrained")
    roc, precision, calibration = figure.subplots(1, 3)
    roc.set(title="ROC", xlabel="1 – specificity", ylabel="Sensitivity")
    roc.plot(*np.transpose(curves.roc), color=_LINE)
    precision.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    precision.plot(*np.transpose(curves.precision_recall), color=_LINE, drawstyle="steps-post")
    calibration.set(title="Calibration", xlabel="Mean cancer probability", ylabel="Share with cancer")
    calibration.plot(*np.transpose(curves.calibration), "o-", color=_LINE)
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color=_GUIDE)
    for axes in figure.axes:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return chart_url(figure)


@matplotlib.rc_context(CHART_STYLE)
def condition_chart(
    labels: Sequence[str], figures: Mapping[str, Sequence[Estimate]], holds: Sequence[bool], axis: str
) -> str:
    """One panel for each figure, with its value and interval under each condition."""
    figure = Figure((10, 2.5), layout="constrained")
    panels = figure.subplots(1, len(figures), sharey=True, squeeze=False)[0]
    for axes, (title, found) in zip(panels, figures.items(), strict=True):
        values = np.array([one.value for one in found], float)
        axes.plot(values, color=_GUIDE, linewidth=1)
        for place, (one, held) in enumerate(zip(found, holds, strict=True)):
            colour = _LINE if held else _WARNING
            axes.plot(place, values[place], "o" if held else "X", color=colour)
            if one.interval:
                axes.vlines(place, *one.interval, color=colour, linewidth=1)
        axes.set(title=title, xlim=(-0.5, len(labels) - 0.5))
        axes.set_xticks(range(len(labels)), [label[:24] for label in labels], rotation=40, ha="right")
        axes.grid(axis="y", color="#eeeeee")
    panels[0].set_ylim(min(panels[0].get_ylim()[0], -0.05), 1.05)
    figure.supxlabel(axis, fontsize=9)
    return chart_url(figure)


def chart_url(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
