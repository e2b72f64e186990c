"""Sizes past which a slide is refused. Each is well above any real slide; docs/slides.md lists them."""

from acinar.core.errors import SlideError

MAX_SIDE_PX = 2_000_000
MAX_SIDE_MM = 200
MAX_AREA_MM2 = 12_000
MAX_TILES = 20_000_000
MAX_TILE_PX = 8192 * 8192
MAX_UNTILED_PX = 170_000_000
MAX_PLANES = 100
MPP_RANGE = (0.05, 40.0)


def refuse_past(limit: float, value: float, what: str) -> None:
    if value > limit:
        raise SlideError(f"The slide is too large: {what} is {value:,.0f}, and the limit is {limit:,.0f}.")


def is_plausible(mpp: float) -> bool:
    return MPP_RANGE[0] <= mpp <= MPP_RANGE[1]
