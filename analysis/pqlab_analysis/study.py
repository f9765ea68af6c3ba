"""The input of analysis: the samples, and the experiment's description of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .schema import DEFAULT_KEY_PERCENTILES, DEFAULT_PRECISION_PCT, DimensionValue

if TYPE_CHECKING:
    import pandas as pd

    from .specs import FigureSpec, PublishedSpec


@dataclass(frozen=True)
class VariantOrigin:
    """The table that a variant was expanded from."""

    table_name: str
    labels: dict[str, str] = field(default_factory=dict)
    """The label of each expanded key: {"chain_size": "8kB"} for `pq[chain_size=8kB]`."""


class LevelWeight(NamedTuple):
    coordinates: dict[str, DimensionValue]
    """One value of a sweep key, by column."""
    fraction: float
    """Positive. The fractions of one key sum to 1."""


Weights = Mapping[str, Sequence[LevelWeight]]
"""The `[weights]` table, by sweep key."""


@dataclass
class Study:
    samples: pd.DataFrame
    """A row per connection, as in samples.parquet."""
    variants: dict[str, dict[str, Any]]
    """Each variant's keys, in the experiment's order."""
    baseline: dict[str, Any] = field(default_factory=dict)
    """Values of `variant`, axes or expanded variant keys. Empty means the first variant."""
    seed: int = 1
    run: dict[str, Any] = field(default_factory=dict)
    """The contents of run.json."""
    title: str = ""
    notes: str = ""
    figures: list[FigureSpec] = field(default_factory=list)
    published: list[PublishedSpec] = field(default_factory=list)
    partial: bool = False
    variant_origins: dict[str, VariantOrigin] = field(default_factory=dict)
    """By variant name. A variant with no entry is its own table, with no expanded key."""
    weights: Weights = field(default_factory=dict)
    precision_pct: float = DEFAULT_PRECISION_PCT
    """An estimate is resolved if both bounds are within this many percentage points of it."""
    key_percentiles: tuple[int, ...] = DEFAULT_KEY_PERCENTILES
    """The percentiles that the stopping rule resolves."""

    @property
    def is_paired(self) -> bool:
        """Whether sample i of every cell had the same lane seed."""
        return bool(self.run.get("paired"))

    def get_variant_metadata(self, variant: str) -> dict[str, Any]:
        """What the runner recorded about `variant`; empty if nothing."""
        metadata: dict[str, Any] = self.run.get("variants", {}).get(variant, {})
        return metadata
