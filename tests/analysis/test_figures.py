import io

import matplotlib
import numpy as np
import pytest
from matplotlib.collections import FillBetweenPolyCollection
from matplotlib.text import Text

from pqlab_analysis import (
    Analysis,
    AnalysisError,
    FigureSpec,
    PublishedSpec,
    build_published_table,
    build_summary,
    render_figures,
    validate_specs,
)
from pqlab_analysis.charts.render import iterate_figures

SIZES_BYTES = [0, 51200, 204800]
CHAIN_VARIANTS = {"classical": {}} | {
    f"pq[chain_size={size_kb}kB]": {"chain_size": size_kb * 1000} for size_kb in (8, 16, 48)
}


def render_spec(study, **spec_fields):
    study.figures = [FigureSpec(name="f", **spec_fields)]
    (rendered_figure,) = iterate_figures(Analysis(study))
    return rendered_figure


def get_curves(axes):
    """Without the lines that hold only symbols, which are excluded from the layout."""
    return [line for line in axes.lines if len(line.get_xdata()) > 2 and line.get_in_layout()]


def get_texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def validate_study(study, **report_specs):
    cells = study.samples.loc[:, :"network"].drop_duplicates().to_dict("records")
    validate_specs(cells, study.variants, study.variant_origins, study.baseline, **report_specs)


def test_line_chart_plots_summary_values_with_units(make_study):
    study = make_study({"size_bytes": SIZES_BYTES, "loss_pct": 3.0})
    study.precision_pct = 1000
    figure = render_spec(study, x="size", percentiles=[50, 90], intervals="bands").figure
    summary_rows = build_summary(study).query("variant == 'pq' and metric == 'ttlb'")
    for line, percentile in zip(get_curves(figure.axes[0]), (50, 90), strict=True):
        assert list(line.get_xdata()) == SIZES_BYTES
        assert list(line.get_ydata()) == list(
            summary_rows[summary_rows.percentile == percentile].increase_pct
        )
    assert {"Response size (KiB)", "TTLB increase (%)", "p50", "p90"} <= get_texts(figure)


def test_line_chart_starting_at_zero_uses_linear_scale(make_study):
    sizes_bytes = [0, 20480, 204800]
    (line,) = get_curves(
        render_spec(make_study({"size_bytes": sizes_bytes}), x="size").figure.axes[0]
    )
    assert list(line.get_xdata()) == sizes_bytes


def test_log_scale_plots_zero_as_separate_marker(make_study):
    study = make_study({"size_bytes": [0, 10240, 20480, 204800]})
    axes = render_spec(study, x="size").figure.axes[0]
    (line,) = get_curves(axes)
    assert np.diff(line.get_xdata()) == pytest.approx(np.log([2, 10]))
    (zero_marker,) = (artist for artist in axes.lines if len(artist.get_xdata()) == 1)
    assert zero_marker.get_xdata()[0] < line.get_xdata()[0]
    assert axes.get_xlabel() == "Response size (KiB), log scale"


def test_categorical_axis_plots_markers_without_lines(make_study):
    study = make_study({"congestion_control": ["bbr", "cubic", "reno"]})
    (marker_series,) = get_curves(render_spec(study, x="congestion_control").figure.axes[0])
    assert marker_series.get_linestyle() == "None"


def test_bars_align_with_labels_in_a_panel_that_lacks_a_variant(make_study):
    variants = {"a": {}, "b": {}, "c": {}}
    study = make_study({"rtt_ms": 10.0}, {"variant": "c", "rtt_ms": 20.0}, variants=variants)
    left_axes, right_axes = render_spec(study, kind="bars", x="variant", show="time").figure.axes
    (bar,) = right_axes.patches
    assert left_axes.get_ylim() == right_axes.get_ylim()
    assert left_axes.get_yticklabels()[round(bar.get_center()[1])].get_text() == "c"


@pytest.mark.parametrize("spec_fields", [{}, {"kind": "bars"}, {"kind": "heatmap", "y": "variant"}])
def test_panels_share_one_axis_unit(make_study, spec_fields):
    small_size_sweep = {"rtt_ms": [1.0, 2.0], "size_bytes": [1024, 2048]}
    large_size_sweep = {"rtt_ms": [3.0, 4.0], "size_bytes": [2**20, 2**21]}
    panel_axes = render_spec(
        make_study(small_size_sweep, large_size_sweep), x="size", **spec_fields
    ).figure.axes[:4]
    assert {axes.get_xlabel().partition(",")[0] for axes in panel_axes} == {"", "Response size"}
    assert (
        len({tuple(tick.get_text() for tick in axes.get_xticklabels()) for axes in panel_axes}) == 1
    )


@pytest.mark.parametrize("has_independent_scales", [False, True])
def test_panels_share_a_scale_unless_the_footnote_says_otherwise(
    make_study, has_independent_scales
):
    spec_fields = {"kind": "bars", "x": "variant", "shared_scale": not has_independent_scales}
    figure = render_spec(make_study({"rtt_ms": [10.0, 500.0]}), show="time", **spec_fields).figure
    assert (figure.axes[0].get_xlim() != figure.axes[1].get_xlim()) == has_independent_scales
    assert ("each panel has its own scale" in figure.get_supxlabel()) == has_independent_scales


@pytest.mark.parametrize(
    ("sweep", "expected_suffix"),
    [
        ({}, ""),
        ({"jitter_ms": 5.0}, ", 5 ms normal jitter"),
        ({"initcwnd": 40, "congestion_control": "bbr"}, ", initcwnd 40, bbr"),
        ({"client_initcwnd": 4, "request_bytes": 2000}, ", client initcwnd 4, 2 kB request"),
        ({"loss_unit": "batch", "jitter_distribution": "pareto"}, ""),
    ],
)
def test_footnote_states_every_non_default_axis(make_study, sweep, expected_suffix):
    footnote = render_spec(make_study(sweep), kind="bars", x="variant").figure.get_supxlabel()
    expected_footnote = f"pq against classical; 1 Gbit/s, 35 ms RTT, 0% loss{expected_suffix}"
    assert " ".join(footnote.split()) == expected_footnote


@pytest.mark.parametrize(("sample_count", "expected_label"), [(5, "(35.0)"), (40, "35.0")])
def test_heatmap_brackets_a_difference_without_an_interval(
    make_study, sample_count, expected_label
):
    study = make_study({"size_bytes": 0}, sample_count=sample_count)
    study.samples["ttlb_ms"] = study.samples.ttlb_ms.round()
    axes = render_spec(study, kind="heatmap", x="size", y="rtt", show="added").figure.axes[0]
    assert [label.get_text() for label in axes.texts] == [expected_label]


@pytest.mark.parametrize(("sample_count", "is_interval_missing"), [(5, True), (40, False)])
def test_caption_reports_insufficient_samples_for_missing_interval(
    make_study, sample_count, is_interval_missing
):
    caption = render_spec(make_study(sample_count=sample_count), kind="bars", x="variant").caption
    assert ("too few samples" in caption) == is_interval_missing


def test_automatic_caption_states_a_filter_that_omits_a_network(make_study):
    def get_captions(*sweeps):
        return {
            figure.name: figure.caption for figure in iterate_figures(Analysis(make_study(*sweeps)))
        }

    assert "Only" not in get_captions({"size_bytes": [0, 1000]})["handshake"]
    assert "Only size = 0 B." in get_captions({}, {"rtt_ms": 9.0, "size_bytes": 1000})["handshake"]


def test_unassigned_axis_is_split_into_panels_without_pooling(make_study):
    rendered_figure = render_spec(
        make_study({"size_bytes": SIZES_BYTES, "bandwidth_mbit": [1.0, 1000.0]}), x="size"
    )
    assert [axes.get_title() for axes in rendered_figure.figure.axes] == ["1 Mbit/s", "1 Gbit/s"]
    assert set(rendered_figure.data.n) == {40}


def test_pooled_cells_have_equal_weight_for_unequal_sample_counts(make_study):
    study = make_study({"rtt_ms": [10.0, 100.0, 1000.0]}, sample_count=200)
    study.samples = study.samples.query("rtt_ms == 10 or sample < 20")
    (row,) = render_spec(study, kind="bars", x="variant", pool="rtt").data.itertuples()
    assert (round(row.value_ms), round(row.increase_pct)) == (300, 50)


def test_pool_with_a_missing_baseline_has_no_difference(make_study):
    study = make_study({"rtt_ms": [10.0, 20.0]}, {"variant": "pq", "rtt_ms": 900.0})
    assert render_spec(study, kind="bars", x="variant", pool="rtt").data.increase_pct.isna().all()


def test_expanded_variant_key_is_a_dimension(make_study):
    study = make_study({"initcwnd": [10, 20]}, variants=CHAIN_VARIANTS)
    line_axes = render_spec(study, x="chain_size", series="initcwnd", show="added").figure.axes[0]
    assert [np.round(line.get_ydata() / 35).tolist() for line in get_curves(line_axes)] == [
        [0, 1, 2],
        [0, 0, 1],
    ]
    heatmap_axes = render_spec(
        study, kind="heatmap", x="chain_size", y="initcwnd", show="added"
    ).figure.axes[0]
    assert np.round(heatmap_axes.collections[0].get_array() / 35).tolist() == [[0, 1, 2], [0, 0, 1]]


@pytest.mark.parametrize(("max_rtt_ms", "expected_scale"), [(20.0, "linear"), (1000.0, "log")])
def test_cdf_panels_share_one_scale(make_study, max_rtt_ms, expected_scale):
    sweeps = (
        {"initcwnd": 10, "rtt_ms": [10.0, 20.0]},
        {"initcwnd": 20, "rtt_ms": [10.0, max_rtt_ms]},
    )
    spec = FigureSpec(name="cdf", kind="cdf", panels=["initcwnd"])
    left_axes, right_axes = render_figures(make_study(*sweeps, figures=[spec]))["cdf"].axes
    assert left_axes.get_xscale() == right_axes.get_xscale() == expected_scale
    assert left_axes.get_xlim() == right_axes.get_xlim()


def test_cdf_maximum_equals_completed_sample_fraction(make_study):
    study = make_study({"variant": "pq", "loss_pct": 5.0}, baseline={"variant": "pq"})
    study.samples.loc[:9, "status"] = "timeout"
    cdf_points = render_spec(study, kind="cdf").data
    assert cdf_points.share.max() == 0.75
    assert cdf_points.value_ms.tolist() == sorted(study.samples.ttlb_ms[10:])


@pytest.mark.parametrize(
    ("spec_fields", "expected_message"),
    [
        ({"x": "sise"}, "figure f: 'sise' is not an axis: did you mean 'size'"),
        ({"x": "size", "series": "size_bytes"}, "size is used twice"),
        ({"x": "size", "select": {"rtt_ms": 36}}, "no cell has rtt = 36 ms: expected one of 35"),
        ({"x": "size", "select": {"rtt_ms": 70, "size_bytes": 51200}}, "no cell has all of"),
        ({"x": "size", "select": {"variant": "classical"}}, "no selected cell has a baseline"),
        ({"x": "size", "pool": "variant"}, "only the sweep's axes can be pooled"),
        ({"x": "size", "pool": "rtt"}, "would pool different values of rtt"),
    ],
)
def test_invalid_figure_spec_is_rejected_before_measurement(
    make_study, spec_fields, expected_message
):
    study = make_study({"size_bytes": SIZES_BYTES}, {"rtt_ms": 70.0}, sample_count=1)
    with pytest.raises(AnalysisError, match=expected_message):
        validate_study(study, figures=[FigureSpec(name="f", **spec_fields)])


@pytest.mark.parametrize("figure_name", ["../up", "a/b", ".hidden", ""])
def test_figure_spec_rejects_invalid_file_name(figure_name):
    with pytest.raises(ValueError, match="pattern"):
        FigureSpec(name=figure_name, x="size")


@pytest.mark.parametrize(
    ("sweeps", "expected_figure_names"),
    [
        ([{}], {"handshake"}),
        ([{"jitter_ms": 2.0}], {"handshake", "handshake-cdf"}),
        ([{"size_bytes": SIZES_BYTES}], {"handshake", "ttlb", "ttlb-increase"}),
        (
            [{"rtt_ms": [1.0, 2.0, 3.0], "initcwnd": [2, 4, 8]}],
            {"handshake", "handshake-increase", "handshake-heatmap"},
        ),
    ],
)
def test_automatic_figures_depend_on_the_varying_axes(make_study, sweeps, expected_figure_names):
    assert set(render_figures(make_study(*sweeps))) == expected_figure_names


def test_twelve_variants_have_distinct_colours_and_markers(make_study):
    variants = {f"v{index}": {"chain_size": 1000 * (index + 1)} for index in range(12)}
    figure = render_spec(
        make_study({"size_bytes": SIZES_BYTES}, variants=variants), x="size", show="time"
    ).figure
    lines = get_curves(figure.axes[0])
    assert len({line.get_color() for line in lines}) == 12
    assert len({line.get_marker() for line in lines}) == 12


def test_figure_displays_in_a_notebook_and_embeds_no_type_3_font(make_study):
    figure = render_figures(make_study())["handshake"]
    assert figure._repr_png_().startswith(b"\x89PNG")
    pdf_buffer = io.BytesIO()
    figure.savefig(pdf_buffer, format="pdf")
    assert b"/FontFile2" in pdf_buffer.getvalue()
    assert b"/Type3" not in pdf_buffer.getvalue()
    assert matplotlib.rcParams["pdf.fonttype"] == 3


def test_published_rows_have_a_verdict_and_a_reason_only_if_they_differ(make_study):
    spec_fields = {"source": "Table 1", "select": {"variant": "pq[chain_size=16kB]"}}
    study = make_study(variants=CHAIN_VARIANTS)
    study.published = [
        PublishedSpec(**spec_fields, value=105, tolerance=0.5, reason="unused"),
        PublishedSpec(**spec_fields, value=[20, 30], show="increase", reason="another window"),
        PublishedSpec(**spec_fields, value=90),
        PublishedSpec(**spec_fields, value=90, percentile=99),
        PublishedSpec(**spec_fields, value=[1.49, 1.51], over="classical"),
    ]
    published_table = build_published_table(study)
    assert published_table.ours.round(1).tolist()[-1] == 1.5
    assert list(zip(published_table.verdict, published_table.reason, strict=True)) == [
        ("agrees", ""),
        ("differs", "another window"),
        ("differs", "unknown"),
        ("we have no interval", ""),
        ("agrees", ""),
    ]


def test_published_spec_must_select_one_cell(make_study):
    study = make_study({"size_bytes": SIZES_BYTES}, sample_count=1)
    spec = PublishedSpec(source="Table 1", value=1, select={"variant": "pq"})
    with pytest.raises(AnalysisError, match="select matches 3 cells: also select size"):
        validate_study(study, published=[spec])


def test_long_variant_label_does_not_overlap_its_neighbour(make_study):
    study = make_study(variants={"a": {}, "b": {}, "long_name" * 12: {}})
    figure = render_spec(study, kind="bars", x="variant", show="time").figure
    figure.draw_without_rendering()
    _, upper_box, lower_box = (
        text.get_window_extent() for text in figure.axes[0].get_yticklabels()
    )
    assert lower_box.y1 < upper_box.y0


def test_long_variant_label_wraps_before_its_keys(make_study):
    variants = {"pq[scts=2]": {}, "MLKEM512_mldsa44[client_signature=mldsa44]": {}}
    axes = render_spec(
        make_study(variants=variants), kind="bars", x="variant", show="time"
    ).figure.axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["pq[scts=2]", "MLKEM512_mldsa44\n[client_signature=mldsa44]"]


@pytest.fixture
def unresolved_study(make_study):
    """The median of `pq` is unresolved at the second of four round-trip times."""
    study = make_study({"rtt_ms": [10.0, 20.0, 30.0, 40.0]})
    study.samples["ttlb_ms"] += study.samples.eval("(variant == 'pq' and rtt_ms == 20) * sample")
    return study


def test_unresolved_point_is_hollow_and_unconnected(unresolved_study):
    rendered_figure = render_spec(unresolved_study, x="rtt")
    line, hollow_markers, _ = rendered_figure.figure.axes[0].lines
    assert np.isnan(line.get_ydata()).tolist() == [False, True, False, False]
    assert list(hollow_markers.get_xdata()) == [20]
    assert hollow_markers.get_markerfacecolor() == "white"
    assert hollow_markers.get_linestyle() == "None"
    assert "hollow: not resolved" in rendered_figure.figure.get_supxlabel()
    assert rendered_figure.data.resolved.tolist() == [True, False, True, True]


def test_window_gain_is_marked_at_its_point(make_study):
    study = make_study({"size_bytes": [1000, 204800]})
    study.samples["ttlb_ms"] -= 70 * study.samples.eval("variant == 'pq' and size_bytes > 1000")
    figure = render_spec(study, x="size").figure
    _, symbol_line, _ = figure.axes[0].lines
    assert list(symbol_line.get_xdata()) == [204800]
    assert "‡ transfer faster only because" in " ".join(figure.get_supxlabel().split())


def test_unresolved_bar_and_tile_are_hollow(unresolved_study):
    bars = render_spec(unresolved_study, kind="bars", x="rtt").figure.axes[0].patches
    assert [bar.get_facecolor() == (1, 1, 1, 1) for bar in bars] == [False, True, False, False]
    axes = render_spec(unresolved_study, kind="heatmap", x="rtt", y="variant").figure.axes[0]
    (hole,) = axes.collections[1].get_paths()
    assert hole.contains_point((1, 0))


@pytest.mark.parametrize(
    ("shift_ms", "intervals", "expected_band_count"),
    [(0, "auto", 0), (50, "auto", 2), (0, "bands", 2), (50, "whiskers", 0)],
)
def test_bands_are_drawn_only_if_they_do_not_overlap(
    make_study, shift_ms, intervals, expected_band_count
):
    study = make_study({"rtt_ms": [10.0, 20.0]}, variants={"a": {}, "b": {}}, precision_pct=50)
    study.samples["ttlb_ms"] = 100 + study.samples.eval(f"sample + {shift_ms} * (variant == 'b')")
    collections = (
        render_spec(study, x="rtt", show="time", intervals=intervals).figure.axes[0].collections
    )
    assert len(collections) == 2
    assert (
        sum(isinstance(item, FillBetweenPolyCollection) for item in collections)
        == expected_band_count
    )


def test_presentation_keys_set_limits_scales_and_footnote(make_study):
    study = make_study({"rtt_ms": [10.0, 20.0, 40.0]})
    spec_fields = {"x": "rtt", "show": "time", "value_scale": "log", "x_scale": "log"}
    figure = render_spec(study, value_limits=[10, 100], intervals="none", **spec_fields).figure
    (axes,) = figure.axes
    assert (axes.get_yscale(), axes.get_ylim(), list(axes.collections)) == ("log", (10, 100), [])
    assert np.diff(axes.lines[0].get_xdata()) == pytest.approx(np.log([2, 2]))
    assert "one value outside the limits" in " ".join(figure.get_supxlabel().split())
    for footnote, expected_text in ((False, ""), ("Ours.", "Ours.")):
        rendered_figure = render_spec(study, x="rtt", footnote=footnote)
        assert rendered_figure.figure.get_supxlabel() == expected_text
        assert "Conditions: pq against classical; 1 Gbit/s" in rendered_figure.caption


def test_log_scale_keeps_negative_differences(make_study):
    study = make_study({"rtt_ms": [10.0, 20.0]}, baseline={"variant": "pq"})
    (axes,) = render_spec(study, x="rtt", show="added", value_scale="log").figure.axes
    assert axes.get_yscale() == "symlog"
    assert axes.get_ylim()[0] < -19


def test_line_panels_of_unequal_magnitude_share_a_log_scale(make_study):
    study = make_study({"rtt_ms": [4.0, 600.0], "size_bytes": SIZES_BYTES})
    left_axes, right_axes = render_spec(study, x="size", show="time").figure.axes
    assert (left_axes.get_yscale(), left_axes.get_ylim()) == ("log", right_axes.get_ylim())


@pytest.mark.parametrize(
    ("spec_fields", "expected_label", "expected_value"),
    [
        ({"metric": "server_packets", "show": "added"}, "Mean server packets added", 12),
        (
            {"metric": "server_packets", "show": "value", "percentiles": 50},
            "Median server packets",
            10,
        ),
        ({"metric": "server_cpu_ms", "show": "rate"}, "Handshakes a second per server core", 20000),
    ],
)
def test_figure_plots_a_cost(make_study, spec_fields, expected_label, expected_value):
    study = make_study()
    study.samples["server_packets"] = 10 + 48 * study.samples.eval(
        "variant == 'pq' and sample < 10"
    )
    axes = render_spec(study, kind="bars", x="variant", **spec_fields).figure.axes[0]
    assert " ".join(axes.get_xlabel().split()) == expected_label
    assert axes.patches[-1].get_width() == pytest.approx(expected_value)


@pytest.mark.parametrize(
    "spec_fields",
    [{"kind": "cdf"}, {"x": "rtt"}, {"kind": "heatmap", "x": "rtt", "y": "variant"}],
)
def test_figure_of_an_unrecorded_cost_says_so(make_study, spec_fields):
    study = make_study({"rtt_ms": [10.0, 20.0]})
    figure = render_spec(study, metric="server_wire_bytes", value_scale="log", **spec_fields).figure
    assert "not recorded" in " ".join(figure.get_supxlabel().split())


@pytest.mark.parametrize(
    ("spec_fields", "expected_message"),
    [
        ({"value_limits": [5, 1]}, r"must be \[low, high\]"),
        ({"value_limits": [0, 1], "value_scale": "log", "show": "time"}, "above 0"),
        ({"value_limits": [0, 1], "shared_scale": False}, "cannot be used with value_limits"),
        ({"kind": "bars", "x_scale": "log"}, 'x_scale needs kind = "lines"'),
        ({"kind": "bars", "intervals": "bands"}, 'cannot have intervals = "bands"'),
        ({"show": "rate"}, "needs the mean of"),
    ],
)
def test_contradictory_presentation_keys_are_rejected(spec_fields, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        FigureSpec(name="f", x="size", **spec_fields)


@pytest.mark.parametrize(("relative_tolerance", "verdict"), [(5, "differs"), (5.3, "agrees")])
def test_relative_tolerance_is_a_percentage_of_the_published_value(
    make_study, relative_tolerance, verdict
):
    spec_fields = {"select": {"variant": "pq"}, "relative_tolerance": relative_tolerance}
    study = make_study(published=[PublishedSpec(source="s", value=100, **spec_fields)])
    assert build_published_table(study).verdict.tolist() == [verdict]
