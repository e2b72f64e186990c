"""Names for the arrays that cross module borders. Images are indexed [y, x], with the origin at the top left."""

from typing import Any

from numpy.typing import NDArray

# NumPy's types cannot state shapes and OpenCV's stubs lose the element type, so these names carry the meaning.
Rgb = NDArray[Any]  # uint8, [y, x, 3]
Mask = NDArray[Any]  # bool
Floats = NDArray[Any]
Integers = NDArray[Any]
