"""Detects a transfer that is faster only because a longer handshake opened the congestion window.

In slow start each acknowledged segment adds one to the window, so a long certificate chain can save
the response a round trip. The baseline would gain the same from a larger initial window.
"""

from ..schema import Statistic
from .analysis import Analysis

_MIN_EXTRA_HANDSHAKE_BYTES = 1000
_MIN_GAIN_MS = 0.5
_MIN_GAIN_ROUND_TRIPS = 0.1
_TRANSFER_KEYS = ("cipher", "record_size", "client_command", "server_command")
"""The variant keys that affect the transfer of a body, and could also explain a gain."""


def has_window_gain(analysis: Analysis, cell: int, metric: str, statistic: Statistic = 50) -> bool:
    grid, baseline = analysis.grid, analysis.grid.baseline_cells[cell]
    if metric not in ("ttfb", "ttlb") or baseline is None or baseline == cell:
        return False
    # The first byte is also affected: it is decrypted when its whole record has arrived.
    row = grid.rows[cell]
    # With loss or jitter, percentiles of different events belong to different connections.
    is_stochastic = grid.is_stochastic(cell)
    handshake, transfer = (
        analysis.get_estimate(cell, name, statistic if is_stochastic else 50)
        for name in ("handshake", metric)
    )
    min_gain_ms = max(_MIN_GAIN_MS, _MIN_GAIN_ROUND_TRIPS * float(row.get("rtt_ms") or 0))
    if not transfer.added_ms < handshake.added_ms - min_gain_ms:
        return False
    if is_stochastic and not (
        analysis.get_simultaneous_estimate(cell, metric, statistic).added_ci_high < -_MIN_GAIN_MS
    ):
        return False
    if any(
        grid.get_value(cell, name) != grid.get_value(baseline, name)
        for name in (*grid.baseline_axes, *_TRANSFER_KEYS)
    ):
        return False
    senders = ["server", "client"] if row.get("request_bytes") else ["server"]
    byte_counts = (analysis.median_costs[f"{side}_handshake_bytes"].to_numpy() for side in senders)
    return any(
        counts[cell] - counts[baseline] >= _MIN_EXTRA_HANDSHAKE_BYTES for counts in byte_counts
    )
