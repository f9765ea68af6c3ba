"""The overview's table and sentences as text, for the page, the terminal and LaTeX."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import isfinite
from typing import NamedTuple

from ..formatting import (
    NOT_SIGNIFICANT_LABEL,
    NOT_SIGNIFICANT_NOTE,
    UNKNOWN_LABEL,
    UNRESOLVED_MARK,
    WINDOW_GAIN_MARK,
    WINDOW_GAIN_NOTE,
    format_difference,
    format_handshake_rate,
    format_list,
    format_signed_bytes,
    format_signed_number,
    format_variant_list,
)
from ..schema import METRICS, get_axis
from ..statistics.analysis import Analysis
from ..statistics.estimate import Estimate, Interval
from ..statistics.extremes import partition_intervals_into_tiers
from ..statistics.window_gain import has_window_gain
from .overview import Overview, TypicalCost
from .ranges import is_within_tolerance
from .weighted import WeightedCost, describe_mix
from .worst_case import WorstCase

TIME_TITLES = {
    "handshake": "Handshake",
    "server_handshake": "Server handshake",
    "ttfb": "First byte",
    "ttlb": "Last byte",
}
# The conventional response-time limits: under 0.1 s feels instant, and over 1 s interrupts a user.
NOTICEABLE_DELAY_MS, DISRUPTIVE_DELAY_MS = 100, 1000
_MIN_RELEVANT_INCREASE_PCT = 0.5
_MAX_RANKED_LABELS = 8
_MAX_BEST_LABELS = 3


class Entry(NamedTuple):
    text: str = ""
    marks: str = ""
    percentage: str = ""
    detail: str = ""
    category: str = ""
    gain: str = ""
    """The largest reduction in any cell."""

    @property
    def marked_text(self) -> str:
        return self.text + self.marks.replace(NOT_SIGNIFICANT_LABEL, f" {NOT_SIGNIFICANT_LABEL}")


@dataclass(frozen=True)
class OverviewText:
    sentences: list[str]
    column_titles: list[str]
    entries_by_label: dict[str, list[Entry]]
    caption: str
    column_notes: str
    notes: list[str]


def classify_delay(low_ms: float, high_ms: float) -> str:
    """The category that the bounds of an added time establish; empty if none."""
    if low_ms >= NOTICEABLE_DELAY_MS:
        return "disruptive" if low_ms >= DISRUPTIVE_DELAY_MS else "noticeable"
    return "unnoticeable" if high_ms < NOTICEABLE_DELAY_MS else ""


def format_overview(overview: Overview) -> OverviewText:
    rows = overview.displayed_rows
    columns = {}
    if overview.options.weights:
        columns["Your mix"] = [_format_weighted_cost(overview, row.weighted_cost) for row in rows]
    for metric in overview.metrics:
        columns[TIME_TITLES[metric]] = [
            _format_worst_case(row.worst_cases.get(metric))._replace(
                gain=_format_gain(overview.analysis, row.medians[metric], metric)
            )
            for row in rows
        ]
    row_costs = list(map(overview.compute_costs, rows))
    cpu_costs = [costs.get("server_cpu_ms") for costs in row_costs]
    columns["Bytes"] = [
        _format_bytes(*map(costs.get, overview.byte_columns)) for costs in row_costs
    ]
    columns["Server CPU"] = list(map(_format_server_cpu, cpu_costs))
    columns = {
        title: column for title, column in columns.items() if any(entry.text for entry in column)
    }
    marks = "".join(entry.marks + entry.gain for column in columns.values() for entry in column)
    precision_pct = overview.analysis.study.precision_pct
    notes = {
        NOT_SIGNIFICANT_LABEL: NOT_SIGNIFICANT_NOTE,
        UNRESOLVED_MARK: f"{UNRESOLVED_MARK} Not resolved to ±{precision_pct:g}%,"
        " or an unresolved cell may be worse.",
        WINDOW_GAIN_MARK: f"{WINDOW_GAIN_MARK} The transfer is {WINDOW_GAIN_NOTE}.",
    }
    return OverviewText(
        describe_overview(overview),
        list(columns),
        {
            row.label: [column[index] for column in columns.values()]
            for index, row in enumerate(rows)
        },
        _format_caption(overview, len(rows)),
        " ".join(_describe_columns(overview, list(filter(None, cpu_costs)))),
        [note for mark, note in notes.items() if mark in marks],
    )


def describe_overview(overview: Overview) -> list[str]:
    summary = _describe_ranking if overview.options.weights else _describe_best_options
    return list(filter(None, [_describe_worst_case(overview), summary(overview)]))


def _format_time(time_ms: float) -> str:
    return format_signed_number(time_ms, " ms")


def _format_worst_case(case: WorstCase | None) -> Entry:
    if case is None:
        return Entry()
    if case.status == "failed":
        return Entry("fails", detail=case.location, category="disruptive")
    category = classify_delay(case.low_ms, case.high_ms)
    if case.status == "unresolved":
        return Entry("unresolved", UNRESOLVED_MARK, category=category)
    if case.status == "bounded":
        return Entry(f"≥ {_format_time(case.low_ms)}", UNRESOLVED_MARK, "", case.location, category)
    estimate = case.estimate
    is_insignificant = not (case.low_ms > 0 or estimate.is_significant)
    marks = NOT_SIGNIFICANT_LABEL * is_insignificant + WINDOW_GAIN_MARK * case.has_window_gain
    marks += UNRESOLVED_MARK * case.is_provisional
    percentage = format_signed_number(estimate.increase_pct, "%")
    return Entry(
        _format_time(estimate.added_ms), marks, percentage, format_location(case), category
    )


def format_location(case: WorstCase) -> str:
    """Empty if the cell is not established as slower than its baseline by a relevant amount."""
    if case.status != "measured":
        return case.location
    is_relevant = case.low_ms > 0 and case.estimate.increase_pct >= _MIN_RELEVANT_INCREASE_PCT
    return case.location if is_relevant else ""


def _format_gain(analysis: Analysis, estimates: dict[int, Estimate], metric: str) -> str:
    """The worst cell alone would not show what a remedy achieves."""
    cells = [
        cell
        for cell, estimate in estimates.items()
        if estimate.resolved and estimate.increase_ci_high < -_MIN_RELEVANT_INCREASE_PCT
    ]
    if len(estimates) == 1 or not cells:
        return ""
    cell = min(cells, key=lambda cell: estimates[cell].added_ms)
    mark = WINDOW_GAIN_MARK * has_window_gain(analysis, cell, metric)
    return f"best {_format_time(estimates[cell].added_ms)}{mark}"


def _format_weighted_cost(overview: Overview, cost: WeightedCost | None) -> Entry:
    if cost is None:
        return Entry(UNKNOWN_LABEL)
    ranks = [row.weighted_cost.rank for row in overview.rows if row.weighted_cost]
    return Entry(
        _format_time(cost.added_ms.value),
        UNRESOLVED_MARK * (not cost.is_resolved) + WINDOW_GAIN_MARK * cost.has_window_gain,
        format_signed_number(cost.increase_pct, "%"),
        f"rank {cost.rank}" + ", tied" * (ranks.count(cost.rank) > 1),
    )


def _format_bytes(client: TypicalCost | None, server: TypicalCost | None) -> Entry:
    if not (client and server):
        return Entry()
    return Entry(
        format_signed_bytes(client.added + server.added),
        UNRESOLVED_MARK * (not (client.is_resolved and server.is_resolved)),
        detail=f"client {format_signed_bytes(client.added)}",
    )


def _format_server_cpu(cost: TypicalCost | None) -> Entry:
    if not cost:
        return Entry()
    marks = UNRESOLVED_MARK * (not cost.is_resolved)
    return Entry(
        _format_time(cost.added), marks, detail=f"{format_handshake_rate(cost.value)}/s/core"
    )


def _format_caption(overview: Overview, displayed_count: int) -> str:
    grid, options = overview.analysis.grid, overview.options
    matched_keys = [get_axis(name).key for name in options.remedy_axes if name not in grid.baseline]
    matched_clause = f" with the same {format_list(matched_keys)}" if matched_keys else ""
    scope = ", in each row's worst cell" if options.condition_axes else ""
    caption = f"Added to the median times of {grid.baseline_label}{matched_clause}{scope}."
    if displayed_count < len(overview.rows):
        caption += f" These are {displayed_count} of {len(overview.rows):,} rows."
    return caption


def _describe_columns(overview: Overview, cpu_costs: list[TypicalCost]) -> Iterator[str]:
    is_wire = overview.byte_columns[0].endswith("wire_bytes")
    yield f"Bytes are what both sides send {'on the wire' if is_wire else 'in the TLS handshake'}."
    if cpu_costs:
        rates = {format_handshake_rate(cost.baseline_value) for cost in cpu_costs}
        baseline_clause = f" (baseline {rates.pop()})" if len(rates) == 1 else ""
        yield f"CPU time is a handshake's mean; /s/core is handshakes a second{baseline_clause}."
    if any(row.weighted_cost for row in overview.rows):
        yield f"Your mix: {describe_mix(overview.options)}."


def _describe_worst_case(overview: Overview) -> str:
    row, metric = overview.find_worst_entry()
    case, title = row.worst_cases[metric], METRICS[metric].title
    location = f" ({case.location})" if case.location else ""
    if case.status == "failed":
        return f"Worst case{location}: {row.label} fails or times out in most connections."
    cases = [case for row in overview.rows for case in row.worst_cases.values()]
    if case.status == "unresolved" or not case.low_ms > 0:
        max_high_ms = max(case.high_ms for case in cases)
        if not isfinite(max_high_ms):
            return "No increase is established, and some medians are unknown or have no bound."
        return f"No increase is established, and none exceeds {_format_time(max_high_ms)}."
    amount = f"at least {_format_time(case.low_ms)}"
    if case.status == "measured" and is_within_tolerance(case.estimate.added_ms, case.low_ms):
        amount = format_difference(case.estimate)
    is_settled = case.status == "measured" and not any(
        other.is_provisional and other.high_ms > case.sort_key for other in cases
    )
    return (
        f"Worst {'' if is_settled else 'established '}case{location}: {row.label} adds {amount}"
        f" to the median {title}{WINDOW_GAIN_MARK * case.has_window_gain}."
    )


def _describe_best_options(overview: Overview) -> str:
    """Names the options whose worst case is certainly below that of all others."""
    intervals = []
    for row in overview.rows:
        cases = row.worst_cases.values()
        low_ms, high_ms = max(case.low_ms for case in cases), max(case.high_ms for case in cases)
        intervals.append(Interval(low_ms, low_ms, high_ms))
    best_indices, *other_tiers = partition_intervals_into_tiers(intervals)
    if not other_tiers or len(best_indices) > _MAX_BEST_LABELS:
        return ""
    labels = " and ".join(overview.rows[index].label for index in best_indices)
    high_ms = max(intervals[index].high for index in best_indices)
    return f"Smallest worst case: {labels}, at most {_format_time(high_ms)} in every median."


def _describe_ranking(overview: Overview) -> str:
    costs = [(row.label, row.weighted_cost) for row in overview.rows if row.weighted_cost]
    if not costs:
        return "Your mix cannot be ranked: a median that it needs is unknown or not measured."

    if len(costs) > 1 and costs[-1][1].rank == 1:
        return "For your mix, these samples do not establish an order."

    def format_cost(label: str, cost: WeightedCost) -> str:
        amount = _format_time(cost.added_ms.value) if cost.is_resolved else "unresolved"
        return f"{label} ({amount}{WINDOW_GAIN_MARK * cost.has_window_gain})"

    tiers = [
        " ≈ ".join(format_cost(*item) for item in tier)
        for _, tier in groupby(costs[:_MAX_RANKED_LABELS], lambda item: item[1].rank)
    ]
    text = " < ".join(tiers)
    if (omitted_count := len(costs) - _MAX_RANKED_LABELS) > 0:
        text += f", and {omitted_count:,} more"
    text = f"For your mix, least added time first: {text}."
    if unranked_labels := [row.label for row in overview.rows if not row.weighted_cost]:
        text += f" Unknown in part of the mix: {format_variant_list(unranked_labels)}."
    return text
