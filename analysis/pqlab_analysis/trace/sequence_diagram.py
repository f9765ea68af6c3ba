"""Time-sequence diagrams, side by side on one time axis that runs downwards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import nan
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..charts import style
from .connection import BODY_NAMES, Connection
from .critical_path import CriticalPath, TimeCategory
from .formatting import format_duration, format_size
from .margin_labels import FONT_SIZE, MarginLabel, draw_margin_labels
from .packets import SIDES, Packet, SendCause, get_peer
from .palette import BLACK, BROWN, CATEGORY_COLOURS, DARK_GREY, LIGHT_GREY, RED, get_message_colour

_DiagramPoint = tuple[float, float]

_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES, _MAX_COLUMNS = 4.4, 6.0, 3
_LIFELINE_X = {"client": 0.0, "server": 1.0}
_MARGIN_WIDTH = 0.92
"""The width for labels beside each lifeline, as a fraction of the distance between the two."""
_MAX_BURST_MARKERS, _MAX_NUMBERED_DROPS, _MAX_BODY_LABELS = 24, 4, 8
_ACK_DROP_POSITION = 0.3
_RETRANSMISSION_DASHES = (0, (3, 1.5))
_IDLE_LABELS_AND_ALPHAS = {
    TimeCategory.WINDOW: ("waits for the window", 0.14),
    TimeCategory.PACING: ("delayed by BBR", 0.16),
    TimeCategory.LOSS_RECOVERY: ("loss recovery", 0.26),
}


def draw_sequence_diagrams(paths: Sequence[CriticalPath]) -> Figure:
    column_count = 2 if len(paths) == 4 else min(len(paths), _MAX_COLUMNS)
    row_count = -(-len(paths) // column_count)
    figure = style.create_figure(
        _PANEL_WIDTH_INCHES * column_count + 0.5, _PANEL_HEIGHT_INCHES * row_count
    )
    max_time_ms = max(map(_get_end_ms, paths))
    for index, path in enumerate(paths):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _SequencePanel(axes, path, max_time_ms).draw_panel()
        if index % column_count == 0:
            axes.set_ylabel("Time since connect(), ms")
    _add_legend(figure, paths)
    return figure


def _get_end_ms(path: CriticalPath) -> float:
    packets = path.connection.packets
    return path.end_ms or max(packet.arrived_ms or packet.sent_ms for packet in packets)


def _get_visible_packets(path: CriticalPath) -> list[Packet]:
    end_ms = _get_end_ms(path)
    return [packet for packet in path.connection.packets if packet.sent_ms <= end_ms]


def _get_largest_message_name(connection: Connection, packet: Packet) -> str:
    contents = connection.message_bytes_by_packet[packet]
    return max(contents, key=contents.__getitem__)


def _compute_marker_positions(burst: list[Packet]) -> Iterator[tuple[Packet, float]]:
    """Each marker's position, as a fraction of the way from the sender to the receiver."""
    spacing = min(0.055, 0.84 / len(burst))
    # A retransmission is often sent together with new data, whose markers must not cover it.
    centre = 0.25 if burst[0].previous_transmission and len(burst) < 8 else 0.5
    for index, packet in enumerate(burst):
        yield packet, centre - (index - (len(burst) - 1) / 2) * spacing


def _interpolate_point(packet: Packet, fraction: float) -> _DiagramPoint:
    """The point at `fraction` of the way from the sender to the receiver."""
    arrival_ms = packet.arrived_ms or packet.due_ms
    x = fraction if packet.sender == "client" else 1 - fraction
    return x, packet.sent_ms + fraction * (arrival_ms - packet.sent_ms)


def _compute_line(packet: Packet, drop_position: float) -> list[_DiagramPoint]:
    end_position = drop_position if packet.drop_reason else 1
    return [_interpolate_point(packet, 0), _interpolate_point(packet, end_position)]


class _SequencePanel:
    def __init__(self, axes: Axes, path: CriticalPath, max_time_ms: float) -> None:
        self.axes, self.path, self.connection = axes, path, path.connection
        self.max_time_ms = max_time_ms
        self.top_ms, self.bottom_ms = -0.03 * max_time_ms, 1.08 * max_time_ms
        self.packets = _get_visible_packets(path)
        self.labels_by_side: dict[str, list[MarginLabel]] = {side: [] for side in SIDES}

    def draw_panel(self) -> None:
        axes, end_ms, lifeline_positions = self.axes, self.path.end_ms, list(_LIFELINE_X.values())
        axes.set(xlim=(-_MARGIN_WIDTH, 1 + _MARGIN_WIDTH), ylim=(self.bottom_ms, self.top_ms))
        axes.set_xticks(lifeline_positions, SIDES)
        axes.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
        axes.spines["bottom"].set_visible(False)
        duration_text = "did not finish" if end_ms is None else format_duration(end_ms)
        title = style.wrap_text(
            f"{self.connection.name}: {duration_text}", _PANEL_WIDTH_INCHES * 0.7
        )
        axes.set_title(title, fontsize=9)
        axes.vlines(lifeline_positions, self.top_ms, self.bottom_ms, color=BLACK, linewidth=0.6)
        self._draw_metric_markers()
        self._draw_idle_periods()
        self._draw_acknowledgements()
        for side, direction in zip(SIDES, (-1, 1), strict=True):
            self._draw_cpu_steps(side)
            bursts = list(self._iterate_bursts(side))
            first_body_packets = [burst[0] for burst in bursts if self._is_new_body_data(burst[0])]
            unlabelled_packets = set(
                first_body_packets[1:] if len(first_body_packets) > _MAX_BODY_LABELS else ()
            )
            self.labels_by_side[side] += [
                self._build_burst_label(burst)
                for burst in bursts
                if burst[0] not in unlabelled_packets
            ]
            self._draw_data_packets(bursts)
            draw_margin_labels(axes, self.labels_by_side[side], _LIFELINE_X[side], direction)

    def _draw_metric_markers(self) -> None:
        connection = self.connection
        metric_markers = [("client", "handshake", "handshake done")]
        if connection.has_request:
            metric_markers.append(("client", "ttlb", "last byte"))
        if connection.is_mutual_tls:
            metric_markers.append(("server", "server_handshake", "client verified"))
        elif self.path.metric == "server_handshake":
            metric_markers.append(("server", "server_handshake", "handshake done"))
        for side, metric, name in metric_markers:
            if (time_ms := connection.get_time_ms(metric)) is not None:
                self.axes.plot(_LIFELINE_X[side], time_ms, "o", c=BLACK, mfc="white", zorder=6)
                text = f"{name}, {format_duration(time_ms)}"
                self.labels_by_side[side].append(MarginLabel(time_ms, text, BLACK))

    def _draw_idle_periods(self) -> None:
        """Shades each period in which the link was idle because TCP deferred a packet."""
        for span in self.path.spans:
            packet, is_visible = span.awaited_packet, span.duration_ms >= self.max_time_ms / 500
            if span.category not in _IDLE_LABELS_AND_ALPHAS or packet is None or not is_visible:
                continue
            label, alpha = _IDLE_LABELS_AND_ALPHAS[span.category]
            sender_x, receiver_x = _LIFELINE_X[packet.sender], _LIFELINE_X[get_peer(packet.sender)]
            self.axes.fill(
                [sender_x, sender_x, receiver_x, receiver_x],
                [packet.sent_ms - span.duration_ms, packet.sent_ms, span.end_ms, span.start_ms],
                color=CATEGORY_COLOURS[span.category],
                alpha=alpha,
                linewidth=0,
            )
            if span.duration_ms > self.max_time_ms / 25:
                time_ms = packet.sent_ms - span.duration_ms / 2
                text = f"{label}, {format_duration(span.duration_ms)}"
                self.labels_by_side[packet.sender].append(MarginLabel(time_ms, text, BROWN))

    def _draw_cpu_steps(self, side: str) -> None:
        """A bar and a label for each step with at least an eighth of the handshake's CPU time."""
        metric = "handshake" if side == "client" else "server_handshake"
        handshake_ms = self.connection.get_time_ms(metric)
        limit_ms = min(handshake_ms or self.bottom_ms, _get_end_ms(self.path))
        steps = [step for step in self.connection.steps_by_side[side] if step.start_ms <= limit_ms]
        total_cpu_ms = sum(step.cpu_ms for step in steps)
        for step in steps:
            if step.cpu_ms >= total_cpu_ms / 8:
                times = step.start_ms, max(step.end_ms, step.start_ms + self.max_time_ms / 300)
                self.axes.vlines(_LIFELINE_X[side], *times, color=BLACK, linewidth=5, zorder=5)
                text = f"CPU {format_duration(step.cpu_ms)}"
                self.labels_by_side[side].append(MarginLabel(step.start_ms, text, DARK_GREY))

    def _draw_lines(self, lines: list[list[_DiagramPoint]], **options: Any) -> None:
        """Draws one path with gaps, since thousands of separate artists take seconds to save."""
        points = [point for line in lines for point in (*line, (nan, nan))]
        self.axes.plot([x for x, _ in points], [y for _, y in points], **options)

    def _draw_acknowledgements(self) -> None:
        acks = [packet for packet in self.packets if not packet.stream_range]
        lines = [_compute_line(packet, _ACK_DROP_POSITION) for packet in acks]
        self._draw_lines(lines, color=LIGHT_GREY, linewidth=0.35, zorder=1)
        if drop_points := [
            line[1] for ack, line in zip(acks, lines, strict=True) if ack.drop_reason
        ]:
            self.axes.plot(*zip(*drop_points, strict=True), "x", color=RED, markersize=3)

    def _iterate_bursts(self, side: str) -> Iterator[list[Packet]]:
        """Groups the data packets that were sent so close together that they share a label."""
        packets = [
            packet for packet in self.packets if packet.sender == side and packet.stream_range
        ]
        for _, group in groupby(
            packets, lambda packet: (packet.is_syn, packet.cause is SendCause.RETRANSMISSION)
        ):
            burst: list[Packet] = []
            for packet in group:
                if burst and packet.sent_ms - burst[-1].sent_ms > self.max_time_ms / 40:
                    yield burst
                    burst = []
                burst.append(packet)
            yield burst

    def _is_new_body_data(self, packet: Packet) -> bool:
        is_body = list(self.connection.message_bytes_by_packet[packet]) == [
            BODY_NAMES[packet.sender]
        ]
        return is_body and not packet.previous_transmission

    def _draw_data_packets(self, bursts: list[list[Packet]]) -> None:
        """A line for each packet. On a fast link the lines coincide, so each also has a marker."""
        positions = dict(item for burst in bursts for item in _compute_marker_positions(burst))
        unmarked_packets = {
            item for burst in bursts if len(burst) > _MAX_BURST_MARKERS for item in burst
        }
        colours = {
            packet: get_message_colour(_get_largest_message_name(self.connection, packet))
            for packet in positions
        }
        lines_by_style = defaultdict(list)
        marker_points, drop_points = {}, {}
        for packet, position in positions.items():
            dashes = _RETRANSMISSION_DASHES if packet.cause is SendCause.RETRANSMISSION else "-"
            line_width = 0.4 if packet in unmarked_packets else 0.8
            lines_by_style[colours[packet], line_width, dashes].append(
                _compute_line(packet, position)
            )
            if packet.drop_reason:
                drop_points[packet] = _interpolate_point(packet, position)
            elif packet not in unmarked_packets:
                marker_points[packet] = _interpolate_point(packet, position)
        for (colour, line_width, dashes), lines in lines_by_style.items():
            self._draw_lines(lines, color=colour, linewidth=line_width, linestyle=dashes, zorder=2)
        if marker_points:
            x_values, y_values = zip(*marker_points.values(), strict=True)
            fill_colours = [colours[packet] for packet in marker_points]
            self.axes.scatter(
                x_values, y_values, 14, fill_colours, marker="s", ec="w", lw=0.3, zorder=3
            )
        if drop_points:
            self._draw_drops(drop_points)

    def _draw_drops(self, drop_points: dict[Packet, _DiagramPoint]) -> None:
        x_values, y_values = zip(*drop_points.values(), strict=True)
        self.axes.plot(x_values, y_values, "X", c=RED, mec="white", mew=0.4, ms=7, zorder=4)
        drop_count = sum(
            bool(packet.drop_reason and packet.stream_range) for packet in self.packets
        )
        if drop_count > _MAX_NUMBERED_DROPS:
            return
        for packet, point in drop_points.items():
            self.axes.annotate(
                f"#{packet.number}",
                point,
                (0, 5 if packet.number % 2 else -10),
                textcoords="offset points",
                ha="center",
                color=RED,
                fontsize=FONT_SIZE,
                bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5},
                zorder=7,
            )

    def _build_burst_label(self, burst: list[Packet]) -> MarginLabel:
        first_packet, last_packet = burst[0], burst[-1]
        number_range_text = f"#{first_packet.number}" + (
            f"–{last_packet.number}" if last_packet is not first_packet else ""
        )
        if previous_transmission := first_packet.previous_transmission:
            text = (
                f"retransmits #{previous_transmission.number}"
                if last_packet is first_packet
                else "are retransmissions"
            )
            return MarginLabel(first_packet.sent_ms, f"{number_range_text} {text}", RED)
        message_names = dict.fromkeys(
            name for packet in burst for name in self.connection.message_bytes_by_packet[packet]
        )
        message_names.pop("ChangeCipherSpec", None)
        text = f"{number_range_text} {', '.join(message_names)}"
        if not first_packet.is_syn:
            size_text = format_size(sum(len(packet.stream_range) for packet in burst))
            text += f" ({size_text.replace(' ', '\xa0')})"
        return MarginLabel(first_packet.sent_ms, text, BLACK)


def _add_legend(figure: Figure, paths: Sequence[CriticalPath]) -> None:
    connection_by_packet = {
        packet: path.connection for path in paths for packet in _get_visible_packets(path)
    }
    message_names = dict.fromkeys(
        _get_largest_message_name(connection, packet)
        for packet, connection in connection_by_packet.items()
        if packet.stream_range and not packet.is_syn
    )
    handles: dict[str, Artist] = {
        name: Line2D([], [], color=get_message_colour(name), marker="s") for name in message_names
    }
    handles["acknowledgement"] = Line2D([], [], color=LIGHT_GREY, linewidth=0.6)
    handles["CPU"] = Patch(color=BLACK)
    if any(packet.drop_reason for packet in connection_by_packet):
        handles["dropped"] = Line2D([], [], color=RED, marker="X", markersize=6, linestyle="")
    if any(packet.previous_transmission for packet in connection_by_packet):
        handles["retransmission"] = Line2D([], [], color=BLACK, linestyle=_RETRANSMISSION_DASHES)
    for category, (_, alpha) in _IDLE_LABELS_AND_ALPHAS.items():
        if any(path.totals_ms[category] for path in paths):
            colour = CATEGORY_COLOURS[category]
            handles[f"idle: {category.value}"] = Patch(color=colour, alpha=alpha, linewidth=0)
    style.add_legend(figure, list(handles.values()), list(handles))
