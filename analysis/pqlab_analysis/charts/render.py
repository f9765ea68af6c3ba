"""Renders a study's figures, with their data and captions."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from ..errors import AnalysisError
from ..statistics.analysis import Analysis, as_analysis
from ..study import Study
from . import style
from .automatic import select_automatic_figures
from .bars import BarPlot
from .cdf import CdfPlot
from .data import compute_cdf_marks, compute_percentile_marks
from .export import RenderedFigure
from .footnote import format_footnote
from .heatmap import HeatmapPlot
from .layout import FigureLayout, compute_layout
from .lines import LinePlot
from .plot import Plot

_PLOT_TYPES: dict[str, type[Plot]] = {
    "lines": LinePlot,
    "bars": BarPlot,
    "cdf": CdfPlot,
    "heatmap": HeatmapPlot,
}


def _render_figure(analysis: Analysis, layout: FigureLayout) -> RenderedFigure:
    spec = layout.spec
    compute_marks = compute_cdf_marks if spec.kind == "cdf" else compute_percentile_marks
    marks, data = compute_marks(analysis, layout)
    plot = _PLOT_TYPES[spec.kind](layout, marks, analysis.grid)
    conditions = format_footnote(analysis, layout)
    footnote = "; ".join(filter(None, [conditions, *plot.list_notes(analysis.study.precision_pct)]))
    sentences = [spec.caption, plot.describe_encoding()]
    if spec.footnote is not True:
        # The conditions and the key to the marks must remain somewhere.
        sentences.append(f"Conditions: {footnote}.")
        footnote = spec.footnote or ""
    with style.use_paper_style():
        figure = plot.draw_figure(("PARTIAL RUN. " if analysis.study.partial else "") + footnote)
    caption = " ".join(filter(None, sentences))
    return RenderedFigure(spec.name, spec.title, caption, figure, data)


def iterate_figures(analysis: Analysis) -> Iterator[RenderedFigure]:
    study = analysis.study
    for spec in study.figures or select_automatic_figures(analysis):
        try:
            layout = compute_layout(spec, analysis.grid)
        except AnalysisError:
            # A partial run may lack the cells that the figure selects.
            if study.partial:
                continue
            raise
        yield _render_figure(analysis, layout)


def render_figures(study: Study | Analysis) -> dict[str, Figure]:
    """The declared figures, or else the automatic ones. They need no pyplot, even in Jupyter."""
    return {
        rendered_figure.name: rendered_figure.figure
        for rendered_figure in iterate_figures(as_analysis(study))
    }
