"""Columns are `string`, `binary`, or a whole number of bytes wide. No row number is checked."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

def gather(values: pa.Array, rows: npt.NDArray[np.int32]) -> pa.Array:
    """`take`, for a column without NULLs."""

def scatter(arrays: Sequence[pa.Array], type: pa.DataType, places: npt.NDArray[np.int32]) -> pa.Array:
    """The values of the arrays, one after another, each put in its place."""

def runs(values: pa.Array, bounds: npt.NDArray[np.int64], rows: int) -> pa.Array:
    """The `rows` that lie within some starts and stops, which are in order. There is at least one."""
