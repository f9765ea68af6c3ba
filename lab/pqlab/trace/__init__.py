"""Selects single samples to trace, and writes their explanation. docs/trace.md is the guide."""
