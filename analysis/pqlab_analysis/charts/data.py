"""A figure's values: as marks to draw, and as the table that is saved as CSV."""

from math import isnan
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from ..cells import Coordinates
from ..formatting import GAP_MARK, WINDOW_GAIN_MARK
from ..schema import METRICS, Statistic
from ..specs import FigureSpec, PublishedSpec
from ..statistics.analysis import Analysis
from ..statistics.distribution import Distribution
from ..statistics.estimate import Estimate, Interval
from ..statistics.intervals import compute_cdf_interval
from ..statistics.ranks import FloatArray
from ..statistics.summary import compute_handshake_rate, format_experimental_column
from ..statistics.window_gain import has_window_gain
from .layout import FigureLayout

_MAX_CDF_STEPS = 1000
_CDF_COLUMNS = ["value_ms", "share", "share_ci_low", "share_ci_high"]
_RATE_COLUMNS = ["handshakes_per_core_s", "rate_ci_low", "rate_ci_high"]


class PlotMark(NamedTuple):
    coordinates: Coordinates
    values: FloatArray
    """A value and its two bounds; for a CDF, rows of _CDF_COLUMNS."""
    is_unresolved: bool = False
    has_window_gain: bool = False
    is_beside_gap: bool = False

    @property
    def symbols(self) -> str:
        """The marks that are printed beside the value."""
        return WINDOW_GAIN_MARK * self.has_window_gain + GAP_MARK * self.is_beside_gap


def _get_column_name(name: str, spec: FigureSpec) -> str:
    return name if METRICS[spec.metric].unit == "ms" else name.removesuffix("_ms")


def estimate_quantity(estimate: Estimate, spec: FigureSpec | PublishedSpec) -> Interval:
    """The part of `estimate` that `spec.show` names."""
    interval = estimate.get_interval(spec.quantity)
    return compute_handshake_rate(interval) if spec.show == "rate" else interval


def compute_percentile_marks(
    analysis: Analysis, layout: FigureLayout
) -> tuple[list[PlotMark], pd.DataFrame]:
    spec, marks, rows = layout.spec, [], []
    for coordinates, cells in layout.points:
        statistic = cast("Statistic", coordinates["percentile"])
        estimate = analysis.estimate_pool(cells, spec.metric, statistic)
        interval = estimate_quantity(estimate, spec)
        is_window_gain = all(
            has_window_gain(analysis, cell, spec.metric, statistic) for cell in cells
        )
        is_unresolved = not (estimate.is_resolved(spec.quantity) or isnan(interval.value))
        is_beside_gap = estimate.beside_gap
        if spec.shows_difference and (baselines := analysis.grid.get_baselines(cells)):
            is_beside_gap |= analysis.estimate_pool(baselines, spec.metric, statistic).beside_gap
        marks.append(
            PlotMark(coordinates, np.array(interval), is_unresolved, is_window_gain, is_beside_gap)
        )
        fields = {_get_column_name(name, spec): value for name, value in estimate._asdict().items()}
        if spec.show == "rate":
            fields |= dict(zip(_RATE_COLUMNS, interval, strict=True))
        rows.append(
            {
                **coordinates,
                "metric": spec.metric,
                "n": int(analysis.sample_counts[cells].sum()),
                **fields,
                "window_gain": is_window_gain,
                "experimental": format_experimental_column(analysis, cells),
            }
        )
    return marks, pd.DataFrame(rows)


def compute_cdf_marks(
    analysis: Analysis, layout: FigureLayout
) -> tuple[list[PlotMark], pd.DataFrame]:
    marks = [
        PlotMark(coordinates, _compute_cdf(analysis.pool_cells(cells, layout.spec.metric)))
        for coordinates, cells in layout.points
    ]
    labels = pd.DataFrame([mark.coordinates for mark in marks]).drop(columns="percentile")
    labels["experimental"] = [
        ", ".join(analysis.get_experimental_code(cells)) or None for _, cells in layout.points
    ]
    labels = labels.loc[labels.index.repeat([len(mark.values) for mark in marks])]
    curves = pd.DataFrame(
        np.concatenate([mark.values for mark in marks]),
        columns=[_get_column_name(name, layout.spec) for name in _CDF_COLUMNS],
    )
    table = labels.reset_index(drop=True).join(curves)
    return marks, table[[*table.columns.drop("experimental"), "experimental"]]


def _compute_cdf(distribution: Distribution) -> FloatArray:
    """Rows of _CDF_COLUMNS. Connections that never finished keep the curve below 100%."""
    times, sample_count = distribution.times, len(distribution.times)
    if not sample_count:
        return np.full((1, len(_CDF_COLUMNS)), np.nan)
    fractional_ranks = np.linspace(1, sample_count, min(sample_count, _MAX_CDF_STEPS))
    ranks = np.unique(fractional_ranks.round().astype(np.int64))
    finished_count = int(times.searchsorted(np.inf))
    ranks = np.append(ranks[ranks < finished_count], max(finished_count, 1))
    values = times[ranks - 1]
    values, fractions = np.where(np.isfinite(values), [values, ranks / sample_count], np.nan)
    return np.column_stack([values, fractions, *compute_cdf_interval(fractions, distribution)])
