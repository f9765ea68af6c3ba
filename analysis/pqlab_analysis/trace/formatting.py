"""Formats the durations and sizes in a trace's sentences and labels."""

from ..formatting import format_count, format_ms


def format_duration(duration_ms: float) -> str:
    return f"{format_ms(duration_ms)} ms"


def format_size(byte_count: int) -> str:
    if byte_count >= 10**6:
        return f"{byte_count / 10**6:.1f} MB"
    return f"{byte_count / 1000:.1f} kB" if byte_count >= 1000 else f"{byte_count} B"


def format_round_trips(duration_ms: float, rtt_ms: float) -> str:
    """A duration, and its length in round trips if that is at least 0.1."""
    duration_text, round_trip_count = (
        format_duration(duration_ms),
        duration_ms / rtt_ms if rtt_ms else 0,
    )
    if round(round_trip_count) and abs(round_trip_count - round(round_trip_count)) < 0.1:
        return f"{format_count(round(round_trip_count), 'round trip')} ({duration_text})"
    return (
        f"{duration_text} ({round_trip_count:.1f} round trips)"
        if round_trip_count >= 0.1
        else duration_text
    )
