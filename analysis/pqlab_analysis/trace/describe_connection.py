"""Describes a connection in sentences. Every number comes from its packets or its steps."""

from collections.abc import Iterator

from ..formatting import describe_experimental_code
from .critical_path import CPU_CATEGORIES, CriticalPath, TimeCategory
from .describe_losses import describe_losses
from .describe_windows import describe_window_waits
from .formatting import format_duration, format_round_trips, format_size
from .packets import SIDES

_MIN_NOISE_MS = 0.5
_NOISE_WARNING = (
    " One connection cannot resolve so small a difference; a sweep (pqlab compare) can."
)
_STOCHASTIC_WARNING = (
    " Loss and jitter affected each differently; a sweep (pqlab compare) shows what is typical."
)


def describe_difference(baseline: CriticalPath, treatment: CriticalPath) -> str:
    """The difference between two paths to the same metric, by its main categories."""
    if baseline.end_ms is None or treatment.end_ms is None:
        return ""
    deltas_ms = {
        category: treatment.totals_ms[category] - baseline.totals_ms[category]
        for category in TimeCategory
    }
    max_delta_ms = max(map(abs, deltas_ms.values()))
    category_clauses = [
        f"{category.value} {'+' if delta_ms > 0 else '−'}{format_duration(abs(delta_ms))}"
        for category, delta_ms in sorted(deltas_ms.items(), key=lambda item: -abs(item[1]))
        if abs(delta_ms) >= max_delta_ms / 20
    ]
    added_ms = treatment.end_ms - baseline.end_ms
    recovery_ms = min(path.totals_ms[TimeCategory.LOSS_RECOVERY] for path in (baseline, treatment))
    # Linux rounds a timer up by as much as an eighth of its length.
    warning_text = _NOISE_WARNING if abs(added_ms) < max(_MIN_NOISE_MS, recovery_ms / 8) else ""
    if treatment.connection.cell["loss_pct"] or treatment.connection.cell["jitter_ms"]:
        warning_text = _STOCHASTIC_WARNING
    if (
        experimental_names := baseline.connection.experimental_code
        | treatment.connection.experimental_code
    ):
        warning_text += f" This includes experimental code: {', '.join(experimental_names)}."
    metric_clause = (
        " to finish the server's handshake" if treatment.metric == "server_handshake" else ""
    )
    return (
        f"{treatment.connection.name} took {format_duration(abs(added_ms))}"
        f" {'more' if added_ms > 0 else 'less'} than {baseline.connection.name}{metric_clause}:"
        f" {', '.join(category_clauses)}.{warning_text}"
    )


def describe_connection(path: CriticalPath) -> list[str]:
    sentences = [
        _describe_connection_result(path),
        *_describe_client_chain(path),
        *_describe_hello_retry(path),
    ]
    if path.spans:
        for side in SIDES:
            sentences += describe_window_waits(path, side)
    sentences += describe_losses(path)
    if path.spans:
        sentences += [_describe_transmission(path), _describe_cpu_time(path)]
    if warning := describe_experimental_code(path.connection.experimental_code):
        sentences.append(warning)
    return sentences


def _describe_connection_result(path: CriticalPath) -> str:
    connection, row = path.connection, path.connection.row
    error_text = f"failed ({row['error']})" if row["error"] else "timed out"
    if row["handshake_ms"] is None:
        return f"The connection {error_text} before the handshake ended."
    handshake_text = format_duration(row["handshake_ms"])
    if path.end_ms is None:
        return f"The connection {error_text} after a handshake of {handshake_text}."
    total_text = format_duration(path.end_ms)
    if path.metric == "server_handshake":
        time_clause = (
            f"The handshake took {total_text} at the server and {handshake_text} at the client"
        )
        round_trip_clause = (
            "the round trips of TCP and TLS, and half of one for the client's last flight,"
        )
    elif connection.has_request:
        time_clause = f"The handshake took {handshake_text} and the whole fetch {total_text}"
        round_trip_clause = "the round trips of TCP, TLS and the request"
    else:
        time_clause, round_trip_clause = (
            f"The handshake took {total_text}",
            "the round trips of TCP and TLS",
        )
    latency_text = format_duration(path.totals_ms[TimeCategory.LATENCY])
    return f"{time_clause}; {round_trip_clause} account for {latency_text}."


def _describe_client_chain(path: CriticalPath) -> Iterator[str]:
    connection = path.connection
    if connection.is_mutual_tls and (time_ms := connection.get_time_ms("server_handshake")):
        yield (
            f"The server had verified the client's {connection.row['negotiated_client_signature']}"
            f" chain after {format_duration(time_ms)}."
        )


def _describe_hello_retry(path: CriticalPath) -> Iterator[str]:
    connection = path.connection
    if connection.row["hello_retry"]:
        retry_ms = path.totals_ms[TimeCategory.HELLO_RETRY]
        cost_text = format_round_trips(retry_ms, connection.cell["rtt_ms"])
        yield (
            f"The first ClientHello had no key share for {connection.row['negotiated_group']},"
            f" so the server sent a HelloRetryRequest"
            f"{f', which cost {cost_text}' if retry_ms else ''}."
        )


def _describe_transmission(path: CriticalPath) -> str:
    client_bytes, server_bytes = (
        sum(
            packet.wire_bytes
            for packet in packets
            if packet.stream_range and not packet.drop_reason
        )
        for packets in path.connection.sent_packets.values()
    )
    return (
        f"Packets with data came to {format_size(client_bytes)} from the client and"
        f" {format_size(server_bytes)} from the server, headers included, and their time on the"
        f" wire added {format_duration(path.totals_ms[TimeCategory.TRANSMISSION])}."
    )


def _describe_cpu_time(path: CriticalPath) -> str:
    client_cpu_text, server_cpu_text = (
        format_duration(path.totals_ms[CPU_CATEGORIES[side]]) for side in SIDES
    )
    return (
        f"CPU time added {client_cpu_text} at the client and {server_cpu_text} at the server,"
        " on this machine."
    )
