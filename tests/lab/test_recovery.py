"""No sample is lost or repeated, however a run ends."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import pqlab
from pqlab import InputError
from pqlab.config.sweep import CELL_COLUMNS
from pqlab.execution.executors import LocalExecutor
from pqlab.storage.frames import build_categorical_frame
from pqlab.storage.results_directory import ResultsDirectory
from pqlab.storage.sample_store import JournalWriter

# With loss, samples finish over several seconds and out of order.
LOSSY_KEYS = {"rtt": "200ms", "loss": "5%", "samples": 60, "timeout": "3s"}
LOSSY_ARGV = [
    *("compare", "classical", "pq", "--out=out"),
    *(f"--{key}={value}" for key, value in LOSSY_KEYS.items()),
]


def read_stored_rows():
    """Every row of the parts and journals in `out`, with any duplicates."""
    return build_categorical_frame(ResultsDirectory(Path("out")).store.read_batches())


def assert_rows_retained(rows_before, rows_after):
    common_rows = rows_before.merge(rows_after, on=[*CELL_COLUMNS, "sample", "ttlb_ms"])
    assert len(common_rows) == len(rows_before)


def get_runner_pid(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0])


def is_process_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def remove_pq_samples(sample_indices):
    """Makes `out` look like a run that was interrupted before these samples of `pq` finished."""
    for part_path in Path("out/samples.parquet").glob("part-*"):
        sample_rows = pd.read_parquet(part_path)
        is_retained = ~(
            sample_rows["sample"].isin(sample_indices) & (sample_rows["variant"] == "pq")
        )
        pq.write_table(pq.read_table(part_path).filter(is_retained.to_numpy()), part_path)


def test_sigkill_at_random_times_causes_no_lost_or_duplicate_samples(
    cli, run_small_sweep, read_complete_run
):
    rng = random.Random(8)
    rows_before = read_stored_rows()
    for _ in range(4):
        with cli.start_process(*LOSSY_ARGV) as process:
            process.stderr.readline()  # It holds the lock, and is about to write.
            time.sleep(rng.uniform(0, 1.2))
            process.kill()
        rows_after = read_stored_rows()
        assert_rows_retained(rows_before, rows_after)
        rows_before = rows_after
    run_small_sweep(**LOSSY_KEYS)
    assert_rows_retained(rows_before, read_complete_run("out", cell_count=2, sample_count=60))
    assert not Path("out/superseded").exists()


@pytest.mark.parametrize(
    ("target_process_name", "signal_number", "exit_code"),
    [("pqlab", signal.SIGINT, 130), ("pqlab", signal.SIGKILL, -9), ("runner", signal.SIGKILL, 3)],
    ids=["Ctrl-C", "kill -9", "crashed runner"],
)
def test_interrupted_run_loads_as_partial_and_resumes(
    cli,
    wait_until,
    run_small_sweep,
    read_complete_run,
    target_process_name,
    signal_number,
    exit_code,
):
    with cli.start_process(*LOSSY_ARGV) as process:
        wait_until(lambda: (read_stored_rows()["sample"] == 0).any())
        runner_pid = get_runner_pid(process)
        os.kill(runner_pid if target_process_name == "runner" else process.pid, signal_number)
        assert process.wait(60) == exit_code
        assert "Traceback" not in process.stderr.read()
    wait_until(lambda: not is_process_running(runner_pid), timeout_s=20)
    interrupted_results = pqlab.load("out")
    assert interrupted_results.partial
    assert "Partial run" in cli("report", "out").stdout
    assert "Partial run" in Path("out/report.html").read_text()

    resumed_results = run_small_sweep(**LOSSY_KEYS)
    assert not resumed_results.partial
    assert (resumed_results.run["commands"], resumed_results.run["complete"]) == (2, True)
    sample_rows = read_complete_run("out", cell_count=2, sample_count=60)
    assert_rows_retained(interrupted_results.samples, sample_rows)


@pytest.fixture
def small_tmpfs_directory():
    """A 64 KiB tmpfs, mounted in its own namespace so that it needs no root."""
    Path("disk").mkdir()
    script = "mount -t tmpfs -o size=64k none disk && echo mounted && cat"
    pipe_options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script], **pipe_options) as process:
        assert process.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{process.pid}/cwd/disk")


def test_full_disk_is_reported_and_run_resumes_in_copied_directory(
    cli, run_small_sweep, read_complete_run, small_tmpfs_directory
):
    flags = "--rtt=200ms", "--samples=200", f"--out={small_tmpfs_directory}/out"
    process = cli("compare", "classical", "pq", *flags, exit_code=3)
    assert "No space left on device; free some space" in process.stderr.splitlines()[-1]
    shutil.copytree(small_tmpfs_directory / "out", "out")
    rows_before = pqlab.load("out").samples
    assert 0 < len(rows_before) < 400
    run_small_sweep(rtt="200ms", samples=200)
    assert_rows_retained(rows_before, read_complete_run("out", cell_count=2, sample_count=200))


def test_journal_recovery_skips_flushed_journal_and_truncated_line(
    run_small_sweep, read_complete_run
):
    results = run_small_sweep()
    store = ResultsDirectory(results.path).store
    row_json = json.dumps({"cell": 1, "sample": 6, "status": "ok", "ttlb_ms": 201.5})
    journal_writer = JournalWriter(store, results.experiment.cells, "w", store.read_provenance())
    journal_writer.append_rows(f"{row_json}\n{row_json[:30]}".encode())
    # A journal whose part exists was flushed, but not yet removed.
    (journal_path,) = store.path.glob("_part-*")
    shutil.copy(journal_path, store.path / "_part-000001.jsonl")
    assert len(read_stored_rows()) == 13

    run_small_sweep(samples=7)
    sample_rows = read_complete_run("out", cell_count=2, sample_count=7)
    assert sample_rows[sample_rows["worker"] == "w"][["variant", "ttlb_ms"]].values.tolist() == [
        ["pq", 201.5]
    ]
    assert not list(store.path.glob("_*"))


def test_partial_report_excludes_samples_after_the_first_gap(run_small_sweep):
    run_small_sweep()
    remove_pq_samples([2, 4])
    results = pqlab.load("out")
    assert results.study.samples.groupby("variant")["sample"].apply(sorted).to_dict() == {
        "classical": [0, 1, 2, 3, 4, 5],
        "pq": [0, 1],
    }
    assert "10 of 12 samples are stored, and 8 are used" in results.caveat


@pytest.mark.parametrize(
    ("is_seeded", "retained_indices"), [(True, [0, 1, 3, 4, 5]), (False, [0, 1])]
)
def test_samples_after_a_gap_are_replaced_only_on_an_unseeded_link(
    run_small_sweep, read_complete_run, monkeypatch, is_seeded, retained_indices
):
    original_prepare = LocalExecutor.prepare_run
    metadata_overrides = {"link": "netem", "seeded": is_seeded}
    monkeypatch.setattr(
        LocalExecutor, "prepare_run", lambda *args: original_prepare(*args) | metadata_overrides
    )
    assert run_small_sweep().run["seeded"] == is_seeded
    remove_pq_samples([2])
    rows_before = read_stored_rows()
    run_small_sweep()
    rows_after = read_complete_run("out", cell_count=2, sample_count=6)
    retained_rows = rows_before.merge(rows_after, on=["variant", "sample", "ttlb_ms"])
    assert sorted(retained_rows["sample"][retained_rows["variant"] == "pq"]) == retained_indices
    assert len(retained_rows) == 6 + len(retained_indices)
    archived_rows = map(pd.read_parquet, Path("out").glob("superseded/*"))
    assert {*sample_rows["ttlb_ms"] for sample_rows in [rows_after, *archived_rows]} >= set(
        rows_before["ttlb_ms"]
    )


def test_higher_sample_count_extends_run_and_lower_count_preserves_samples(
    run_small_sweep, read_complete_run
):
    first_results = run_small_sweep()
    rows_before = first_results.samples
    assert pqlab.estimate("out/experiment.toml", "out", samples=9).missing == 6
    second_results = run_small_sweep(samples=9, title="A new title does not change the experiment")
    assert_rows_retained(rows_before, read_complete_run("out", cell_count=2, sample_count=9))
    assert second_results.run["wall_s"] > first_results.run["wall_s"]
    assert run_small_sweep(samples=3).run == second_results.run
    assert pqlab.load("out").experiment.samples == 9


def test_corrupt_part_raises_error_with_path_and_is_remeasured_after_removal(
    run_small_sweep, read_complete_run
):
    part_path = min(run_small_sweep().path.glob("samples.parquet/part-*"))
    part_path.write_bytes(part_path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"cannot read {part_path}.*remove it"):
        run_small_sweep()
    part_path.unlink()
    read_complete_run(run_small_sweep().path, cell_count=2, sample_count=6)


def test_locked_directory_rejects_a_second_run(cli):
    with ResultsDirectory(Path("out")).acquire_lock():
        assert "another run is writing to out" in cli.run_expecting_error(*LOSSY_ARGV)
