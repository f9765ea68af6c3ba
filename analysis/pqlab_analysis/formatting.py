"""Formats times, differences and intervals. An unknown value is never formatted as a number."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isnan

from .statistics.estimate import Estimate

UNKNOWN_LABEL = "unknown"
NOT_SIGNIFICANT_LABEL = "n.s."
NOT_SIGNIFICANT_NOTE = f"{NOT_SIGNIFICANT_LABEL} (not significant): the interval includes zero."
NO_INTERVAL_NOTE = "A blank interval: too few samples for one."
UNKNOWN_NOTE = f"{UNKNOWN_LABEL}: the percentile falls among connections that failed or timed out."
NOT_RECORDED_NOTE = "The server handshake time is not recorded with an external program."
UNRESOLVED_MARK, WINDOW_GAIN_MARK, GAP_MARK = "†", "‡", "§"
WINDOW_GAIN_NOTE = "faster only because the longer handshake opened TCP's congestion window"
_MAX_LISTED_VARIANTS = 8


def describe_marks(marks: Iterable[str], precision_pct: float) -> list[str]:
    """A sentence for each kind of mark that occurs in `marks`."""
    notes = {
        UNRESOLVED_MARK: f"Unresolved: its 95% interval is wider than ±{precision_pct:g}% of the"
        f" value, or ±{precision_pct:g} points of the increase.",
        WINDOW_GAIN_MARK: f"The transfer is {WINDOW_GAIN_NOTE}.",
        GAP_MARK: "Beside a retransmission gap: a few samples more or fewer make it jump.",
    }
    used_marks = set("".join(marks))
    return [f"{mark} {note}" for mark, note in notes.items() if mark in used_marks]


def format_value_marks(estimate: Estimate) -> str:
    if isnan(estimate.value_ms):
        return ""
    return UNRESOLVED_MARK * (not estimate.value_resolved) + GAP_MARK * estimate.beside_gap


def format_difference_marks(estimate: Estimate, has_window_gain: bool = False) -> str:
    if isnan(estimate.added_ms):
        return ""
    return UNRESOLVED_MARK * (not estimate.resolved) + WINDOW_GAIN_MARK * has_window_gain


def format_ms(value: float) -> str:
    if isnan(value):
        return UNKNOWN_LABEL
    return f"{value:,.{0 if value >= 1000 else 1 if value >= 100 else 2 if value >= 1 else 3}f}"


def format_signed_number(value: float, unit: str = "") -> str:
    """Keeps two or three significant digits, since a hybrid's cost can be 0.05 ms."""
    if isnan(value):
        return "?"
    magnitude = abs(value)
    magnitude_text = f"{magnitude:,.{sum(magnitude < limit for limit in (99.95, 9.995, 0.0995))}f}"
    return (
        "0" if magnitude_text == "0.000" else ("−" if value < 0 else "+") + magnitude_text
    ) + unit


def format_number(value: float, unit: str = "") -> str:
    """As `format_signed_number`, without a plus sign."""
    return UNKNOWN_LABEL if isnan(value) else format_signed_number(value, unit).removeprefix("+")


def format_signed_bytes(byte_count: float) -> str:
    if abs(byte_count) >= 999.5:
        return format_signed_number(byte_count / 1000, " kB")
    return f"{byte_count:+.0f} B".replace("-", "−") if round(byte_count) else "0 B"


def format_handshake_rate(server_cpu_ms: float) -> str:
    """The handshakes a second that one core completes, to three significant digits."""
    return f"{float(f'{1000 / server_cpu_ms:.3g}'):,.10g}" if server_cpu_ms > 0 else ""


def format_added_time(estimate: Estimate) -> str:
    return "" if isnan(estimate.added_ms) else format_signed_number(estimate.added_ms)


def format_increase(estimate: Estimate) -> str:
    return "" if isnan(estimate.increase_pct) else format_signed_number(estimate.increase_pct, "%")


def format_increase_interval(estimate: Estimate) -> str:
    if not estimate.has_difference_interval:
        return ""
    return " to ".join(
        map(format_signed_number, (estimate.increase_ci_low, estimate.increase_ci_high))
    )


def format_significance(estimate: Estimate) -> str:
    return (
        NOT_SIGNIFICANT_LABEL
        if estimate.has_difference_interval and not estimate.is_significant
        else ""
    )


def format_difference(estimate: Estimate) -> str:
    """For example "+35.1 ms (+50.0%)"."""
    added_ms, increase_pct = estimate.added_ms, estimate.increase_pct
    return f"{format_signed_number(added_ms, ' ms')} ({format_signed_number(increase_pct, '%')})"


def format_interval(low: float, high: float) -> str:
    if isnan(low) and isnan(high):
        return ""
    return " to ".join(format_signed_number(bound).removeprefix("+") for bound in (low, high))


def format_range(values: Sequence[float], formatter: Callable[[float], str]) -> str:
    """The minimum and the maximum, or one number if both have the same text."""
    return " to ".join(dict.fromkeys(map(formatter, (min(values), max(values)))))


def format_count(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: Iterable[str]) -> str:
    *leading_items, last_item = items
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def format_variant_list(variants: Sequence[str]) -> str:
    """Names up to _MAX_LISTED_VARIANTS variants, and counts the rest."""
    if (omitted_count := len(variants) - _MAX_LISTED_VARIANTS) > 0:
        variants = [*variants[:_MAX_LISTED_VARIANTS], format_count(omitted_count, "other variant")]
    return format_list(variants)


def format_experimental_notes(notes: Mapping[str, str]) -> str:
    """`notes` maps names of experimental code to notes. Names with equal notes share one."""
    names_by_note: dict[str, list[str]] = {}
    for name, note in notes.items():
        names_by_note.setdefault(note, []).append(name)
    return "; ".join(
        ", ".join(names) + (f" ({note})" if note else "") for note, names in names_by_note.items()
    )


def describe_experimental_code(notes: Mapping[str, str], variants: Sequence[str] = ()) -> str:
    """The warning for results that use the code in `notes`; empty if there is none."""
    if not notes:
        return ""
    variant_clause = f" in {format_variant_list(variants)}" if variants else ""
    return (
        f"Experimental code{variant_clause}: {format_experimental_notes(notes)}."
        " The results describe this implementation, not the algorithm."
    )
