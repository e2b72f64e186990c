"""Position along a piece of tissue, following its bends."""

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from acinar.core.arrays import Floats, Mask

_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))


def positions_along(piece: Mask, band_px: float) -> Floats:
    """For each pixel of a connected mask, in `np.nonzero` order, its distance in pixels along the centreline.

    The centreline joins the centres of bands, `band_px` wide, that cross the longest path through the piece.
    """
    points = np.argwhere(piece)
    if len(points) < 3:
        return np.arange(len(points), dtype=float)
    graph = _neighbour_graph(piece)
    from_one_end = dijkstra(graph, directed=False, indices=int(dijkstra(graph, directed=False, indices=0).argmax()))
    progress = from_one_end - dijkstra(graph, directed=False, indices=int(from_one_end.argmax()))
    band_count = max(2, round(from_one_end.max() / band_px))
    bands = ((progress - progress.min()) / np.ptp(progress) * band_count).astype(int).clip(max=band_count - 1)
    centres = np.stack([points[bands == band].mean(axis=0) for band in np.unique(bands)])
    ends = [centres[end] + (centres[end] - centres[inner]) * 2 for end, inner in ((0, 1), (-1, -2))]
    positions = shapely.line_locate_point(shapely.LineString([ends[0], *centres, ends[1]]), shapely.points(points))
    return np.asarray(positions - positions.min())


def _neighbour_graph(piece: Mask) -> csr_array:
    rows, columns = np.nonzero(piece)
    node = np.full((piece.shape[0] + 1, piece.shape[1] + 1), -1)  # the spare column also serves as column -1
    node[rows, columns] = np.arange(len(rows))
    neighbours = np.stack([node[rows + down, columns + across] for down, across in _STEPS], axis=1)
    lengths = np.broadcast_to(np.hypot(*np.transpose(_STEPS)), neighbours.shape)
    linked = neighbours >= 0
    starts = np.r_[0, np.cumsum(linked.sum(axis=1))].astype(np.int32)
    return csr_array((lengths[linked], neighbours[linked].astype(np.int32), starts), shape=(len(rows), len(rows)))
