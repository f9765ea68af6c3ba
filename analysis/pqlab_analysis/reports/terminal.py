"""Tables for a terminal. Every string is wrapped in a Text, so that none is parsed as markup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group
from rich.jupyter import JupyterMixin
from rich.text import Text


class RenderGroup(Group, JupyterMixin):
    """A rich Group that also displays itself in a notebook."""


@dataclass(frozen=True)
class TextTable:
    """Sections of rows under one header. Empty columns are omitted."""

    header: Sequence[str]
    sections: dict[str, list[list[str]]]
    label_column_count: int
    """The number of leading, left-aligned columns. If the last is too wide, its row wraps."""

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> Iterator[Text]:
        rows = [row for section in self.sections.values() for row in section]
        column_indices = [
            index for index in range(len(self.header)) if any(row[index] for row in rows)
        ]
        widths = {
            index: max(cell_len(row[index]) for row in (self.header, *rows))
            for index in column_indices
        }
        remaining_width = options.max_width - sum(widths.values())
        separator_width = 2 if remaining_width >= 2 * (len(column_indices) - 1) else 1
        last_label_index = self.label_column_count - 1
        if last_label_index in widths:
            available_width = (
                widths[last_label_index]
                + remaining_width
                - separator_width * (len(column_indices) - 1)
            )
            min_width = len(self.header[last_label_index])
            widths[last_label_index] = min(
                widths[last_label_index], max(min_width, available_width)
            )

        def render_row(row: Sequence[str], style: str = "") -> Text:
            paddings = {
                index: " " * (widths[index] - cell_len(row[index])) for index in column_indices
            }
            fields = (
                row[index] + padding if index <= last_label_index else padding + row[index]
                for index, padding in paddings.items()
            )
            return Text((" " * separator_width).join(fields).rstrip(), style)

        if rows:
            yield render_row(self.header, "bold")
        for heading, section in self.sections.items():
            if heading:
                yield Text(heading, "bold cyan")
            for row in section:
                if cell_len(row[last_label_index]) > widths.get(last_label_index, 0):
                    yield render_row(row[: self.label_column_count] + [""] * len(row))
                    yield render_row(
                        [""] * self.label_column_count + row[self.label_column_count :]
                    )
                else:
                    yield render_row(row)
