"""Validates the baseline, figures, published numbers and weights before anything is measured."""

from collections.abc import Mapping, Sequence

from .baseline import ComparisonGrid
from .cells import VariantKeysByName
from .charts.layout import compute_layout
from .errors import AnalysisError
from .options import OptionGrid
from .schema import DimensionValue, find_axis_columns
from .selection import select_published_cells
from .specs import FigureSpec, PublishedSpec
from .study import VariantOrigin, Weights


def validate_specs(
    cells: Sequence[Mapping[str, DimensionValue]],
    variants: VariantKeysByName,
    variant_origins: Mapping[str, VariantOrigin],
    baseline: Mapping[str, DimensionValue],
    figures: Sequence[FigureSpec] = (),
    published: Sequence[PublishedSpec] = (),
    weights: Weights | None = None,
) -> None:
    """Raises AnalysisError for a table that does not match `cells`.

    Each of `cells` holds `variant` and the axis columns of one planned cell.
    """
    axes = find_axis_columns(list(cells[0]))
    grid = ComparisonGrid(cells, axes, variants, variant_origins, baseline)
    names = [spec.name.lower() for spec in figures]
    for spec in figures:
        if names.count(spec.name.lower()) > 1:
            raise AnalysisError(f"figure {spec.name}: two figures have this name")
        compute_layout(spec, grid)
    for published_spec in published:
        select_published_cells(grid, published_spec)
    if weights:
        OptionGrid(grid, weights).compute_condition_fractions()
