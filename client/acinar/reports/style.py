"""Names and colours of what is drawn on a slide."""

from dataclasses import dataclass

from acinar.assays.gleason.findings import RegionKind


@dataclass(frozen=True)
class Style:
    name: str
    colour: str
    dashes: str = "none"

    @property
    def rgb(self) -> list[int]:
        return list(bytes.fromhex(self.colour[1:]))


# From Okabe and Ito's palette for colour-blind readers. The three patterns also differ in lightness, for grey prints.
STYLES: dict[RegionKind, Style] = {
    "pattern_3": Style("Gleason 3", "#F0E442"),
    "pattern_4": Style("Gleason 4", "#0072B2"),
    "pattern_5": Style("Gleason 5", "#000000"),
    "left_out": Style("Left-out focus", "#D55E00", "5 3"),
    "unfit": Style("Low quality", "#666666", "2 2"),
}
