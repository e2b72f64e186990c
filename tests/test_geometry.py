import cv2
import numpy as np
import pytest
import shapely
from acinar.core.geometry import Box
from acinar.imaging.centreline import positions_along
from acinar.imaging.grids import block_sums, sliding_sums
from acinar.imaging.outlines import outlines
from acinar.inference.blocks import MAX_BLOCK_SIDE_PX, plan_blocks
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), *[st.integers(-50, 50)] * 2, *[st.integers(1, 60)] * 2)
masks = arrays(bool, st.tuples(st.integers(1, 14), st.integers(1, 14)))


@given(boxes, boxes)
def test_intersection_matches_shapely(a, b):
    first, second = (shapely.box(box.left, box.top, box.right, box.bottom) for box in (a, b))
    assert (a & b).area == (b & a).area == first.intersection(second).area


@given(boxes, st.integers(1, 20))
def test_splitting_and_coarsening_lose_nothing(box, side):
    assert sum(part.area for part in box.split(side)) == box.area
    assert box.coarsened(side).scaled(side) & box == box
    assert box.scaled(side).coarsened(side) == box


@given(masks, st.integers(1, 5), st.integers(0, 9), st.integers(0, 9))
def test_sums_keep_the_total(mask, factor, left, top):
    sums, grid = block_sums(mask, factor, left, top), Box(0, 0, *mask.shape[::-1]).moved(left, top).coarsened(factor)
    assert (sums.shape, sums.sum()) == ((grid.height, grid.width), mask.sum())
    assert sliding_sums(mask.astype(int), factor, padded=True).sum() == mask.sum() * factor**2


@given(masks, st.integers(1, 30), st.integers(0, 8))
def test_each_cell_of_tissue_has_one_owner_that_sees_its_context(small, zoom, margin):
    tissue = small.repeat(zoom, axis=0).repeat(zoom, axis=1)
    owners, extent = np.zeros(tissue.shape, int), Box(0, 0, *tissue.shape[::-1])
    for block in plan_blocks(tissue, 16, margin):
        owners[block.owned.slices] += 1
        assert tissue[block.seen.slices].sum() == tissue[(block.owned.grown(margin) & extent).slices].sum()
        assert max(block.seen.width, block.seen.height) * 16 <= MAX_BLOCK_SIDE_PX
    assert owners.max() <= 1
    assert owners[tissue].all()


@given(masks)
def test_outlines_are_valid_and_enclose_the_mask(small):
    mask = small.repeat(7, axis=0).repeat(7, axis=1)
    polygons = outlines(mask, scale=3)
    assert all(polygon.is_valid and polygon.geom_type == "Polygon" for polygon in polygons)
    y, x = (np.indices(small.shape) + 0.5) * 21
    assert (shapely.contains_xy(shapely.union_all(polygons), x, y) == small).all()


@given(st.floats(0, 180), st.integers(60, 250))
def test_a_straight_core_has_its_length_at_any_angle(degrees, length_px):
    core = np.zeros((300, 300), np.uint8)
    cv2.fillConvexPoly(core, cv2.boxPoints(((150, 150), (length_px, 16), degrees)).round().astype(np.int32), 1)
    assert positions_along(core > 0, 17).max() == pytest.approx(length_px, abs=5)


def test_a_bent_core_is_measured_along_its_bend():
    y, x = np.mgrid[:130, -130:130]
    assert positions_along(np.abs(np.hypot(x, y) - 100) < 10, 17).max() == pytest.approx(100 * np.pi, rel=0.03)
