"""The labels beside a sequence diagram's lifelines."""

from textwrap import wrap
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .palette import LIGHT_GREY

FONT_SIZE = 6
_MAX_LINE_LENGTH, _MAX_LINE_COUNT = 26, 50
_LABEL_SPACING_LINES = 0.3


class MarginLabel(NamedTuple):
    time_ms: float
    text: str
    colour: str


def draw_margin_labels(
    axes: Axes, labels: list[MarginLabel], lifeline_x: float, direction: int
) -> None:
    """Draws each label as near to its time as the others allow, and omits any that do not fit.

    `direction` is -1 for the left of the lifeline, or 1 for its right.
    """
    labels = sorted(labels)
    wrapped_labels = [
        wrap(label.text.replace(" ms", "\xa0ms"), _MAX_LINE_LENGTH, break_long_words=False)
        for label in labels
    ]
    while sum(len(lines) + _LABEL_SPACING_LINES for lines in wrapped_labels) > _MAX_LINE_COUNT:
        # Keeps the first labels, which describe the handshake, and the last two.
        del labels[-3], wrapped_labels[-3]
    end_ms, start_ms = axes.get_ylim()
    line_height_ms = (end_ms - start_ms) / _MAX_LINE_COUNT
    heights_ms = [(len(lines) + _LABEL_SPACING_LINES) * line_height_ms for lines in wrapped_labels]
    preferred_tops = [label.time_ms - line_height_ms / 2 for label in labels]
    top_positions = _resolve_overlaps(preferred_tops, heights_ms, start_ms, end_ms)
    leader_lines = []
    for label, lines, top_ms in zip(labels, wrapped_labels, top_positions, strict=True):
        leader_end = lifeline_x + 0.07 * direction, top_ms + 0.4 * line_height_ms
        leader_lines.append([(lifeline_x, label.time_ms), leader_end])
        axes.text(
            lifeline_x + 0.08 * direction,
            top_ms,
            "\n".join(lines),
            color=label.colour,
            fontsize=FONT_SIZE,
            ha="right" if direction < 0 else "left",
            va="top",
            in_layout=False,
        )
    axes.add_collection(LineCollection(leader_lines, colors=LIGHT_GREY, linewidths=0.4))


def _resolve_overlaps(
    preferred_tops: list[float], heights_ms: list[float], top_ms: float, bottom_ms: float
) -> list[float]:
    """The top of each box, such that all are in order, disjoint, and between the limits."""
    top_positions = []
    for preferred_top, height_ms in zip(preferred_tops, heights_ms, strict=True):
        top_positions.append(max(preferred_top, top_ms))
        top_ms = top_positions[-1] + height_ms
    for index in reversed(range(len(top_positions))):
        bottom_ms = top_positions[index] = min(top_positions[index], bottom_ms - heights_ms[index])
    return top_positions
