"""Writes a run's tables, figures and report.html."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from ..charts import automatic
from ..charts.export import FIGURE_SUFFIXES, EmbeddedImage, write_figure
from ..charts.render import iterate_figures
from ..csv_output import write_csv
from ..formatting import format_experimental_notes, format_handshake_rate
from ..schema import format_value, get_axis
from ..statistics.analysis import Analysis, as_analysis
from ..statistics.cell_samples import compute_median_costs, get_row_keys
from ..statistics.summary import build_means, build_summary
from ..study import Study
from . import latex, overview_text
from .chains import describe_client_chains, format_client_chain, format_server_chain
from .findings import describe_comparisons, describe_omissions, describe_ranking
from .html import flatten_metadata, write_page
from .networks import build_network_table
from .overview import Overview, build_overview, build_overview_table
from .overview_chart import build_overview_chart
from .published import (
    build_published_table,
    describe_published_table,
    format_measured_value,
    format_published_value,
)
from .summary_table import build_summary_table
from .warnings import describe_data_warnings, describe_warnings

_MAX_ROWS = 240
_MAX_LISTED_LEVELS = 12
_NEGOTIATED_COLUMNS = [
    f"negotiated_{parameter}"
    for parameter in ("group", "signature", "client_signature", "cipher", "compression")
]


def _write_figures(analysis: Analysis, directory: Path, prefix: str) -> list[EmbeddedImage]:
    """Also removes the automatic figures of an earlier report that this one does not replace."""
    images = [
        write_figure(rendered_figure._replace(name=prefix + rendered_figure.name), directory)
        for rendered_figure in iterate_figures(analysis)
    ]
    automatic_names = {prefix + name for name in automatic.FIGURE_NAMES}
    for name in automatic_names - {image.name for image in images}:
        for suffix in FIGURE_SUFFIXES:
            (directory / f"{name}.{suffix}").unlink(missing_ok=True)
    return images


def _select_tail_percentiles(analysis: Analysis) -> tuple[int, ...]:
    """p90, and the highest percentile that the run was asked to resolve or, if none, p99."""
    is_fixed_count = analysis.study.run.get("max_samples") is None
    return tuple(sorted({90, 99 if is_fixed_count else max(90, *analysis.study.key_percentiles)}))


def build_page_context(
    analysis: Analysis, overview: Overview | None, figure_directory: Path, figure_prefix: str = ""
) -> dict[str, Any]:
    """Writes the figures, and returns the template variables that both report pages use."""
    return {
        "warnings": describe_warnings(analysis),
        "overview": overview and overview_text.format_overview(overview),
        "overview_chart": overview and build_overview_chart(overview),
        "noticeable_delay_ms": overview_text.NOTICEABLE_DELAY_MS,
        "disruptive_delay_ms": overview_text.DISRUPTIVE_DELAY_MS,
        "omissions": describe_omissions(analysis),
        "comparisons": describe_comparisons(analysis),
        "client_chains": describe_client_chains(analysis),
        "family_size": analysis.family_size,
        "images": _write_figures(analysis, figure_directory, figure_prefix),
        "table": build_summary_table(
            analysis, _MAX_ROWS, tail_percentiles=_select_tail_percentiles(analysis)
        ),
    }


def _format_sweep(analysis: Analysis) -> dict[str, str]:
    grid, levels_by_title = analysis.grid, {}
    for name in grid.axes:
        if (levels := grid.get_levels(name, grid.all_cells)) not in ([], [None]):
            labels = [format_value(name, level) for level in levels]
            if len(labels) > _MAX_LISTED_LEVELS:
                labels = [f"{len(labels):,} values from {labels[0]} to {labels[-1]}"]
            levels_by_title[get_axis(name).title] = ", ".join(labels)
    return levels_by_title


def _build_variant_rows(analysis: Analysis) -> list[dict[str, Any]]:
    """Each variant's settings, negotiated parameters, chains, and median bytes and CPU time."""
    study, grid = analysis.study, analysis.grid
    median_costs = compute_median_costs(study.samples, "variant")
    cpu_times_ms = study.samples.reindex(columns=["variant", "server_cpu_ms"])
    mean_server_cpu_ms = cpu_times_ms.groupby("variant", observed=True)["server_cpu_ms"].mean()
    columns = ["variant", *(name for name in _NEGOTIATED_COLUMNS if name in study.samples)]
    negotiated_by_variant: dict[str, dict[str, None]] = defaultdict(dict)
    for name, *values in get_row_keys(study.samples[columns].drop_duplicates(), columns):
        negotiated_by_variant[str(name)] |= dict.fromkeys(str(value) for value in values if value)
    cells_by_variant = grid.group_cells(grid.all_cells, ["variant"])
    return [
        {
            "name": name,
            "settings": ", ".join(
                f"{key} = {format_value(key, value)}"
                for key, value in keys.items()
                if value is not None
            ),
            "negotiated": ", ".join(negotiated_by_variant[name]),
            "details": {
                "Server's chain": format_server_chain(study, name),
                "Client's chain": format_client_chain(study, name),
                "Experimental code": format_experimental_notes(
                    analysis.get_experimental_code(cells_by_variant[name,])
                ),
            },
            "handshake_rate": format_handshake_rate(mean_server_cpu_ms.get(name, 0)),
            "medians": median_costs.loc[name].to_numpy().tolist(),
        }
        for name, keys in grid.variants.items()
        if name in negotiated_by_variant
    ]


def write_report(study: Study | Analysis, output_directory: str | Path) -> pd.DataFrame:
    """Returns the summary."""
    analysis, directory = as_analysis(study), Path(output_directory)
    study, summary = analysis.study, build_summary(analysis)
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(summary, directory / "summary.csv")
    write_csv(build_means(analysis), directory / "means.csv")
    overview, published_table = build_overview(analysis), build_published_table(analysis)
    context = build_page_context(analysis, overview, directory / "figures")
    warnings = describe_data_warnings(analysis)
    published_notes = describe_published_table(published_table, study.precision_pct)
    latex_tables = {"summary": latex.format_summary_latex(context["table"], warnings)}
    for name in ("overview.csv", "overview.tex", "published.csv", "published.tex"):
        (directory / name).unlink(missing_ok=True)
    if overview:
        write_csv(build_overview_table(overview), directory / "overview.csv")
        latex_tables["overview"] = latex.format_overview_latex(context["overview"], warnings)
    if study.published:
        write_csv(published_table, directory / "published.csv")
        latex_tables["published"] = latex.format_published_latex(
            published_table, warnings + published_notes
        )
    for name, source in latex_tables.items():
        (directory / f"{name}.tex").write_text(source, "utf-8")
    metadata = {name: value for name, value in study.run.items() if name != "variants"}
    write_page(
        directory / "report.html",
        title=study.title or "What post-quantum TLS costs",
        study=study,
        connection_count=len(study.samples),
        cell_count=len(analysis.sample_counts),
        baseline=analysis.grid.baseline_label,
        ranking=describe_ranking(analysis),
        network_table=build_network_table(analysis),
        published=[
            row
            | {
                "published_text": format_published_value(row),
                "ours_text": "".join(format_measured_value(row)),
            }
            for row in published_table.to_dict("records")
        ],
        published_notes=published_notes,
        variants=_build_variant_rows(analysis),
        sweep=_format_sweep(analysis),
        metadata=dict(flatten_metadata(metadata)),
        **context,
    )
    return summary
