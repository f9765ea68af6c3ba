"""The samples record what was measured, so edited, copied or damaged files cannot mislead."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import pqlab
from pqlab import InputError
from pqlab.config.catalog import get_catalog
from pqlab.execution import host_info


def copy_visible_files(source, destination):
    """As `cp -r source/* destination/` does."""
    return Path(shutil.copytree(source, destination, ignore=shutil.ignore_patterns(".*")))


def get_first_part(directory):
    return min(Path(directory).glob("samples.parquet/part-*"))


def test_unedited_copy_can_be_reported_and_extended(run_small_sweep, read_complete_run):
    original_results = run_small_sweep()
    copy_directory = copy_visible_files("out", "copy")
    pd.testing.assert_frame_equal(pqlab.load(copy_directory).summary, original_results.summary)
    pqlab.run(copy_directory / "experiment.toml", copy_directory, samples=8, report=False)
    read_complete_run(copy_directory, cell_count=2, sample_count=8)


def test_edited_copy_is_rejected_without_modification(run_small_sweep, read_files):
    run_small_sweep()
    experiment_path = copy_visible_files("out", "copy") / "experiment.toml"
    original_text = experiment_path.read_text()
    for old_text, new_text, expected_message in (
        ("mldsa44", "mldsa87", "variants.pq.signature is mldsa44 .* and mldsa87 "),
        (
            "intermediates = 1",
            "intermediates = 2",
            "variants.classical.intermediates is 1 .* and 2",
        ),
        ('"100ms"', '["100ms", "1s"]', "sweep.rtt is 100ms .* and 100ms, 1s "),
        ("seed = 1", "seed = 2", "seed is 1 .* and 2 "),
        ('timeout = "auto"', 'timeout = "9s"', "timeout is auto .* and 9s "),
    ):
        experiment_path.write_text(original_text.replace(old_text, new_text))
        files_before = read_files("copy")
        with pytest.raises(
            InputError, match=f"'copy' contains a different experiment: {expected_message}"
        ):
            pqlab.run(experiment_path, "copy", samples=8)
        with pytest.raises(
            InputError, match=f"copy/experiment.toml was edited.*{expected_message}"
        ):
            pqlab.load("copy")
        assert read_files("copy") == files_before


def test_same_axis_values_in_other_combinations_are_a_different_experiment():
    def build_experiment(*rtt_size_pairs):
        sweeps = [{"rtt": rtt, "size": size} for rtt, size in rtt_size_pairs]
        return {"variants": "pq", "samples": 1, "sweep": sweeps}

    pqlab.run(build_experiment(("100ms", 0), ("110ms", 1)), "out", report=False)
    assert pqlab.estimate(build_experiment(("0.11s", 1), ("100ms", 0)), "out").missing == 0
    with pytest.raises(InputError, match="different experiment: cells is 2 cells with hash"):
        pqlab.estimate(build_experiment(("100ms", 1), ("110ms", 0)), "out")


def test_report_options_are_editable_and_backup_restores_experiment_file(run_small_sweep):
    experiment_path = run_small_sweep().path / "experiment.toml"
    original_text = experiment_path.read_text()
    experiment_path.write_text(
        'baseline = "pq"\n' + original_text.replace("samples = 6", "samples = 9")
    )
    results = pqlab.load("out")
    assert (results.experiment.baseline, results.partial) == ({"variant": "pq"}, False)

    experiment_path.write_text(original_text.replace("mldsa44", "mldsa87"))
    with pytest.raises(InputError, match=r"was edited.*copy out/\.as-measured.toml over"):
        pqlab.load("out")
    shutil.copy("out/.as-measured.toml", experiment_path)
    assert pqlab.load("out").experiment.variants["pq"]["signature"] == "mldsa44"


@pytest.mark.parametrize(
    "copy_name", ["part-000001 (1).parquet", "Copy of part-000001.parquet", "part-000050.parquet"]
)
def test_duplicate_part_file_is_deduplicated(run_small_sweep, read_complete_run, copy_name):
    original_results = run_small_sweep()
    expected_samples, expected_summary = original_results.samples, original_results.summary
    part_path = get_first_part("out")
    shutil.copy(part_path, part_path.with_name(copy_name))
    results = pqlab.load("out")
    pd.testing.assert_frame_equal(results.samples, expected_samples)
    pd.testing.assert_frame_equal(results.summary, expected_summary)

    extended_results = run_small_sweep(samples=8)
    sample_rows = read_complete_run("out", cell_count=2, sample_count=8)
    assert extended_results.run["serial_s"] == pytest.approx(sample_rows["ttlb_ms"].sum() / 1000)
    assert [path.read_bytes() for path in Path("out/superseded").iterdir()] == [
        part_path.read_bytes()
    ]


def test_stored_sample_count_excludes_duplicates(run_small_sweep):
    run_small_sweep(samples=3)
    initial_part_paths = list(Path("out/samples.parquet").iterdir())
    run_small_sweep(samples=6)
    for part_path in set(Path("out/samples.parquet").iterdir()).difference(initial_part_paths):
        part_path.unlink()
    for part_path in initial_part_paths:
        shutil.copy(part_path, part_path.with_stem(f"{part_path.stem} copy"))
    assert "6 of 12 samples are stored" in pqlab.load("out").caveat


def test_part_from_another_run_raises_error_with_file_name(run_small_sweep):
    run_small_sweep()
    run_small_sweep("other", seed=2)
    other_run_part = Path("out/samples.parquet/part-000050.parquet")
    shutil.copy(get_first_part("other"), other_run_part)
    with pytest.raises(InputError, match=r"seed is 1 in part-000001.parquet and 2 in part-000050"):
        pqlab.load("out")
    pd.read_parquet(other_run_part).to_parquet(other_run_part)
    with pytest.raises(InputError, match=r"part-000050.parquet does not record what was measured"):
        run_small_sweep(samples=8)


def test_part_metadata_is_readable_without_pqlab(run_small_sweep):
    run_small_sweep()
    provenance = json.loads(pq.read_metadata(get_first_part("out")).metadata[b"pqlab"])
    assert provenance["experiment"]["variants"]["pq"]["signature"] == "mldsa44"
    assert provenance["run"]["versions"]["pqlab"] == pqlab.__version__


def test_invalid_run_json_is_reported_and_samples_still_load(run_small_sweep, cli):
    original_results = run_small_sweep()
    expected_summary = original_results.summary
    path = Path("out/run.json")
    original_json = path.read_text()
    for file_content, expected_caveat in (
        (None, "is missing"),
        ("", "is damaged"),
        ("\0" * len(original_json), "is damaged"),
        ("[]", "is damaged"),
        (json.dumps(original_results.run | {"wall_s": None}), "is damaged (wall_s"),
        (json.dumps(original_results.run | {"seed": 2}), "is from another run (seed is 2"),
        (original_json[: len(original_json) // 2], "is damaged"),
    ):
        path.unlink() if file_content is None else path.write_text(file_content)
        results = pqlab.load("out")
        assert f"out/run.json {expected_caveat}" in results.caveat
        assert results.run["variants"] == original_results.run["variants"]
        pd.testing.assert_frame_equal(results.summary, expected_summary)
    assert "out/run.json is damaged" in cli("report", "out").stdout
    assert "run.json is damaged" in Path("out/report.html").read_text()

    extended_results = run_small_sweep(samples=8)
    assert (
        len(extended_results.samples),
        extended_results.run["complete"],
        extended_results.caveat,
    ) == (16, True, "")
    assert [path.read_text() for path in Path("out/superseded").iterdir()] == [file_content]


def test_different_experiment_is_rejected(run_small_sweep, read_files):
    run_small_sweep()
    files_before = read_files("out")
    for overridden_keys, expected_difference in (
        ({"seed": 2}, "seed is 1 there and 2 here"),
        ({"rtt": "101ms"}, "sweep.rtt is 100ms there and 101ms here"),
        ({"record_size": "8kB"}, "variants.classical.record_size is 16KiB there and 8kB here"),
        ({"ocsp": True}, "variants.classical.ocsp is unset there and true here"),
        ({"timeout": "7s"}, "timeout is auto there and 7s here"),
        ({"serial": True}, "serial is false there and true here"),
    ):
        with pytest.raises(
            InputError, match=f"different experiment: {expected_difference}; use another"
        ):
            run_small_sweep(**overridden_keys)
    assert read_files("out") == files_before


def test_different_cpu_model_or_core_class_is_rejected(run_small_sweep, read_files, monkeypatch):
    monkeypatch.setitem(get_catalog(), "cpu_class", "performance")
    assert run_small_sweep().run["cpu_class"] == "performance"
    files_before = read_files("out")
    monkeypatch.setitem(get_catalog(), "cpu_class", "efficiency")
    with pytest.raises(InputError, match="cpu_class is performance there and efficiency here"):
        run_small_sweep(samples=9)
    monkeypatch.setattr(host_info, "read_cpu_model", lambda: "Other CPU")
    with pytest.raises(InputError, match=r"cpu is .* there and Other CPU here"):
        run_small_sweep(samples=9)
    assert read_files("out") == files_before


def test_default_directory_is_reused_only_for_the_same_experiment(run_small_sweep):
    directory_names = [
        run_small_sweep(out=None, seed=seed, samples=1).path.name for seed in (1, 2, 1)
    ]
    assert directory_names == ["compare", "compare-2", "compare"]


@pytest.mark.parametrize("file_name", ["thesis.tex", "run.json", "experiment.toml"])
def test_directory_with_unrelated_files_is_rejected_without_modification(
    run_small_sweep, read_files, file_name
):
    Path("out").mkdir()
    Path("out", file_name).write_text("{}")
    with pytest.raises(InputError, match=f"not pqlab's results, such as {file_name}"):
        run_small_sweep()
    assert read_files("out") == {Path("out", file_name): b"{}"}
