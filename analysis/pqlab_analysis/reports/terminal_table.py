"""The summary table that the command line prints."""

from collections.abc import Iterator
from math import isnan

from rich.console import RenderableType
from rich.text import Text

from .. import formatting
from ..statistics.analysis import Analysis, as_analysis
from ..study import Study
from .chains import describe_client_chains
from .summary_table import SummaryTable, build_summary_table
from .terminal import RenderGroup, TextTable
from .warnings import describe_data_warnings

_MAX_ROWS = 120
_DIFFERENCE_COLUMNS = ("added", "increase", "95% interval", "")


def build_terminal_table(study: Study | Analysis) -> RenderableType:
    analysis = as_analysis(study)
    table = build_summary_table(analysis, _MAX_ROWS, tail_percentiles=(90,))
    metrics = list(table.metric_titles)
    if all(len(row.estimates) == len(metrics) for row in table.rows):
        # Three time columns do not fit in 80 characters, so the client's handshake is dropped.
        metrics = metrics[-2:]
    titles = (table.metric_titles[metric] for metric in metrics)
    header = ["size", "variant", "", *titles, *_DIFFERENCE_COLUMNS, "failed"]
    sections = {
        heading: [table.format_row(row, metrics) for row in rows]
        for heading, rows in table.sections.items()
    }
    marks = [*row[2:] for rows in sections.values() for row in rows]
    notes = [
        *_describe_table(analysis, table),
        *formatting.describe_marks(marks, table.precision_pct),
    ]
    return RenderGroup(
        *(Text(warning, "bold yellow") for warning in describe_data_warnings(analysis)),
        TextTable(header, sections, label_column_count=2),
        Text(" ".join(filter(None, notes)), "dim"),
        *(Text(sentence, "dim") for sentence in describe_client_chains(analysis)),
    )


def _describe_table(analysis: Analysis, table: SummaryTable) -> Iterator[str]:
    sample_count_range = formatting.format_range(
        analysis.sample_counts.tolist() or [0], "{:,}".format
    )
    statistic = "Times" if table.has_tail_percentiles else "Median times"
    yield f"{statistic} in ms, from {sample_count_range} samples a cell."
    if analysis.mutual_tls_variants:
        yield "The server handshake ends when the handshake is complete on both sides."
    yield table.caption
    differences = [
        estimate
        for row in table.rows
        if (estimate := row.primary_difference) and not isnan(estimate.added_ms)
    ]
    if any(map(formatting.format_significance, differences)):
        yield formatting.NOT_SIGNIFICANT_NOTE
    if not all(estimate.has_difference_interval for estimate in differences):
        yield formatting.NO_INTERVAL_NOTE
    if any(isnan(item.value_ms) for row in table.rows for item in row.estimates.values()):
        yield formatting.UNKNOWN_NOTE
    yield table.note
