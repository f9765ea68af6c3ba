"""Reads and writes results directories. docs/results.md describes their format."""
