"""Parses and validates experiments: variants, sweeps, units and presets."""
