"""`pqlab.Results`: a results directory that is open for reading and reporting."""

import html
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from rich.console import RenderableType

import pqlab_analysis

from ..config.experiment import Experiment
from ..config.paths import expand_path
from ..config.sweep import CELL_COLUMNS
from ..errors import InputError, convert_analysis_errors
from .files import create_output_directory
from .results_directory import ResultsDirectory
lazy from .frames import build_categorical_frame, decode_categories
lazy from .migrations import describe_fixed_bugs, has_inflated_cpu_times, upgrade_rows
lazy from .sample_set import SampleSet


def build_study(
    experiment: Experiment, samples: pd.DataFrame, run_metadata: Mapping[str, Any]
) -> pqlab_analysis.Study:
    return pqlab_analysis.Study(
        samples=samples,
        variants=experiment.describe_variants(),
        variant_origins=experiment.variant_origins,
        baseline=experiment.baseline,
        seed=experiment.seed,
        run=dict(run_metadata),
        title=experiment.title,
        figures=experiment.figures,
        published=experiment.published,
        weights=experiment.weights,
        precision_pct=experiment.precision,
        key_percentiles=experiment.key_percentiles,
    )


class Results:
    """The results of one run. Statistics and figures are computed on first use."""

    path: Path
    experiment: Experiment
    run: dict[str, Any]
    """The contents of run.json."""

    def __init__(self, path: Path, baseline: object = None) -> None:
        stored_run = ResultsDirectory(path).read_run()
        self.path, self.run = path, stored_run.metadata
        self.experiment = stored_run.experiment.with_baseline(baseline)
        self._metadata_error = stored_run.metadata_error
        self._is_baseline_overridden = bool(baseline)
        # A notebook may change its working directory before it reads the samples.
        self._directory = ResultsDirectory(path.resolve())

    @cached_property
    def _stored_samples(self) -> pd.DataFrame:
        """Read once, so that all members agree while a running job adds samples."""
        self._sample_set = SampleSet(self.experiment.cells)
        batches = self._directory.store.read_unique_batches(self._sample_set)
        if self.run["format"] == 1:
            batches = (upgrade_rows(batch, self.run["timeout_s"]) for batch in batches)
        return build_categorical_frame(batches)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each stored sample."""
        return decode_categories(self._stored_samples)

    @cached_property
    def partial(self) -> bool:
        """Whether samples are missing, because the run was interrupted or is still in progress."""
        stored_count, index_limits = len(self._stored_samples), self._sample_set.index_limits
        if self.experiment.samples:
            sample_count = max(self.experiment.samples, int(index_limits.max()))
            return bool(stored_count < len(index_limits) * sample_count)
        # Between two rounds no index is missing, so only run.json can tell.
        has_missing_index = stored_count < index_limits.clip(min=1).sum()
        return bool(has_missing_index or self.run.get("complete") is False)

    @cached_property
    def study(self) -> pqlab_analysis.Study:
        """The input of the statistics."""
        experiment, samples, run = self.experiment, self._stored_samples, self.run
        is_format_1 = run["format"] == 1
        if self.partial or self._metadata_error or is_format_1:  # The value in run.json is stale.
            serial_ms = samples["ttlb_ms"][samples["status"] == "ok"].sum()
            run = run | {"serial_s": float(serial_ms) / 1000}
        if self.partial:
            samples = self._prefix_samples
        if is_format_1 and has_inflated_cpu_times(experiment):
            samples = samples.assign(client_cpu_ms=math.nan, server_cpu_ms=math.nan)
        notes = "\n\n".join(filter(None, [self.caveat, experiment.notes]))
        return replace(build_study(experiment, samples, run), notes=notes, partial=self.partial)

    @cached_property
    def _prefix_samples(self) -> pd.DataFrame:
        """Each cell's samples before its first missing index. Later ones are biased to be fast."""
        samples = self._stored_samples
        sample_ranks = samples.groupby(CELL_COLUMNS, dropna=False, sort=False)["sample"].rank()
        prefix_samples = samples[samples["sample"] == sample_ranks - 1]
        if prefix_samples.empty:
            raise InputError(
                f"{self.path} is partial, and no cell has its first sample yet;"
                " run the same command again to finish it"
            )
        return prefix_samples.reset_index(drop=True)

    @property
    def caveat(self) -> str:
        """Describes missing samples, an unusable run.json, and bugs of an earlier release."""
        caveat_sentences = [describe_fixed_bugs(self.experiment)] if self.run["format"] == 1 else []
        if self.partial:
            total_text = f" of {self.experiment.connections:,}" if self.experiment.samples else ""
            caveat_sentences.append(
                f"Partial run: {len(self._stored_samples):,}{total_text}"
                f" samples are stored, and {len(self._prefix_samples):,} are used. Each cell uses"
                " only the samples before its first missing index, since the later ones are biased"
                " towards fast connections. The missing sample was probably slow, so a cell with"
                " few samples is still biased low, most of all in its tail. Run the same command"
                " again to finish."
            )
        if self._metadata_error:
            caveat_sentences.append(
                f"{self._metadata_error}. The samples and their statistics are not affected, but"
                " the report lacks the run's totals and TCP settings."
            )
        return " ".join(caveat_sentences)

    @cached_property
    def _analysis(self) -> pqlab_analysis.Analysis:
        with convert_analysis_errors():
            return pqlab_analysis.Analysis(self.study)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The rows of summary.csv, as a copy that the user may change."""
        return pqlab_analysis.build_summary(self._analysis).copy()

    @cached_property
    def means(self) -> pd.DataFrame:
        """The rows of means.csv, as a copy that the user may change."""
        return pqlab_analysis.build_means(self._analysis).copy()

    @cached_property
    def figures(self) -> dict[str, Figure]:
        with convert_analysis_errors():
            return pqlab_analysis.render_figures(self._analysis)

    @property
    def findings(self) -> list[str]:
        """The results as sentences."""
        with convert_analysis_errors():
            return pqlab_analysis.describe_findings(self._analysis)

    def table(self) -> RenderableType:
        """The table that the command line prints, as a rich renderable."""
        return pqlab_analysis.build_terminal_table(self._analysis)

    def overview(self) -> RenderableType:
        """The overview that the command line prints after the table, as a rich renderable."""
        with convert_analysis_errors():
            return pqlab_analysis.build_terminal_overview(self._analysis)

    def write_report(self, out: str | Path | None = None) -> Path:
        """Writes the CSV files, figures/ and report.html, and returns the path of report.html."""
        if self._is_baseline_overridden:  # An invalid figure must fail before any file is written.
            self.experiment.validate_report_specs()
        resolved_path = self._directory.path
        output_directory = self.path if self.path.resolve() == resolved_path else resolved_path
        if out is not None and expand_path(out).resolve() != resolved_path:
            output_directory = create_output_directory(out, "report")
        with convert_analysis_errors():
            pqlab_analysis.write_report(self._analysis, output_directory)
        return output_directory / "report.html"

    def write_comparison(self, other: Results, out: str | Path) -> RenderableType:
        """Writes a page that compares `other` with this run, and returns its table."""
        run_names = self._directory.path.name, other._directory.path.name
        if run_names[0] == run_names[1]:
            run_names = str(self.path), str(other.path)
        studies = self.study, other.study
        output_directory = create_output_directory(out, "comparison")
        with convert_analysis_errors():
            return pqlab_analysis.write_comparison(*studies, output_directory, run_names)

    def __repr__(self) -> str:
        return f"<pqlab.Results {self.path}>"

    def _repr_html_(self) -> str:
        lines = [f"Results in {self.path}", self.caveat, *self.findings]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines if line)
