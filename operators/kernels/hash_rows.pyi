from collections.abc import Sequence

import pyarrow as pa

def pack(columns: Sequence[pa.Array], rows: int) -> pa.Array:
    """Columns are `string`, `binary`, or a whole number of bytes wide."""

def unpack(packed: pa.Array, types: Sequence[pa.DataType]) -> list[pa.Array]:
    """A NULL gives NULL in every column."""
