"""Compares published numbers with the measured ones."""

from collections import Counter
from collections.abc import Hashable, Mapping
from math import isnan, nan
from typing import Any

import pandas as pd

from .. import formatting
from ..charts.data import estimate_quantity
from ..errors import AnalysisError
from ..schema import METRICS, format_coordinates, format_value
from ..selection import select_published_cells
from ..specs import PublishedSpec
from ..statistics.analysis import Analysis, as_analysis
from ..statistics.estimate import Estimate, Interval
from ..statistics.window_gain import has_window_gain
from ..study import Study

EXPERIMENTAL_PREFIX = "; experimental code: "
_COLUMNS = [
    *("source", "quantity", "conditions", "unit", "published_low", "published_high", "tolerance"),
    *("ours", "ci_low", "ci_high", "verdict", "reason", "relative_tolerance_pct"),
    *("resolved", "beside_gap", "window_gain"),
]


def _estimate_measured_interval(spec: PublishedSpec, estimates: list[Estimate]) -> Interval:
    numerator, *denominators = (estimate_quantity(estimate, spec) for estimate in estimates)
    if not denominators:
        return numerator
    (denominator,) = denominators
    ratio = numerator.value / denominator.value if denominator.value else nan
    if not denominator.low > 0 or any(map(isnan, (*numerator, *denominator))):
        return Interval(ratio, nan, nan)
    # The minimum and maximum ratio that the two intervals allow.
    ratios = [
        dividend / divisor
        for dividend in (numerator.low, numerator.high)
        for divisor in (denominator.low, denominator.high)
    ]
    return Interval(ratio, min(ratios), max(ratios))


def _format_conditions(analysis: Analysis, spec: PublishedSpec, pools: list[list[int]]) -> str:
    grid, cells = analysis.grid, pools[0]
    selected_dimensions = {
        "variant",
        *(grid.resolve_dimension(key) for selector in spec.select for key in selector),
    }
    constant_dimensions = [
        name
        for name in grid.columns
        if name in selected_dimensions and len(grid.get_levels(name, cells)) == 1
    ]
    text = format_coordinates(grid.get_coordinates(cells[0], constant_dimensions))
    if spec.pool:
        text += ", pooled"
    used_cells = [cell for pool in pools for cell in pool]
    if spec.shows_difference:
        used_cells += grid.get_baselines(used_cells)
    if experimental_notes := analysis.get_experimental_code(used_cells):
        text += EXPERIMENTAL_PREFIX + ", ".join(experimental_notes)
    return text


def _classify_agreement(spec: PublishedSpec, measured_interval: Interval) -> str:
    low, high = (
        value + sign * (spec.tolerance + abs(value) * spec.relative_tolerance / 100)
        for sign, value in ((-1, min(spec.value)), (1, max(spec.value)))
    )
    if isnan(measured_interval.value):
        return "ours is unknown"
    if low <= measured_interval.value <= high:
        return "agrees"
    if isnan(measured_interval.low) or isnan(measured_interval.high):
        return "we have no interval"
    return (
        "within our interval"
        if measured_interval.low <= high and low <= measured_interval.high
        else "differs"
    )


def _build_published_row(analysis: Analysis, spec: PublishedSpec) -> list[object]:
    try:
        pools = select_published_cells(analysis.grid, spec)
        conditions = _format_conditions(analysis, spec, pools)
        estimates = [analysis.estimate_pool(cells, spec.metric, spec.statistic) for cells in pools]
        measured_interval = _estimate_measured_interval(spec, estimates)
        is_resolved = all(estimate.is_resolved(spec.quantity) for estimate in estimates)
        is_beside_gap = any(estimate.beside_gap for estimate in estimates)
        is_window_gain = spec.shows_difference and all(
            has_window_gain(analysis, cell, spec.metric, spec.statistic) for cell in pools[0]
        )
    except AnalysisError:
        if not analysis.study.partial:
            raise
        conditions, measured_interval = "not measured yet", Interval(nan, nan, nan)
        is_resolved = is_beside_gap = is_window_gain = False
    metric = METRICS[spec.metric]
    quantity = f"{format_value('percentile', spec.statistic)} {metric.short_title}"
    if spec.show not in ("time", "value"):
        quantity += f" {spec.show}"
    if spec.over:
        quantity += f", over {spec.over}'s"
    unit = "×" if spec.over else {"increase": "%", "rate": "/s"}.get(spec.show, metric.unit)
    published_fields = min(spec.value), max(spec.value), spec.tolerance
    verdict = _classify_agreement(spec, measured_interval)
    reason = spec.reason if verdict == "differs" else ""
    return [
        spec.source,
        quantity,
        conditions,
        unit,
        *published_fields,
        *measured_interval,
        verdict,
        reason,
        spec.relative_tolerance,
        is_resolved,
        is_beside_gap,
        is_window_gain,
    ]


def build_published_table(study: Study | Analysis) -> pd.DataFrame:
    """A row per `[[published]]` table: the contents of published.csv."""
    analysis = as_analysis(study)
    rows = [_build_published_row(analysis, spec) for spec in analysis.study.published]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _format_unit(unit: str) -> str:
    return f" {unit}" if unit.isalpha() else unit


def format_published_value(row: Mapping[Hashable, Any]) -> str:
    """`row` is a row of the published table."""
    text = formatting.format_range([row["published_low"], row["published_high"]], "{:,.10g}".format)
    text += f" ± {row['tolerance']:,g}" if row["tolerance"] else ""
    text = text.replace("-", "−") + _format_unit(row["unit"])
    percentage = row["relative_tolerance_pct"]
    return f"{text} ± {percentage:g}%{' of that' * (row['unit'] == '%')}" if percentage else text


def format_measured_value(row: Mapping[Hashable, Any]) -> tuple[str, str]:
    """The value with its unit, and its marks."""
    marks = (
        formatting.UNRESOLVED_MARK * (not row["resolved"] and not isnan(row["ours"]))
        + formatting.WINDOW_GAIN_MARK * row["window_gain"]
        + formatting.GAP_MARK * row["beside_gap"]
    )
    return formatting.format_number(row["ours"], _format_unit(row["unit"])), marks


def describe_published_table(table: pd.DataFrame, precision_pct: float) -> list[str]:
    """The number of rows with each verdict, and the notes on the marks."""
    counts = Counter(table["verdict"]).most_common()
    marks = [format_measured_value(row)[1] for row in table.to_dict("records")]
    return [
        f"Of {formatting.format_count(len(table), 'published number')}:"
        f" {', '.join(f'“{verdict}” {count:,}' for verdict, count in counts)}.",
        *formatting.describe_marks(marks, precision_pct),
    ]
