"""Resolves and validates the cells that a figure or published table selects and pools."""

from collections.abc import Iterable, Sequence

from .baseline import ComparisonGrid
from .errors import AnalysisError, error_context
from .schema import get_axis
from .specs import FigureSpec, PublishedSpec


def resolve_pooled_axes(grid: ComparisonGrid, spec: FigureSpec | PublishedSpec) -> list[str]:
    pooled_axes = [grid.resolve_dimension(name) for name in spec.pool]
    for name in pooled_axes:
        if name not in grid.axes:
            raise AnalysisError(f"pool names {name}, but only the sweep's axes can be pooled")
        if spec.shows_difference and name in grid.baseline:
            key = get_axis(name).key
            raise AnalysisError(f"{key} cannot be pooled, since the baseline names it")
    return pooled_axes


def validate_pools(
    grid: ComparisonGrid, pooled_axes: Sequence[str], pools: Iterable[Sequence[int]]
) -> None:
    """Pools that are compared must cover the same levels of `pooled_axes`."""
    if len({frozenset(grid.group_cells(pool, pooled_axes)) for pool in pools}) > 1:
        keys = " and ".join(get_axis(name).key for name in pooled_axes)
        raise AnalysisError(
            f"its points would pool different values of {keys}: select values that all of them have"
        )


def select_published_cells(grid: ComparisonGrid, spec: PublishedSpec) -> list[list[int]]:
    """The cells of the measured value, then those of the `over` variant if there is one."""
    with error_context(f"published {spec.source!r}"):
        pooled_axes = resolve_pooled_axes(grid, spec)
        selector_lists = [spec.select]
        if spec.over:
            selector_lists.append(
                [{**selector, "variant": spec.over} for selector in spec.select or [{}]]
            )
        pools = []
        for selectors in selector_lists:
            cells = grid.select_cells(selectors)
            if spec.shows_difference:
                cells = [cell for cell in cells if not grid.is_baseline(cell)]
            if not cells:
                raise AnalysisError("select matches no cell but the baseline")
            ambiguous_dimensions = ["variant"] if len(grid.get_levels("variant", cells)) > 1 else []
            if ambiguous_dimensions := ambiguous_dimensions + grid.find_varying_axes(
                cells, pooled_axes
            ):
                keys = ", ".join(get_axis(name).key for name in ambiguous_dimensions)
                raise AnalysisError(f"select matches {len(cells)} cells: also select {keys}")
            pools.append(cells)
        validate_pools(grid, pooled_axes, pools)
        return pools
