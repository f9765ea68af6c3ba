"""Finds a number in a run's summary."""

import pqlab


def get_summary_value(
    results: pqlab.Results, column: str = "value_ms", **row_filter: object
) -> float:
    """`row_filter` must select a single row."""
    matching_rows = results.summary
    for filter_column, expected_value in row_filter.items():
        matching_rows = matching_rows[matching_rows[filter_column] == expected_value]
    return float(matching_rows[column].item())
