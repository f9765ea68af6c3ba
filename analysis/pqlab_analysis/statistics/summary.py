"""The tables that summary.csv and means.csv hold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..schema import MEAN, METRICS, PERCENTILES, TIME_METRICS, Statistic
from ..study import Study
from .analysis import Analysis, as_analysis
from .estimate import ESTIMATE_FIELDS, FLAG_FIELDS, Interval

_SUMMARY_COLUMNS = [
    *("metric", "percentile", "n", "failed", "value_ms", "ci_low_ms", "ci_high_ms", "added_ms"),
    *("increase_pct", "increase_ci_low", "increase_ci_high", "added_ci_low", "added_ci_high"),
    *("distinguishable", "experimental", "resolved", "beside_gap"),
]
_MEAN_COLUMNS = [
    *("quantity", "n", "failed", "value", "ci_low", "ci_high"),
    *("added", "added_ci_low", "added_ci_high"),
    *("increase_pct", "increase_ci_low", "increase_ci_high", "distinguishable", "resolved"),
    *("handshakes_per_core_s", "experimental"),
]


def compute_handshake_rate(server_cpu_ms: Interval) -> Interval:
    """The handshakes a second that one core completes, from the mean CPU time of one."""
    value, low, high = (1000 / time_ms if time_ms > 0 else np.nan for time_ms in server_cpu_ms)
    return Interval(value, high, low)


def format_experimental_column(analysis: Analysis, cells: list[int]) -> str | None:
    """The names of the experimental code that `cells` use, then of any that only baselines use."""
    names = analysis.get_experimental_code(cells)
    baseline_names = analysis.get_experimental_code(analysis.grid.get_baselines(cells))
    labels = [*names, *(f"{name} (baseline)" for name in baseline_names if name not in names)]
    return ", ".join(labels) or None


def _build_estimate_table(
    analysis: Analysis, metrics: Sequence[str], statistics: Sequence[Statistic]
) -> pd.DataFrame:
    """A row per cell, metric and statistic."""
    cells, rows_per_cell = analysis.grid.all_cells, len(metrics) * len(statistics)
    table = analysis.cell_table.iloc[np.arange(len(cells)).repeat(rows_per_cell)]
    table = table.reset_index(drop=True)
    for fields, get_values in (
        (ESTIMATE_FIELDS, analysis.get_estimates),
        (FLAG_FIELDS, analysis.get_flags),
    ):
        arrays = [get_values(metric, statistic) for metric in metrics for statistic in statistics]
        table[list(fields)] = np.stack(arrays, axis=1).reshape(-1, len(fields))
    table["metric"] = np.tile(np.repeat(metrics, len(statistics)), len(cells))
    table["percentile"] = np.tile(statistics, len(cells) * len(metrics))
    # Only a time counts a sample without a value, as slower than the others.
    missing_counts = np.column_stack([analysis.count_missing_values(metric) for metric in metrics])
    is_time = np.array([metric in TIME_METRICS for metric in metrics])
    is_failure = [
        metric in TIME_METRICS and analysis.is_metric_recorded(cell, metric)
        for cell in cells
        for metric in metrics
    ]
    sample_counts = analysis.sample_counts[:, np.newaxis] - missing_counts * ~is_time
    table["n"] = sample_counts.repeat(len(statistics))
    table["failed"] = (missing_counts.ravel() * np.array(is_failure, bool)).repeat(len(statistics))
    lower_bounds, upper_bounds = table["added_ci_low"], table["added_ci_high"]
    is_significant = ((lower_bounds > 0) | (upper_bounds < 0)).astype("boolean")
    table["distinguishable"] = is_significant.where(lower_bounds.notna() | upper_bounds.notna())
    experimental_labels = pd.array(
        [format_experimental_column(analysis, [cell]) for cell in cells], "str"
    )
    table["experimental"] = experimental_labels.repeat(rows_per_cell)
    return table


def build_summary(study: Study | Analysis) -> pd.DataFrame:
    """A row per cell, time and percentile."""
    analysis = as_analysis(study)
    table = _build_estimate_table(analysis, list(TIME_METRICS), PERCENTILES)
    return table[[*analysis.cell_table.columns, *_SUMMARY_COLUMNS]]


def build_means(study: Study | Analysis) -> pd.DataFrame:
    """A row per cell and quantity, which is named as its column of the samples."""
    analysis = as_analysis(study)
    table = _build_estimate_table(analysis, list(METRICS), [MEAN])
    table = table.rename(columns={name: name.removesuffix("_ms") for name in ESTIMATE_FIELDS})
    table["quantity"] = table["metric"].map(
        {name: metric.column for name, metric in METRICS.items()}
    )
    server_cpu_ms = table["value"].where(
        (table["metric"] == "server_cpu_ms") & (table["value"] > 0)
    )
    table["handshakes_per_core_s"] = 1000 / server_cpu_ms
    return table[[*analysis.cell_table.columns, *_MEAN_COLUMNS]]
