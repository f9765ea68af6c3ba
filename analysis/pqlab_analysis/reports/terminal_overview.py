"""The overview in a few lines, which the command line prints after the table."""

from rich.console import RenderableType
from rich.text import Text

from ..statistics.analysis import Analysis, as_analysis
from ..study import Study
from .findings import describe_findings
from .overview import build_overview
from .overview_text import format_location, format_overview
from .terminal import RenderGroup, TextTable
from .warnings import describe_failures


def build_terminal_overview(study: Study | Analysis) -> RenderableType:
    """The findings, if no cell has a baseline."""
    analysis = as_analysis(study)
    if not (overview := build_overview(analysis)):
        return RenderGroup(*map(Text, describe_findings(analysis)))
    text, rows = format_overview(overview), []
    # The sentence on the ranking has the weighted times, whose column would not fit 80 characters.
    columns = slice(1 if overview.options.weights else 0, None)
    for row in overview.displayed_rows:
        case = max(row.worst_cases.values(), key=lambda case: case.sort_key)
        label = f"{row.label} ({location})" if (location := format_location(case)) else row.label
        entries = text.entries_by_label[row.label][columns]
        rows.append([label, *(entry.marked_text for entry in entries)])
    header = ["variant", *(title[0].lower() + title[1:] for title in text.column_titles[columns])]
    return RenderGroup(
        Text(),
        TextTable(header, {"": rows}, label_column_count=1),
        *(Text(sentence, "dim") for sentence in (text.caption, *text.notes)),
        *(Text(sentence, "bold") for sentence in text.sentences),
        *(Text(sentence, "bold yellow") for sentence in describe_failures(analysis)),
    )
