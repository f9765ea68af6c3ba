"""Stacked bars: the bytes of each handshake message, and the time of each category."""

from collections.abc import Callable, Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..charts import scales, style


def draw_stacked_bars(
    table: pd.DataFrame, colours: Mapping[str, str], x_label: str, formatter: Callable[[float], str]
) -> Figure:
    """A bar for each row of `table`, with a segment for each column."""
    figure = style.create_figure(style.PAGE_WIDTH_INCHES, 0.55 + 0.3 * len(table))
    axes = figure.add_subplot()
    max_total = table.sum(axis=1).max()
    for row_index, (_, segments) in enumerate(table.iterrows()):
        left_position = 0.0
        for name, value in segments.items():
            colour = colours[str(name)]
            axes.barh(row_index, value, 0.7, left_position, color=colour, linewidth=0)
            if value > max_total / 11:
                centre_position, text_colour = (
                    left_position + value / 2,
                    style.select_text_colour(colour),
                )
                axes.text(
                    centre_position,
                    row_index,
                    formatter(value),
                    ha="center",
                    va="center",
                    c=text_colour,
                )
            left_position += value
        axes.annotate(
            formatter(left_position),
            (left_position, row_index),
            (3, 0),
            textcoords="offset points",
            va="center",
        )
    axes.set_yticks(range(len(table)), [style.wrap_text(str(name), 2.2) for name in table.index])
    axes.set(xlabel=x_label, xlim=(0, 1.12 * max_total), ylim=(len(table) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(scales.make_tick_formatter())
    axes.tick_params(axis="y", length=0)
    names = list(map(str, table.columns))
    style.add_legend(figure, [Patch(color=colours[name]) for name in names], names)
    return figure
