"""The warnings that a reader needs before relying on a report's numbers."""

from collections import Counter, defaultdict

import pandas as pd

from ..formatting import describe_experimental_code
from ..statistics.analysis import Analysis


def describe_data_warnings(analysis: Analysis) -> list[str]:
    """The warnings that the table does not show in its own columns."""
    warnings = []
    if analysis.study.partial:
        warnings.append(
            "This run is partial: samples are missing, so every number may still change."
        )
    return [*warnings, *_describe_experimental_variants(analysis), *_describe_redraws(analysis)]


def describe_warnings(analysis: Analysis) -> list[str]:
    return describe_data_warnings(analysis) + describe_failures(analysis)


def describe_failures(analysis: Analysis) -> list[str]:
    if not (error_count := int(analysis.error_counts.sum())):
        return []
    return [
        f"{error_count:,} of {analysis.sample_counts.sum():,} connections failed or timed out."
        " They count as slower than every one that finished."
        + _describe_unequal_timeouts(analysis.study.samples)
        + _describe_most_frequent_error(analysis.study.samples)
    ]


def _describe_experimental_variants(analysis: Analysis) -> list[str]:
    grid, variants_by_code = analysis.grid, defaultdict(list)
    groups = grid.group_cells(grid.sort_cells_by_variant(grid.all_cells), ["variant"])
    for (variant,), cells in groups.items():
        if notes := analysis.get_experimental_code(cells):
            variants_by_code[tuple(notes.items())].append(str(variant))
    return [
        describe_experimental_code(dict(notes), names) for notes, names in variants_by_code.items()
    ]


def _describe_redraws(analysis: Analysis) -> list[str]:
    redrawn_counts = analysis.redrawn_counts
    if not redrawn_counts.any():
        return []
    max_percentage = 100 * (redrawn_counts / analysis.sample_counts).max()
    return [
        f"The link was not seeded, so invalid samples were measured again with new loss and jitter"
        f" draws: {redrawn_counts.sum():,} in {(redrawn_counts > 0).sum():,} of"
        f" {len(redrawn_counts):,} cells, and up to"
        f" {max_percentage:.3g}% of one cell. That favours short samples, so each interval is"
        " widened, in rank, by its cell's share of them."
    ]


def _describe_unequal_timeouts(samples: pd.DataFrame) -> str:
    if "timeout_s" not in samples or not (samples["status"] == "timeout").any():
        return ""
    min_timeout_s, max_timeout_s = samples["timeout_s"].min(), samples["timeout_s"].max()
    if not min_timeout_s < max_timeout_s:
        return ""
    return (
        f" The cells' timeouts range from {min_timeout_s:g} to {max_timeout_s:g} s; set `timeout`"
        " to compare their numbers of timeouts."
    )


def _describe_most_frequent_error(samples: pd.DataFrame) -> str:
    """Without it, a configuration error could be mistaken for a slow network."""
    if "error" not in samples:
        return ""
    counts_by_error = Counter(samples["error"][samples["status"] == "failed"].dropna())
    return "".join(
        f" The most frequent error, in {error_count:,}: {error}"
        for error, error_count in counts_by_error.most_common(1)
    )
