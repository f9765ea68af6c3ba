"""Measures experiments with pqlab-runner, on this machine or on a Dask cluster."""
