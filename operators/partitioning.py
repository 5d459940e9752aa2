"""How many partitions an input makes, and which of its pieces go together."""

import math
from collections.abc import Sequence
from typing import TypeVar

from operators.settings import Settings

T = TypeVar("T")


def count_of_parts(size: int, settings: Settings) -> int:
    """One, or a number that keeps every worker busy to the end."""
    parts = math.ceil(size / settings.partition_size)
    return 1 if parts <= 1 else math.ceil(parts / settings.parallelism) * settings.parallelism


def in_equal_shares(sized: Sequence[tuple[T, int]], settings: Settings) -> list[list[T]]:
    """Runs of pieces that cannot be cut. Each goes to the share that holds its middle."""
    total = sum(size for _, size in sized)
    parts, passed = count_of_parts(total, settings), 0
    shares: dict[int, list[T]] = {}
    for piece, size in sized:
        shares.setdefault((passed + size // 2) * parts // (total + 1), []).append(piece)
        passed += size
    return list(shares.values())
