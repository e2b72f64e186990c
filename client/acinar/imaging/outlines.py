"""From masks to simplified polygons."""

import cv2
import numpy as np
import shapely

from acinar.core.arrays import Mask


def outlines(mask: Mask, scale: float, tolerance_px: float = 0.8) -> list[shapely.Polygon]:
    """Valid polygons, with holes, along the edges of the mask's pixels; coordinates are multiplied by `scale`."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return []
    # Contours run through pixel centres. With the mask grown by one towards the lower right, those are its corners.
    padded = np.pad(mask[top : top + height, left : left + width].view(np.uint8), ((0, 1), (0, 1)))
    corners = cv2.dilate(padded, np.ones((2, 2), np.uint8))
    contours, links = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    rings: dict[int, list[cv2.typing.MatLike]] = {}
    for index, (contour, (_, _, _, parent)) in enumerate(zip(contours, links[0], strict=True)):
        rings.setdefault(index if parent < 0 else parent, []).append(contour[:, 0])  # a shell precedes its holes
    polygons = [shapely.Polygon(shell, holes) for shell, *holes in rings.values()]
    scaled = shapely.transform(shapely.simplify(polygons, tolerance_px), lambda points: (points * scale).round())
    return list(shapely.get_parts(shapely.make_valid(scaled, method="structure", keep_collapsed=False)))
