"""The rows of the summary that the terminal and the HTML pages show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .. import formatting
from ..baseline import ComparisonGrid
from ..cells import select_evenly_spaced_items
from ..schema import METRICS, format_coordinates, format_value
from ..statistics.analysis import Analysis
from ..statistics.estimate import Estimate
from ..statistics.window_gain import has_window_gain

_MIN_VARIANTS_PER_BLOCK = 12


@dataclass(frozen=True)
class SummaryRow:
    size: str
    variant: str
    sample_count: int
    error_count: int
    is_baseline: bool
    percentile: int
    estimates: dict[str, Estimate]
    """By metric, without a metric that is not recorded."""
    primary_metric: str
    """The metric by which the cell is compared with its baseline."""
    difference_marks: dict[str, str]
    """By metric."""
    is_first_in_block: bool
    """Whether it is the first row of its network and size."""

    @property
    def primary_difference(self) -> Estimate | None:
        return None if self.is_baseline else self.estimates.get(self.primary_metric)

    @property
    def is_first_in_cell(self) -> bool:
        return self.percentile == 50


@dataclass(frozen=True)
class SummaryTable:
    sections: dict[str, list[SummaryRow]]
    """By the network's description."""
    metric_titles: dict[str, str]
    """By metric, in the order in which the events occur. The last is the primary metric."""
    has_sizes: bool
    has_tail_percentiles: bool
    note: str
    caption: str
    """What the differences are of."""
    precision_pct: float

    @property
    def rows(self) -> list[SummaryRow]:
        return [row for rows in self.sections.values() for row in rows]

    @property
    def mark_notes(self) -> list[str]:
        """For a table that shows every metric's difference."""
        marks = [
            formatting.format_value_marks(estimate) + row.difference_marks[metric]
            for row in self.rows
            for metric, estimate in row.estimates.items()
        ]
        return formatting.describe_marks(marks, self.precision_pct)

    def format_row(self, row: SummaryRow, metrics: list[str]) -> list[str]:
        """The size, variant, percentile, `metrics`, four fields of the difference, and failures."""
        # A leading mark keeps the digits of a column aligned.
        times = {
            name: formatting.format_value_marks(estimate) + formatting.format_ms(estimate.value_ms)
            for name, estimate in row.estimates.items()
        }
        difference_fields = [""] * 4
        if estimate := row.primary_difference:
            difference_fields = [
                formatting.format_added_time(estimate),
                formatting.format_increase(estimate),
                formatting.format_increase_interval(estimate),
                formatting.format_significance(estimate) + row.difference_marks[row.primary_metric],
            ]
        return [
            row.size if row.is_first_in_block and self.has_sizes else "",
            row.variant if row.is_first_in_cell else "",
            f"p{row.percentile}" if self.has_tail_percentiles else "",
            *(times.get(metric, "") for metric in metrics),
            *difference_fields,
            f"{row.error_count:,}" if row.error_count and row.is_first_in_cell else "",
        ]


def build_summary_table(
    analysis: Analysis, max_rows: int, tail_percentiles: tuple[int, ...]
) -> SummaryTable:
    """Medians, and `tail_percentiles` too for cells with loss or jitter."""
    grid = analysis.grid
    metrics = analysis.handshake_metrics[::-1] + ["ttlb"] * analysis.has_request()
    # An axis of the baseline joins the variant's label, so that compared rows are adjacent.
    label_axes = [name for name in grid.baseline_axes if name != "size_bytes"]
    section_axes = [name for name in grid.varying_axes if name not in ("size_bytes", *label_axes)]
    percentiles = [
        (50, *tail_percentiles) if grid.is_stochastic(cell) else (50,) for cell in grid.all_cells
    ]
    blocks = list(grid.group_cells(grid.all_cells, [*section_axes, "size_bytes"]).values())
    if (row_count := sum(map(len, percentiles))) > max_rows:
        # An even sample, since selecting the extremes would bias the table.
        blocks = select_evenly_spaced_items(blocks, max(1, len(blocks) * max_rows // row_count))
        max_cells = max_rows // len(blocks) // max(map(len, percentiles))
        blocks = [
            select_evenly_spaced_items(block, max(max_cells, _MIN_VARIANTS_PER_BLOCK))
            for block in blocks
        ]

    def build_row(cell: int, percentile: int, is_first_cell: bool) -> SummaryRow:
        estimates = {
            metric: analysis.get_estimate(cell, metric, percentile)
            for metric in metrics
            if analysis.is_metric_recorded(cell, metric)
        }
        return SummaryRow(
            size=format_value("size_bytes", grid.get_value(cell, "size_bytes")),
            variant=format_coordinates(grid.get_coordinates(cell, ["variant", *label_axes])),
            sample_count=int(analysis.sample_counts[cell]),
            error_count=max(
                analysis.count_incomplete_samples(cell, metric) for metric in ("ttlb", *metrics)
            ),
            is_baseline=grid.is_baseline(cell),
            percentile=percentile,
            estimates=estimates,
            primary_metric=analysis.get_primary_metric([cell]),
            difference_marks={
                metric: ""
                if grid.is_baseline(cell)
                else formatting.format_difference_marks(
                    estimate, has_window_gain(analysis, cell, metric, percentile)
                )
                for metric, estimate in estimates.items()
            },
            is_first_in_block=is_first_cell and percentile == 50,
        )

    sections: dict[str, list[SummaryRow]] = defaultdict(list)
    for block in blocks:
        for index, cell in enumerate(grid.sort_cells_by_variant(block)):
            sections[_format_heading(grid, cell, section_axes)] += [
                build_row(cell, percentile, index == 0) for percentile in percentiles[cell]
            ]
    cells = [cell for block in blocks for cell in block]
    notes = list(_describe_omissions(grid, len(cells)))
    if not all(analysis.is_metric_recorded(cell, metric) for cell in cells for metric in metrics):
        notes.append(formatting.NOT_RECORDED_NOTE)
    return SummaryTable(
        dict(sections),
        metric_titles={metric: METRICS[metric].short_title for metric in metrics},
        has_sizes=any(row.get("size_bytes") for row in grid.rows),
        has_tail_percentiles=any(map(grid.is_stochastic, cells)),
        note=" ".join(notes),
        caption=_describe_differences(analysis),
        precision_pct=analysis.study.precision_pct,
    )


def _describe_differences(analysis: Analysis) -> str:
    if not analysis.grid.treatment_cells:
        return ""
    titles = (
        METRICS[metric].title + (" (TTLB)" if metric == "ttlb" else "")
        for metric in analysis.primary_metrics
    )
    metric = " or, with no request, in ".join(titles)
    return f"Differences are in {metric}, against {analysis.grid.baseline_label}."


def _format_heading(grid: ComparisonGrid, cell: int, section_axes: list[str]) -> str:
    """The cell's rate, round-trip time, preset, nonzero loss and jitter, and `section_axes`."""
    row = grid.rows[cell]
    names = {*section_axes, "bandwidth_mbit", "rtt_ms"} - (grid.baseline.keys() - set(section_axes))
    if "network" in grid.baseline:
        names -= set(grid.preset_axes)
    elif row.get("network"):
        names.add("network")
    names |= {name for name in ("loss_pct", "jitter_ms") if row.get(name)} - set(grid.varying_axes)
    return format_coordinates({name: row[name] for name in grid.axes if name in names})


def _describe_omissions(grid: ComparisonGrid, displayed_count: int) -> Iterator[str]:
    cell_count = len(grid.rows)
    if displayed_count < cell_count:
        yield f"These are {displayed_count:,} of {cell_count:,} cells, taken evenly from the sweep."
        yield "The CSV file has them all."
    if unmatched_count := grid.baseline_cells.count(None):
        yield f"No baseline cell, and so no increase: {unmatched_count:,} of {cell_count:,} cells."
