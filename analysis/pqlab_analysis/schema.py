"""The table of axes and metrics: their columns, experiment keys, titles and value formats."""

from collections.abc import Callable, Mapping
from math import isclose
from typing import Final, Literal, NamedTuple

DimensionValue = bool | int | float | str | None


class Metric(NamedTuple):
    """A sample column that can be estimated. A time is the same event for every variant."""

    title: str
    short_title: str
    column: str
    unit: str = "ms"


MetricName = Literal[
    "handshake",
    "server_handshake",
    "ttfb",
    "ttlb",
    "client_cpu_ms",
    "server_cpu_ms",
    "client_wire_bytes",
    "server_wire_bytes",
    "client_packets",
    "server_packets",
]
TIME_METRICS = {
    "handshake": Metric("handshake time", "handshake", "handshake_ms"),
    "server_handshake": Metric("server handshake time", "server handshake", "server_handshake_ms"),
    "ttfb": Metric("time to first byte", "TTFB", "ttfb_ms"),
    "ttlb": Metric("time to last byte", "TTLB", "ttlb_ms"),
}
METRICS = TIME_METRICS | {
    f"{side}_{suffix}": Metric(title.format(side), f"{side} {noun}", f"{side}_{suffix}", unit)
    for suffix, title, noun, unit in (
        ("cpu_ms", "{} CPU time", "CPU", "ms"),
        ("wire_bytes", "bytes sent by the {}", "bytes", "bytes"),
        ("packets", "packets sent by the {}", "packets", "packets"),
    )
    for side in ("client", "server")
}
HANDSHAKE_METRICS = ("handshake", "server_handshake")

Percentile = Literal[50, 75, 90, 95, 99]
PERCENTILES = (50, 75, 90, 95, 99)
MEAN: Final = "mean"
type Statistic = int | Literal["mean"]
"""A percentile, or MEAN."""

DEFAULT_PRECISION_PCT = 5.0
DEFAULT_KEY_PERCENTILES = (50, 90)

COST_COLUMNS = [
    "client_handshake_bytes",
    "server_handshake_bytes",
    "client_cpu_ms",
    "server_cpu_ms",
]


def _format_number(value: float) -> str:
    return f"{value:,.10g}"


def _format_bytes(byte_count: float) -> str:
    """Uses the unit that the experiment file most likely had."""
    for unit, unit_bytes in (("GiB", 2**30), ("GB", 10**9), ("MiB", 2**20), ("MB", 10**6)):
        if byte_count and byte_count % unit_bytes == 0:
            return f"{_format_number(byte_count / unit_bytes)} {unit}"
    if byte_count and byte_count % 1024 == 0 and byte_count % 1000:
        return f"{_format_number(byte_count / 1024)} KiB"
    if byte_count >= 1000 and byte_count % 100 == 0:
        return f"{_format_number(byte_count / 1000)} kB"
    return f"{_format_number(byte_count)} B"


def _format_rate(rate_mbit: float) -> str:
    if rate_mbit >= 1000:
        return f"{_format_number(rate_mbit / 1000)} Gbit/s"
    if rate_mbit >= 1:
        return f"{_format_number(rate_mbit)} Mbit/s"
    return f"{_format_number(rate_mbit * 1000)} kbit/s"


def _make_formatter(unit: str) -> Callable[[float], str]:
    return lambda value: _format_number(value) + unit


class Axis(NamedTuple):
    key: str
    """The name in an experiment file."""
    title: str
    template: str
    """The format string for a value in a sentence or a legend."""
    formatter: Callable[[float], str] = _format_number
    null_label: str = "none"
    default: DimensionValue = None
    """The value that a figure's footnote omits."""


_MS_FORMATTER = _make_formatter(" ms")
_PACKETS_FORMATTER = _make_formatter(" packets")

AXES = {
    "network": Axis("network", "Network", "{}", null_label="custom"),
    "bandwidth_mbit": Axis("bandwidth", "Bandwidth", "{}", _format_rate),
    "uplink_mbit": Axis("uplink", "Uplink", "{} up", _format_rate),
    "rtt_ms": Axis("rtt", "Round-trip time", "{} RTT", _MS_FORMATTER),
    "loss_pct": Axis("loss", "Loss", "{} loss", _make_formatter("%")),
    "loss_unit": Axis("loss_unit", "Loss unit", "loss per {}", default="packet"),
    "loss_burst": Axis("loss_burst", "Loss burst", "bursts: {}"),
    "jitter_ms": Axis("jitter", "Jitter", "{} jitter", _MS_FORMATTER),
    "jitter_distribution": Axis(
        "jitter_distribution", "Jitter distribution", "{} jitter", default="normal"
    ),
    "queue_packets": Axis("queue", "Queue", "queue of {}", _PACKETS_FORMATTER, "–", default=1000),
    "queue_ms": Axis("queue", "Queue time", "queue of {}", _MS_FORMATTER, "–"),
    "initcwnd": Axis("initcwnd", "Initial window", "initcwnd {}", default=10),
    "client_initcwnd": Axis("client_initcwnd", "Client's window", "client initcwnd {}"),
    "mtu": Axis("mtu", "MTU", "MTU {}", default=1500),
    "congestion_control": Axis("congestion_control", "Congestion control", "{}", default="cubic"),
    "offload": Axis("offload", "Offload", "offload {}", default=False),
    "request_bytes": Axis("request_size", "Request size", "{} request", _format_bytes),
    "size_bytes": Axis("size", "Response size", "{} response", _format_bytes),
    # Present only in a comparison of two runs.
    "run": Axis("run", "Run", "run {}"),
}

DEFAULT_SOURCE_AXES = {"uplink_mbit": "bandwidth_mbit", "client_initcwnd": "initcwnd"}
"""Maps an axis to the axis whose value it inherits unless the experiment sets it."""

QUEUE_AXES = ("queue_packets", "queue_ms")
"""The two columns of the key `queue`. In each cell one of them is null."""

PRESET_AXES = ("bandwidth_mbit", "uplink_mbit", "rtt_ms", *QUEUE_AXES)
"""The axes that a network preset sets."""

BODY_AXES = ("size_bytes", "request_bytes")

_OTHER_DIMENSIONS = {
    "variant": Axis("variant", "Variant", "{}"),
    "percentile": Axis("percentile", "Percentile", "{}", lambda value: f"p{value:g}"),
    "chain_size": Axis("chain_size", "Certificate chain", "{} chain", _format_bytes, "natural"),
    "hello_size": Axis("hello_size", "ClientHello", "{} hello", _format_bytes, "default"),
    "record_size": Axis("record_size", "Record size", "{} records", _format_bytes, "default"),
}


def get_axis(name: str) -> Axis:
    """The description of an axis column, a variant key, `variant` or `percentile`."""
    title = name.replace("_", " ").capitalize()
    axis = AXES.get(name) or _OTHER_DIMENSIONS.get(name)
    return axis or Axis(name, title, name + " {}", null_label="default")


def find_axis_columns(columns: list[str]) -> list[str]:
    """The known axes, then any other column between `variant` and `sample`.

    An axis that is missing from AXES must still distinguish cells.
    """
    end_index = columns.index("sample") if "sample" in columns else len(columns)
    unknown_axes = [
        name for name in columns[columns.index("variant") + 1 : end_index] if name not in AXES
    ]
    return [name for name in AXES if name in columns] + unknown_axes


def is_null(value: object) -> bool:
    return value is None or value != value


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def are_values_equal(left: object, right: object) -> bool:
    """Numbers are compared with a tolerance, since a unit conversion may have rounded one."""
    if isinstance(left, float | int) and isinstance(right, float | int):
        return isclose(left, right)
    return left == right or (is_null(left) and is_null(right))


def format_value(name: str, value: object) -> str:
    if is_null(value):
        return get_axis(name).null_label
    if isinstance(value, bool):
        return str(value).lower()
    return get_axis(name).formatter(value) if isinstance(value, int | float) else str(value)


def format_coordinates(coordinates: Mapping[str, object]) -> str:
    """For example "1 Mbit/s, 200 ms RTT, 10% loss"."""
    labels = {
        name: get_axis(name).template.format(format_value(name, value))
        for name, value in coordinates.items()
        if not (name in QUEUE_AXES and is_null(value))
    }
    if labels.keys() >= {"loss_pct", "loss_unit"}:
        labels["loss_pct"] += labels.pop("loss_unit").removeprefix("loss")
    if labels.keys() >= {"jitter_ms", "jitter_distribution"}:
        distribution = labels.pop("jitter_distribution")
        if coordinates["jitter_ms"]:
            labels["jitter_ms"] = labels["jitter_ms"].replace("jitter", distribution)
    if coordinates.get("jitter_ms") == 0 and len(labels) > 1:
        del labels["jitter_ms"]
    return ", ".join(labels.values())
