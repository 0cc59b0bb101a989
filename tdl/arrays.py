"""Names for the array types that cross module boundaries, and the floats' one limit."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# Beyond this, a float no longer holds every whole number.
HUGE = 2**53
