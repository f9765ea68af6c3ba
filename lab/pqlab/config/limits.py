"""Limits on the size of an experiment. The runner's own limits are in its catalog."""

from ..errors import InputError

MAX_EXPERIMENT_BYTES = 2**24
"""Enough for a stored experiment that has one table, with every default, for each cell."""
MAX_VARIANTS = 256
MAX_CELLS = 20_000
MAX_SAMPLES = 1_000_000
MAX_CONNECTIONS = 10_000_000


def check_limit(count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {noun} exceed the limit of {limit:,}")
