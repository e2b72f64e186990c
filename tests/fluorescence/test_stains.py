import numpy as np
import pytest
from acinar.core.errors import SlideError
from acinar.imaging.stains import H_AND_E, STANDARD_STAINS, StainProfile, concentrations, stained_rgb

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(0.3, 1.3, (80, 80, 2)) * RANDOM.choice([[1, 0], [0, 1], [0.5, 0.5]], (80, 80))
OTHER_DYES = np.array([[0.5, 0.77, 0.397], [0.2, 0.9, 0.387]])


def test_deconvolution_undoes_staining():
    assert np.abs(concentrations(stained_rgb(AMOUNTS)) - AMOUNTS).max() < 0.02


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
def test_two_laboratories_look_alike_once_normalised(method):
    first, second = stained_rgb(AMOUNTS), stained_rgb(AMOUNTS * [1.4, 0.8], OTHER_DYES)
    assert np.abs(np.array(StainProfile.of(first, method).vectors) - H_AND_E).max() < 0.1
    one, other = (StainProfile.of(rgb, method).normalised(rgb, STANDARD_STAINS).astype(int) for rgb in (first, second))
    assert np.abs(one - other).mean() < np.abs(first.astype(int) - second).mean() / 3


@pytest.mark.parametrize(("level", "cause"), [(255, "too little"), (90, "one colour")])
def test_a_plain_image_has_no_stains(level, cause):
    with pytest.raises(SlideError, match=cause):
        StainProfile.of(np.full((40, 40, 3), level, np.uint8))
