import time
from pathlib import Path

import pandas as pd
import pytest

import pqlab
from pqlab.config.sweep import CELL_COLUMNS


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wait_until():
    def poll_condition(condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while not (condition_result := condition()):
            assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
            time.sleep(0.02)
        return condition_result

    return poll_condition


@pytest.fixture
def read_complete_run():
    """Reads a directory with pandas, and asserts that each cell has each sample exactly once."""

    def read_rows(directory, cell_count, sample_count):
        sample_rows = pd.read_parquet(Path(directory, "samples.parquet"))
        sample_indices_by_cell = sample_rows.groupby(CELL_COLUMNS, dropna=False)["sample"].apply(
            sorted
        )
        assert sample_indices_by_cell.tolist() == [list(range(sample_count))] * cell_count
        return sample_rows

    return read_rows


@pytest.fixture
def run_small_sweep():
    """Measures `classical` and `pq` without a report. Keywords override the experiment's keys."""

    def run_sweep(out="out", **experiment_keys):
        experiment = pqlab.comparison(
            "classical", "pq", **{"rtt": "100ms", "samples": 6, **experiment_keys}
        )
        return pqlab.run(experiment, out, report=False)

    return run_sweep


@pytest.fixture
def read_files():
    """The content of every file in a directory, by path."""
    return lambda directory: {
        path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }
