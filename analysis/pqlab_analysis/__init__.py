"""Statistics, figures and reports from pqlab's samples. This package runs no measurement.

    schema -> cells -> baseline -> statistics/ -> charts/ -> reports/ -> trace/

Each module imports only from those on its left. The imports below are lazy, so that a command that
writes no report loads neither pandas nor matplotlib.
"""

lazy from .baseline import find_comparison_groups
lazy from .charts.render import render_figures
lazy from .errors import AnalysisError
lazy from .reports.comparison import write_comparison
lazy from .reports.findings import describe_findings
lazy from .reports.kernels import write_kernels_report
lazy from .reports.published import build_published_table
lazy from .reports.run_report import write_report
lazy from .reports.terminal_overview import build_terminal_overview
lazy from .reports.terminal_table import build_terminal_table
lazy from .specs import FigureSpec, PublishedSpec
lazy from .statistics.analysis import Analysis
lazy from .statistics.stopping import compute_required_counts
lazy from .statistics.summary import build_means, build_summary
lazy from .study import LevelWeight, Study, VariantOrigin
lazy from .validation import validate_specs

__all__ = [
    "Analysis",
    "AnalysisError",
    "FigureSpec",
    "LevelWeight",
    "PublishedSpec",
    "Study",
    "VariantOrigin",
    "build_means",
    "build_published_table",
    "build_summary",
    "build_terminal_overview",
    "build_terminal_table",
    "compute_required_counts",
    "describe_findings",
    "find_comparison_groups",
    "render_figures",
    "validate_specs",
    "write_comparison",
    "write_kernels_report",
    "write_report",
]
