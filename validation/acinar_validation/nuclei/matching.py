"""Pairing detected nuclei with marked ones."""

import numpy as np
from acinar.core.arrays import Floats, Integers
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

MATCH_RADIUS_UM = 3.0


def matched(marked: Floats, found: Floats, radius: float) -> tuple[Integers, Integers]:
    """Indices of one-to-one pairs no further apart than `radius`. More pairs come first, and then closer ones."""
    if not (len(marked) and len(found)):
        return np.empty(0, int), np.empty(0, int)
    near = KDTree(marked).sparse_distance_matrix(KDTree(found), radius, output_type="ndarray")
    costs = csr_array((1 + near["v"] / radius, (near["i"], near["j"])), (len(marked), len(found)))
    # Each marked nucleus may instead go unpaired, at a cost that no real chain of pairs reaches.
    rows, columns = min_weight_full_bipartite_matching(hstack([costs, 1000 * eye_array(len(marked))], format="csr"))
    return rows[columns < len(found)], columns[columns < len(found)]
