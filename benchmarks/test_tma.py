"""Tissue microarrays: de-arraying on real slides."""

import numpy as np

from tests.tma.arrays import counts_on_real_slide


def test_dearraying_real_slides(benchmark, shared_data):
    paths = sorted((shared_data / "tma-slides").glob("*.jpg"))
    counts = benchmark.pedantic(lambda: [counts_on_real_slide(path) for path in paths], rounds=1)
    names = [path.stem for path in paths]
    for name, (matched, true, found) in zip([*names, "all"], [*counts, np.sum(counts, axis=0)], strict=True):
        print(
            f"\n{name}: {matched} matched, {true} marked, {found} found, F1 {2 * matched / (true + found):.3f}", end=""
        )
    assert len(counts) == 12
