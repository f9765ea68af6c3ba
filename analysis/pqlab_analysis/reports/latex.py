"""Formats the report's tables as LaTeX. They need only the package booktabs."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from .. import formatting
from .overview_text import OverviewText
from .published import EXPERIMENTAL_PREFIX, format_measured_value, format_published_value
from .summary_table import SummaryRow, SummaryTable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # After \\ or a rule, [ and * would start an argument. Braces also prevent ligatures.
    | {character: f"{{{character}}}" for character in "[]*(`'"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≥": r"$\geq$",
        formatting.UNRESOLVED_MARK: r"$^\dagger$",
        formatting.WINDOW_GAIN_MARK: r"$^\ddagger$",
        formatting.GAP_MARK: r"$^\S$",
    }
)


def escape_latex(text: str) -> str:
    text = re.sub(r"[\x00-\x20\x7f]+", " ", text).translate(_ESCAPES)
    return re.sub(r"([-,])(?=\1)", r"\1{}", text)


def _format_tabular(
    alignments: str,
    header: Sequence[str],
    sections: Mapping[str, Sequence[Sequence[str]]],
    notes: Iterable[str],
) -> str:
    """`notes` become comments, for the author's caption."""

    def format_row(fields: Sequence[str]) -> str:
        return " & ".join(escape_latex(field.strip()) for field in fields) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {escape_latex(note)}" for note in notes if note]
    lines += [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", format_row(header)]
    for heading, rows in sections.items():
        lines.append(r"\midrule")
        if heading:
            title = escape_latex(heading)
            lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{\itshape {title}}} \\")
        lines += map(format_row, rows)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def format_overview_latex(overview: OverviewText, warnings: Sequence[str]) -> str:
    rows = []
    for label, entries in overview.entries_by_label.items():
        rows.append([label, *(entry.marked_text for entry in entries)])
        for fields in zip(*((entry.detail, entry.gain) for entry in entries), strict=True):
            rows += [["", *fields]] if any(fields) else []
    return _format_tabular(
        "l" + "r" * len(overview.column_titles),
        ["Variant", *overview.column_titles],
        {"": rows},
        [*warnings, overview.caption, overview.column_notes, *overview.notes],
    )


def format_summary_latex(table: SummaryTable, warnings: Sequence[str]) -> str:
    """The columns of the terminal table. Those that are blank in every row are omitted."""
    titles = [f"{title[0].upper()}{title[1:]} (ms)" for title in table.metric_titles.values()]
    header = [
        "Size",
        "Variant",
        "",
        *titles,
        "Added (ms)",
        "Increase",
        "95% interval",
        "",
        "Failed",
    ]

    def format_row(row: SummaryRow) -> list[str]:
        return table.format_row(row, list(table.metric_titles))

    sections = {heading: list(map(format_row, rows)) for heading, rows in table.sections.items()}
    all_rows = [*rows for rows in sections.values()]
    indices = [
        index for index in range(len(header)) if index == 1 or any(row[index] for row in all_rows)
    ]
    return _format_tabular(
        "".join("l" if index < 3 or not header[index] else "r" for index in indices),
        [header[index] for index in indices],
        {
            heading: [[row[index] for index in indices] for row in rows]
            for heading, rows in sections.items()
        },
        [*warnings, table.caption, table.note, formatting.NOT_SIGNIFICANT_NOTE, *table.mark_notes],
    )


def format_published_latex(table: pd.DataFrame, notes: Sequence[str]) -> str:
    sections: dict[str, list[list[str]]] = {}
    for row in table.to_dict("records"):
        sections.setdefault(row["source"], []).append(
            [
                row["conditions"].partition(EXPERIMENTAL_PREFIX)[0],  # `notes` name the code.
                row["quantity"],
                format_published_value(row),
                "".join(format_measured_value(row)),
                formatting.format_interval(row["ci_low"], row["ci_high"]),
                row["verdict"],
            ]
        )
    header = ["Conditions", "Quantity", "Published", "Ours", "95% interval", "Verdict"]
    return _format_tabular("llrrrl", header, sections, notes)
