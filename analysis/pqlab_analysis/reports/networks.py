"""The table of a sweep of network presets: the time that each option adds on each.

Its categories come from the simultaneous intervals, like the findings.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import isnan

from ..cells import select_evenly_spaced_items
from ..formatting import describe_marks, format_difference_marks, format_value_marks
from ..options import OptionGrid
from ..schema import METRICS, format_coordinates, format_value
from ..statistics.analysis import Analysis
from ..statistics.estimate import Estimate
from ..statistics.window_gain import has_window_gain
from .overview_text import classify_delay

_MAX_ROWS, _MAX_SIZES = 60, 6


@dataclass(frozen=True)
class NetworkEntry:
    median: Estimate
    p90: Estimate | None
    marks: str
    category: str


@dataclass(frozen=True)
class NetworkTable:
    metric_title: str
    sizes: list[str]
    rows: dict[str, dict[tuple[str, str], list[NetworkEntry | None]]]
    """By option, then by the network's name and parameters: an entry for each size."""
    notes: list[str]


def _build_entry(analysis: Analysis, cell: int) -> NetworkEntry | None:
    metric = analysis.get_primary_metric([cell])
    if isnan((median := analysis.get_simultaneous_estimate(cell, metric)).added_ms):
        return None
    is_stochastic = analysis.grid.is_stochastic(cell)
    return NetworkEntry(
        median,
        analysis.get_simultaneous_estimate(cell, metric, 90) if is_stochastic else None,
        format_difference_marks(median, has_window_gain(analysis, cell, metric)),
        classify_delay(median.added_ci_low, median.added_ci_high),
    )


def build_network_table(analysis: Analysis) -> NetworkTable | None:
    """None unless `network` varies, cells are compared within a network and size, and it fits."""
    grid, table_axes = analysis.grid, ("network", "size_bytes")
    if "network" not in grid.varying_axes or grid.baseline.keys() & table_axes:
        return None
    options = OptionGrid(grid, analysis.study.weights)
    other_axes = [name for name in options.condition_axes if name not in table_axes]
    row_dimensions = ["variant", "network", *options.remedy_axes, *other_axes]
    if not 0 < len(grid.group_cells(grid.treatment_cells, row_dimensions)) <= _MAX_ROWS:
        return None
    sizes = select_evenly_spaced_items(
        grid.get_levels("size_bytes", grid.treatment_cells), _MAX_SIZES
    )
    row_axes, marks = ["bandwidth_mbit", "rtt_ms", *other_axes], []
    rows: dict[str, dict[tuple[str, str], list[NetworkEntry | None]]] = defaultdict(dict)
    for label, cells in options.cells_by_label.items():
        for cell in cells:
            network = format_value("network", grid.get_value(cell, "network"))
            parameters = format_coordinates(grid.get_coordinates(cell, row_axes))
            entries = rows[label].setdefault((network, parameters), [None] * len(sizes))
            size = grid.get_value(cell, "size_bytes")
            if size in sizes and (entry := _build_entry(analysis, cell)):
                entries[sizes.index(size)] = entry
                marks += [entry.marks, format_value_marks(entry.median)]
                marks += [format_difference_marks(entry.p90)] if entry.p90 else []
    return NetworkTable(
        " or, with no request, ".join(
            METRICS[metric].short_title for metric in analysis.primary_metrics
        ),
        [format_value("size_bytes", size) for size in sizes],
        dict(rows),
        describe_marks(marks, analysis.study.precision_pct),
    )
