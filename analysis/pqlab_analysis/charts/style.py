"""The style of all figures: sized for a two-column paper, colour-blind-safe, fonts embedded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import TextPath
from matplotlib.typing import ColorType

COLUMN_WIDTH_INCHES, PAGE_WIDTH_INCHES = 3.35, 7.0
GREY = "#444444"
# Okabe and Ito's palette without its yellow, then five of Paul Tol's muted colours.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99", "#AA4499"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "h", "p")
DASH_PATTERNS = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)))
HATCH_PATTERNS = ("", "////", "....", "\\\\\\\\", "xxxx")

_RC_PARAMS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 4,
    "figure.titlesize": 7,
    "figure.labelsize": 7,
    # A variant's name may hold dollar signs and backslashes.
    "text.parse_math": False,
    "text.usetex": False,
    # Publishers reject the default Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "figure.dpi": 200,
    "savefig.dpi": 200,
    "savefig.facecolor": "white",
    # Limits the rasterizer's memory for the thousands of packets of a trace.
    "agg.path.chunksize": 3000,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 9),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "grid.color": "#e3e3e3",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "legend.handlelength": 2.4,
    "legend.columnspacing": 1.3,
    "legend.borderpad": 0.1,
    "legend.labelspacing": 0.35,
}


@contextmanager
def use_paper_style() -> Iterator[None]:
    """Applies the style without changing the caller's rcParams."""
    with matplotlib.rc_context(_RC_PARAMS):
        yield


class _PaperFigure(Figure):
    """A figure that keeps its style when it is saved, and displays itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_paper_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(width_inches: float, height_inches: float) -> Figure:
    return _PaperFigure(figsize=(width_inches, height_inches), layout="constrained")


def freeze_layout(figure: Figure) -> None:
    """Runs the layout engine once and removes it, or each `savefig` would run it again."""
    if engine := figure.get_layout_engine():
        FigureCanvasAgg(figure)
        with use_paper_style():
            engine.execute(figure)
            figure.set_layout_engine(None)


def get_band_options(colour: str) -> dict[str, Any]:
    """A band has an outline, so that it stays visible where another one covers it."""
    return {"facecolor": (colour, 0.15), "edgecolor": (colour, 0.45), "lw": 0.3}


def draw_symbols(
    axes: Axes,
    symbols: Iterable[tuple[str, str, float, float]],
    offset_points: tuple[float, float] = (2, 2),
) -> None:
    """Draws each text, in its colour, at its x and y. A Text for each would be far slower."""
    points_by_style = defaultdict(list)
    for text, colour, *point in symbols:
        points_by_style[text, colour].append(point)
    for (text, colour), points in points_by_style.items():
        path = TextPath(offset_points, text, size=6, prop=FontProperties("DejaVu Sans"))
        # A marker is scaled so that its farthest vertex is half its size from the origin.
        size = 2 * np.abs(path.vertices).max()
        x_values, y_values = zip(*points, strict=True)
        line = Line2D(x_values, y_values, linestyle="", marker=path, markersize=size, color=colour)
        line.set(markeredgewidth=0, clip_on=False, in_layout=False, zorder=3)
        axes.add_artist(line)


def select_text_colour(background: ColorType) -> str:
    red, green, blue = to_rgb(background)
    return "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"


def estimate_character_count(width_inches: float) -> int:
    return max(8, int(width_inches * 17.5))


def wrap_text(text: str, width_inches: float) -> str:
    """Breaks lines at commas where possible, so that a number stays with its unit."""
    max_line_length = estimate_character_count(width_inches)
    # A variant name that is longer than a line breaks before its expanded keys.
    text = re.sub(rf"\S{{{max_line_length + 1},}}", lambda match: match[0].replace("[", " ["), text)
    clauses = re.split(r"(?<=[,;]) ", text)
    # NUL stands for a non-breaking space.
    non_breaking_clauses = (
        clause.replace(" ", "\0") if len(clause) <= max_line_length else clause
        for clause in clauses
    )
    return fill(" ".join(non_breaking_clauses), max_line_length, break_on_hyphens=False).replace(
        "\0", " "
    )


def create_panel_grid(
    panel_count: int, panel_height_inches: float, is_wide: bool = False
) -> tuple[Figure, list[Axes], int]:
    """A figure of column or page width, its panels, and the number of columns."""
    column_count = min(panel_count, 2 if is_wide or panel_count == 4 else 3)
    if not is_wide and panel_count > 6 and panel_count != 9:
        column_count = 4
    row_count = -(-panel_count // column_count)
    width_inches = PAGE_WIDTH_INCHES if panel_count > 1 or is_wide else COLUMN_WIDTH_INCHES
    figure = create_figure(width_inches, 0.3 + panel_height_inches * row_count)
    panels = [
        figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)
    ]
    return figure, panels, column_count


def reserve_text_lines(figure: Figure, line_count: int) -> None:
    """Increases the figure's height, so that `line_count` lines do not shrink the panels."""
    figure.set_figheight(figure.get_figheight() + 0.135 * line_count)


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    width_inches = figure.get_figwidth()
    labels = [wrap_text(label, width_inches - 0.6) for label in labels]
    max_length = max(len(line) for label in labels for line in label.split("\n"))
    row_count = -(
        -len(labels) // max(1, estimate_character_count(width_inches) // (max_length + 8))
    )
    figure.legend(handles, labels, loc="outside upper center", ncols=-(-len(labels) // row_count))
    reserve_text_lines(figure, row_count * max(label.count("\n") + 1 for label in labels))


def add_footnote(figure: Figure, text: str) -> None:
    text = wrap_text(text, figure.get_figwidth() * 1.1)
    figure.supxlabel(text, fontsize=6, color=GREY)
    reserve_text_lines(figure, text.count("\n") + 1)
