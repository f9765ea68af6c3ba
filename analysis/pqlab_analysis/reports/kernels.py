"""The speed of each primitive on each code path, and the 25519 gains beside the published ones."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from rich.console import Group, RenderableType
from rich.text import Text

from ..charts import style
from ..charts.export import RenderedFigure, write_figure
from ..csv_output import write_csv
from ..errors import AnalysisError
from ..formatting import describe_experimental_code, format_experimental_notes, format_signed_number
from .html import flatten_metadata, write_page
from .terminal import TextTable

_BASELINE_KERNELS, _DEFAULT_KERNELS = "portable", "aws-lc"
_TIME_COLUMNS = ["ns_per_op", "ci_low_ns", "ci_high_ns"]
_REQUIRED_COLUMNS = ["algorithm", "operation", "kernels", *_TIME_COLUMNS]
_COLUMN_TITLES = [
    *("algorithm", "operation", "kernels", "µs", "95% interval"),
    *(f"speed vs {_DEFAULT_KERNELS}", ""),
]
_PUBLISHED_LABEL = "published gain"
_BAR_STYLES: dict[str, dict[str, Any]] = {
    _BASELINE_KERNELS: {"color": style.GREY},
    _DEFAULT_KERNELS: {"color": style.COLOURS[0]},
    _PUBLISHED_LABEL: {"fc": "white", "ec": style.COLOURS[1], "hatch": "////", "lw": 0.7},
}


class _GainChart(NamedTuple):
    name: str
    title: str
    algorithm: str
    operations: tuple[str, ...]
    published_gain_pct: int


# From 'Better-performing "25519" elliptic-curve cryptography' (Amazon Science): the mean gain in
# operations a second on Graviton 2, Graviton 3 and Ice Lake. Its X25519 is both multiplications.
_GAIN_CHARTS = (
    _GainChart("ed25519-sign", "Ed25519 signing", "ed25519", ("sign",), 108),
    _GainChart("ed25519-verify", "Ed25519 verification", "ed25519", ("verify",), 37),
    _GainChart(
        "x25519", "X25519 key generation plus derivation", "X25519", ("keygen", "derive"), 113
    ),
)


def _compute_gains(table: pd.DataFrame, chart: _GainChart) -> pd.DataFrame:
    """Operations a second and gain, for each code path that has all of the chart's operations."""
    rows = table[
        (table["algorithm"] == chart.algorithm) & table["operation"].isin(chart.operations)
    ]
    times = rows.groupby("kernels", sort=False)[_TIME_COLUMNS].sum(min_count=len(chart.operations))
    times = times.dropna(subset="ns_per_op")
    reference_kernels = [
        name for name in (_BASELINE_KERNELS, _DEFAULT_KERNELS) if name in times.index
    ]
    gains = 1e9 / times.loc[[*reference_kernels, *times.index.drop(reference_kernels)]]
    gains.columns = pd.Index(["ops_per_s", "ci_high", "ci_low"])
    baseline = gains.reindex([_BASELINE_KERNELS]).iloc[0]
    gains["gain_pct"] = (gains["ops_per_s"] / baseline["ops_per_s"] - 1) * 100
    # The minimum and maximum gain that the two intervals allow.
    gains["gain_ci_low"] = (gains["ci_low"] / baseline["ci_high"] - 1) * 100
    gains["gain_ci_high"] = (gains["ci_high"] / baseline["ci_low"] - 1) * 100
    gains.loc[gains.index == _BASELINE_KERNELS, ["gain_ci_low", "gain_ci_high"]] = float("nan")
    gains["published_gain_pct"] = pd.Series({_DEFAULT_KERNELS: chart.published_gain_pct})
    return gains


def _draw_chart(chart: _GainChart, gains: pd.DataFrame, footnote: str) -> Figure:
    bars = gains.reset_index(names="label")
    if {_BASELINE_KERNELS, _DEFAULT_KERNELS} <= set(gains.index):
        # The published rates are from other CPUs, so their gain is applied to this baseline.
        gain_pct = chart.published_gain_pct
        rate = gains["ops_per_s"][_BASELINE_KERNELS] * (1 + gain_pct / 100)
        published_row = {"label": _PUBLISHED_LABEL, "ops_per_s": rate, "gain_pct": gain_pct}
        bars = pd.concat([bars[:2], pd.DataFrame([published_row]), bars[2:]])
    figure, (axes,), _ = style.create_panel_grid(1, 0.5 + 0.2 * len(bars))
    for index, bar in enumerate(bars.to_dict("records")):
        rate, low, high = (bar[name] / 1000 for name in ("ops_per_s", "ci_low", "ci_high"))
        axes.barh(index, rate, 0.7, **_BAR_STYLES.get(bar["label"], {"color": style.COLOURS[5]}))
        axes.hlines(index, low, high, color="black", lw=0.7)
        if bar["label"] != _BASELINE_KERNELS and pd.notna(bar["gain_pct"]):
            text, anchor = format_signed_number(bar["gain_pct"], "%"), (max(rate, high), index)
            axes.annotate(text, anchor, (3, 0), textcoords="offset points", va="center_baseline")
    suffixes = {_BASELINE_KERNELS: " (before)", _DEFAULT_KERNELS: " (after)"}
    axes.set_yticks(range(len(bars)), [label + suffixes.get(label, "") for label in bars["label"]])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.25)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.grid(True)
    axes.set_xlabel("Thousand operations a second")
    figure.suptitle(chart.title)
    style.add_footnote(figure, footnote)
    return figure


def _format_microseconds(nanoseconds: float) -> str:
    return "" if pd.isna(nanoseconds) else f"{nanoseconds / 1000:,.{1 + (nanoseconds < 1e5)}f}"


def _format_rows(table: pd.DataFrame) -> Iterator[list[str]]:
    """A row of _COLUMN_TITLES per measurement. Speed is relative to the default code path."""
    for (algorithm, operation), rows in table.groupby(["algorithm", "operation"], sort=False):
        default_ns = rows["ns_per_op"][rows["kernels"] == _DEFAULT_KERNELS].mean()
        values = rows[["kernels", *_TIME_COLUMNS, "experimental"]].to_numpy()
        for index, (kernels, time_ns, low_ns, high_ns, experimental_label) in enumerate(values):
            has_speed = kernels != _DEFAULT_KERNELS and pd.notna(default_ns)
            yield [
                *([str(algorithm), str(operation)] if index == 0 else ["", ""]),
                kernels,
                _format_microseconds(time_ns),
                ""
                if pd.isna(low_ns)
                else " to ".join(map(_format_microseconds, (low_ns, high_ns))),
                f"{default_ns / time_ns:.2f}×" if has_speed else "",
                "*" if experimental_label else "",
            ]


def _describe_gain(chart: _GainChart, gains: pd.DataFrame) -> str:
    columns = ["gain_pct", "gain_ci_low", "gain_ci_high"]
    gain_pct, low, high = gains.reindex([_DEFAULT_KERNELS])[columns].iloc[0]
    measured_text = "not measured"
    if pd.notna(gain_pct):
        measured_text = (
            f"{format_signed_number(gain_pct, '%')}"
            f" ({format_signed_number(low)} to {format_signed_number(high)})"
        )
    return (
        f"{chart.title}, {_DEFAULT_KERNELS} over {_BASELINE_KERNELS}: {measured_text} here,"
        f" +{chart.published_gain_pct}% published."
    )


def write_kernels_report(
    rows: Iterable[Mapping[str, Any]],
    host_metadata: Mapping[str, Any],
    output_directory: str | Path,
    experimental_notes: Mapping[str, str],
) -> RenderableType:
    """Writes kernels.csv, kernels.html and three charts, and returns the terminal output.

    `experimental_notes` maps the name of each experimental algorithm or code path to its note.
    """

    def get_notes(names: Iterable[str]) -> dict[str, str]:
        return {name: experimental_notes[name] for name in names if name in experimental_notes}

    table, directory = pd.DataFrame(list(rows)), Path(output_directory)
    if missing_columns := [name for name in _REQUIRED_COLUMNS if name not in table]:
        raise AnalysisError(
            f"the kernel measurements lack the columns {', '.join(missing_columns)}"
        )
    table = table[[*_REQUIRED_COLUMNS, *table.columns.drop(_REQUIRED_COLUMNS)]]
    table = table.astype(dict.fromkeys(_TIME_COLUMNS, float))
    names = table[["algorithm", "kernels"]].to_numpy()
    table["experimental"] = [", ".join(get_notes(row_names)) for row_names in names]
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(table, directory / "kernels.csv")

    images, sentences = [], []
    for chart in _GAIN_CHARTS:
        gains = _compute_gains(table, chart)
        sentences.append(_describe_gain(chart, gains))
        if gains.empty:
            continue
        footnote = str(host_metadata.get("cpu", ""))
        if notes := get_notes([chart.algorithm, *gains.index]):
            footnote += f"; experimental code: {format_experimental_notes(notes)}"
        with style.use_paper_style():
            figure = _draw_chart(chart, gains, footnote)
        caption = f"Percentages are gains over {_BASELINE_KERNELS}. Whiskers are 95% intervals."
        rendered_figure = RenderedFigure(
            chart.name, chart.title, caption, figure, gains.reset_index()
        )
        images.append(write_figure(rendered_figure, directory / "figures"))

    warnings = (
        [f"* {describe_experimental_code(notes)}"] if (notes := get_notes(names.flat)) else []
    )
    table_rows = list(_format_rows(table))
    write_page(
        directory / "kernels.html",
        title="Speed of the cryptographic kernels",
        warnings=warnings,
        sentences=sentences,
        images=images,
        header=_COLUMN_TITLES,
        rows=table_rows,
        metadata=dict(flatten_metadata(host_metadata)),
    )
    text = Text("\n".join([*warnings, "", *sentences]))
    return Group(TextTable(_COLUMN_TITLES, {"": table_rows}, label_column_count=3), text)
