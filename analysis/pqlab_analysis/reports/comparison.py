"""Compares two runs, as one study in which the run is an axis and the first run is the baseline."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from ..csv_output import write_csv
from ..errors import AnalysisError
from ..schema import COST_COLUMNS, METRICS, find_axis_columns
from ..statistics.analysis import Analysis
from ..statistics.summary import build_summary
from ..study import Study
from .html import flatten_metadata, write_page
from .overview import build_overview
from .run_report import build_page_context
from .terminal import RenderGroup
from .terminal_table import build_terminal_table

# These keys of run.json differ between any two runs, or are compared separately.
_IGNORED_KEYS = {
    *("wall_s", "serial_s", "work_s", "remeasured", "peak_open"),
    *("commands", "started", "complete", "variants"),
}
_SAMPLE_COLUMNS = [
    *("sample", "status", "error", "residual_lag_ms", "attempts", "negotiated_client_signature"),
    *dict.fromkeys([*(metric.column for metric in METRICS.values()), *COST_COLUMNS, "link_drops"]),
]


def _compute_metadata_diff(baseline: Study, treatment: Study) -> dict[str, tuple[str, str]]:
    """The differences between the machines, their settings, and variants of the same name."""
    shared_variants = [name for name in baseline.variants if name in treatment.variants]
    baseline_metadata, treatment_metadata = (
        dict(
            flatten_metadata(
                {key: value for key, value in study.run.items() if key not in _IGNORED_KEYS}
            )
        )
        | dict(
            flatten_metadata({name: study.variants[name] for name in shared_variants}, "variant ")
        )
        for study in (baseline, treatment)
    )
    return {
        name: (baseline_metadata.get(name, "not set"), treatment_metadata.get(name, "not set"))
        for name in baseline_metadata | treatment_metadata
        if baseline_metadata.get(name) != treatment_metadata.get(name)
    }


def _select_columns(samples: pd.DataFrame) -> pd.DataFrame:
    """Joining two runs copies their samples, so this keeps only the columns that are read."""
    axes = find_axis_columns(list(samples.columns))
    return samples.filter(["variant", *axes, *_SAMPLE_COLUMNS])


def _join_runs(runs: dict[str, Study]) -> tuple[Analysis, int]:
    """The analysis of the cells that both runs have, and the number that only one has."""
    (baseline_name, baseline), (treatment_name, treatment) = runs.items()
    samples = pd.concat([_select_columns(run.samples) for run in runs.values()], ignore_index=True)
    run_codes = np.repeat([0, 1], [len(baseline.samples), len(treatment.samples)])
    samples["run"] = pd.Categorical.from_codes(run_codes, pd.Index(list(runs)))
    study = Study(
        samples,
        {name: keys for name, keys in baseline.variants.items() if name in treatment.variants},
        {"run": baseline_name},
        baseline.seed,
        partial=baseline.partial or treatment.partial,
        variant_origins=baseline.variant_origins,
    )
    analysis = Analysis(study, runs)
    grid = analysis.grid
    groups = grid.group_cells(grid.all_cells, [name for name in grid.columns if name != "run"])
    unmatched_cells = [group[0] for group in groups.values() if len(group) == 1]
    if len(unmatched_cells) == len(groups):
        raise AnalysisError(
            f"{baseline_name} and {treatment_name} have no cell in common: none has the same"
            " variant name and the same value on every axis"
        )
    if unmatched_cells:
        matched_samples = samples[~np.isin(analysis.sample_cells, unmatched_cells)]
        analysis = Analysis(replace(study, samples=matched_samples), runs)
    return analysis, len(unmatched_cells)


def write_comparison(
    baseline: Study,
    treatment: Study,
    output_directory: str | Path,
    names: tuple[str, str] = ("A", "B"),
) -> RenderableType:
    """Writes comparison.csv, comparison.html and figures/, and returns the terminal output."""
    if names[0] == names[1]:
        names = f"{names[0]} (A)", f"{names[1]} (B)"
    analysis, unmatched_count = _join_runs({names[0]: baseline, names[1]: treatment})
    directory = Path(output_directory)
    differences = _compute_metadata_diff(baseline, treatment)
    omission_notes = []
    if unmatched_count:
        omission_notes.append(f"Cells left out, since only one run has them: {unmatched_count:,}.")
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(build_summary(analysis), directory / "comparison.csv")
    context = build_page_context(
        analysis, build_overview(analysis), directory / "figures", "comparison-"
    )
    context["warnings"] += omission_notes
    write_page(
        directory / "comparison.html",
        title=f"{names[1]} against {names[0]}",
        names=names,
        differences=differences,
        **context,
    )
    lines = [
        f"  {name}: {baseline_value} → {treatment_value}"
        for name, (baseline_value, treatment_value) in differences.items()
    ]
    heading = f"What differed, {names[0]} → {names[1]}:" + ("" if lines else " nothing on record.")
    text = Text("\n".join([*omission_notes, heading, *lines]))
    return RenderGroup(build_terminal_table(analysis), text)
