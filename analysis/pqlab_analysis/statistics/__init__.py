"""Percentiles, differences and their confidence intervals (see docs/statistics.md)."""
