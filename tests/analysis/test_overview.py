"""The report's first screen: worst cases, remedies, weights and marks."""

import re

import numpy as np
import pandas as pd
import pytest

from pqlab_analysis import (
    Analysis,
    FigureSpec,
    LevelWeight,
    PublishedSpec,
    build_terminal_overview,
    build_terminal_table,
    describe_findings,
    write_report,
)
from pqlab_analysis.reports.latex import escape_latex
from pqlab_analysis.reports.overview import build_overview, build_overview_table
from pqlab_analysis.reports.overview_chart import build_overview_chart
from pqlab_analysis.reports.overview_text import format_overview
from pqlab_analysis.statistics.window_gain import has_window_gain

NETWORKS = [{"network": "fibre", "rtt_ms": 4.0}, {"network": "3g", "rtt_ms": 300.0}]
TIME_COLUMNS = ["handshake_ms", "ttfb_ms", "ttlb_ms"]
# Declaring one small figure keeps tests that are not about figures quick.
SMALL_FIGURES = [FigureSpec(name="f", kind="cdf", select={"variant": "classical"})]


@pytest.fixture
def make_network_study(make_study):
    """`pq` needs one round trip more than `classical` with initcwnd 10, and none with 20."""

    def build_study(sweep=None, **study_fields):
        sweeps = (network | (sweep or {}) for network in NETWORKS)
        return make_study(*sweeps, figures=SMALL_FIGURES, **study_fields)

    return build_study


def get_overview_text(study):
    return format_overview(build_overview(Analysis(study)))


def get_entries(study, label="pq"):
    text = get_overview_text(study)
    return dict(zip(text.column_titles, text.entries_by_label[label], strict=True))


def spread_times(study, query, range_ms):
    """Adds evenly spaced delays of up to `range_ms`, which leaves the medians unresolved."""
    delays_ms = study.samples.eval(query) * range_ms * study.samples["sample"] / 39
    study.samples[TIME_COLUMNS] = study.samples[TIME_COLUMNS].add(delays_ms, axis=0)


def test_page_opens_with_a_slow_handshake_that_the_last_byte_hides(
    make_network_study, tmp_path, read_page
):
    study = make_network_study({"size_bytes": 204800})
    study.samples["ttlb_ms"] -= (study.samples.variant == "pq") * study.samples.rtt_ms
    write_report(study, tmp_path)
    page_text = read_page(tmp_path / "report.html")
    first_screen_text = page_text.partition("Findings")[0]
    assert "Worst case (3g): pq adds +300 ms (+50.0%) to the median handshake" in first_screen_text
    assert re.search(r"\+0\.1\d ms‡", first_screen_text)
    assert "‡ The transfer is faster only because" in first_screen_text
    assert "In 2 of 2 cells the transfer is faster only because" in page_text
    for heading in ("By network", "Table summary.csv"):
        assert "‡" in page_text.partition(heading)[2].partition("n.s. (not")[0]


def test_each_remedy_has_a_row(make_network_study):
    baseline = {"variant": "classical", "initcwnd": 10}
    study = make_network_study({"initcwnd": [10, 20], "size_bytes": 20000}, baseline=baseline)
    table = build_overview_table(build_overview(Analysis(study))).set_index(["variant", "initcwnd"])
    assert table.handshake_added_ms.round().to_dict() == {
        ("classical", 20): 0,
        ("pq", 10): 300,
        ("pq", 20): 0,
    }
    assert table.handshake_worst_case["pq", 10] == "3g"
    assert get_entries(study, "classical, initcwnd 20")["Last byte"].gain == "best −300 ms"


def test_caption_names_a_remedy_that_the_baseline_shares(make_network_study):
    text = get_overview_text(make_network_study({"initcwnd": [10, 20]}))
    assert list(text.entries_by_label) == ["pq, initcwnd 10", "pq, initcwnd 20"]
    assert "of classical with the same initcwnd" in text.caption
    assert text.sentences[1].startswith("Smallest worst case: pq, initcwnd 20, at most +0.1")


def test_costs_are_wire_bytes_if_recorded_and_cpu_time_as_a_rate(make_study):
    study = make_study()
    is_pq = study.samples.variant == "pq"
    study.samples["server_cpu_ms"] = np.where(is_pq, 0.5, 0.125)
    assert get_entries(study)["Bytes"].text == "+13.5 kB"
    study.samples["server_wire_bytes"] = np.where(is_pq, 20000, 4000)
    study.samples["client_wire_bytes"] = np.where(is_pq, 1700, 1000)
    entries = get_entries(study)
    assert (entries["Bytes"].text, entries["Bytes"].detail) == ("+16.7 kB", "client +700 B")
    assert entries["Server CPU"].detail == "2,000/s/core"
    assert "(baseline 8,000)" in get_overview_text(study).column_notes


def test_failing_cell_is_the_worst_case(make_network_study, fail_samples):
    study = make_network_study({"size_bytes": [1000, 2000]})
    fail_samples(study, "variant == 'pq' and network == 'fibre'", "timeout")
    assert get_overview_text(study).sentences[0] == (
        "Worst case (fibre): pq fails or times out in most connections."
    )


def test_worst_option_is_displayed_among_many(make_study):
    variants = {f"v{index}": {"chain_size": 16000 if index == 2 else 700} for index in range(60)}
    text = get_overview_text(make_study(variants=variants, sample_count=20))
    assert "v2" in text.entries_by_label
    assert text.caption.endswith("These are 13 of 59 rows.")


def test_unresolved_value_is_marked_and_only_its_bound_is_quoted(make_network_study, render_text):
    study = make_network_study()
    spread_times(study, "variant == 'pq' and network == '3g'", 780)
    findings_text = " ".join(describe_findings(study))
    # The median is the 20th of 40 samples: 300 ms for the round trip, and 19 steps of 20 ms.
    assert re.search(r"\+680 .*†", render_text(build_terminal_table(study)))
    assert "680" not in findings_text
    bound_match = re.search(
        r"In 1 of 2 cells it is not resolved, but at least \+(\d+)", findings_text
    )
    assert 300 < int(bound_match[1]) < 680
    assert get_entries(study)["Handshake"].marked_text == f"≥ +{bound_match[1]} ms†"
    points = build_overview_chart(build_overview(Analysis(study))).points
    assert [point.is_unresolved for point in points] == [False, True]


def test_percentile_beside_a_gap_is_noted(make_study, render_text):
    study = make_study({"loss_pct": 0.001})
    study.samples.loc[study.samples.eval("variant == 'pq' and sample >= 20"), TIME_COLUMNS] += 1000
    assert "it lies beside a retransmission gap" in describe_findings(study)[0]
    assert re.search(r"pq +p50 +†§105", render_text(build_terminal_table(study)))


@pytest.mark.parametrize(
    ("chain_bytes", "record_bytes", "is_labelled"),
    [(16000, None, True), (2500, None, False), (16000, 4096, False)],
)
def test_window_gain_needs_a_longer_handshake_and_no_other_cause(
    make_study, chain_bytes, record_bytes, is_labelled
):
    variants = {
        "a": {"chain_size": 2500},
        "b": {"chain_size": chain_bytes, "record_size": record_bytes},
    }
    study = make_study({"size_bytes": 204800}, variants=variants)
    assert not has_window_gain(Analysis(study), 1, "ttlb")
    study.samples.loc[study.samples.variant == "b", "ttlb_ms"] -= 70
    assert has_window_gain(Analysis(study), 1, "ttlb") == is_labelled


def test_gain_from_a_larger_initial_window_is_not_labelled(make_study):
    baseline = {"variant": "classical", "initcwnd": 10}
    study = make_study({"size_bytes": 204800, "initcwnd": [10, 40]}, baseline=baseline)
    assert get_entries(study, "pq, initcwnd 40")["Last byte"][:2] == ("−34.9 ms", "")


@pytest.mark.parametrize(
    ("fibre_fraction", "expected_ranking"),
    [
        (0.99, "slow-3g (+2.00 ms) < slow-fibre (+9.90 ms)"),
        (0.5, "slow-fibre (+5.00 ms) < slow-3g (+100 ms)"),
    ],
)
def test_weights_determine_the_ranking(make_network_study, fibre_fraction, expected_ranking):
    variants = {"classical": {}, "slow-3g": {}, "slow-fibre": {}}
    study = make_network_study({"size_bytes": [1000, 2000]}, variants=variants)
    study.weights = {
        "network": [
            LevelWeight({"network": "fibre"}, fibre_fraction),
            LevelWeight({"network": "3g"}, 1 - fibre_fraction),
        ]
    }
    study.samples["ttlb_ms"] = (
        1000
        + 400
        * study.samples.eval("variant == 'slow-3g' and network == '3g' and size_bytes == 1000")
        + 10 * study.samples.eval("variant == 'slow-fibre' and network == 'fibre'")
    )
    text = get_overview_text(study)
    assert text.sentences[1] == f"For your mix, least added time first: {expected_ranking}."
    assert text.column_notes.endswith("; equal weights for size.")


def test_terminal_overview_with_weights_and_remedies_keeps_numbers_on_one_line(
    make_network_study, render_text
):
    study = make_network_study(
        {"initcwnd": [10, 20], "size_bytes": 1000},
        baseline={"variant": "classical", "initcwnd": 10},
        weights={"network": [LevelWeight({"network": "3g"}, 1)]},
    )
    terminal_text = render_text(build_terminal_overview(study))
    assert re.search(r"^pq, initcwnd 10 \(3g\)\s+\+300 ms .* 0 ms$", terminal_text, re.MULTILINE)
    assert "< pq, initcwnd 10 (+300 ms)." in " ".join(terminal_text.split())


def test_ranking_omits_an_option_that_fails_in_part_of_the_mix(make_network_study, fail_samples):
    study = make_network_study(variants={"classical": {}, "a": {}, "b": {}})
    fail_samples(study, "variant == 'a' and network == '3g'")
    study.weights = {"size": [LevelWeight({"size_bytes": 0}, 1)]}
    assert get_overview_text(study).sentences[1].endswith("Unknown in part of the mix: a.")
    study.weights = {"network": [LevelWeight({"network": "fibre"}, 1)]}
    assert get_overview_text(study).sentences[1].endswith("do not establish an order.")


def test_terminal_overview_fits_80_columns(make_network_study, render_text):
    lines = render_text(
        build_terminal_overview(make_network_study({"size_bytes": 1000}))
    ).splitlines()
    assert re.fullmatch(r"pq \(3g\) +\+300 ms +\+300 ms +\+300 ms +\+13\.5 kB +0 ms", lines[2])
    assert len(lines) == 5


@pytest.mark.parametrize(
    ("text", "expected_source"),
    [
        ("a_b & 5% #1 $x {y}", r"a\_b \& 5\% \#1 \$x \{y\}"),
        (
            r"\input{f}^^5c~",
            r"\textbackslash{}input\{f\}\textasciicircum{}\textasciicircum{}5c\textasciitilde{}",
        ),
        ("[1em]*", "{[}1em{]}{*}"),
        ("a--b<c\n\nd", r"a-{}-b\textless{}c d"),
        ("−5†", r"$-$5$^\dagger$"),
    ],
)
def test_latex_escaping(text, expected_source):
    assert escape_latex(text) == expected_source


def test_latex_tables_have_the_values_of_the_csv_files(make_study, tmp_path):
    published_spec = PublishedSpec(
        source="T&1", select={"variant": "p_q"}, value=100, relative_tolerance=6
    )
    variants = {"classical": {}, "p_q": {"chain_size": 16000}}
    write_report(
        make_study(variants=variants, figures=SMALL_FIGURES, published=[published_spec]), tmp_path
    )
    assert pd.read_csv(tmp_path / "published.csv").verdict.tolist() == ["agrees"]
    for name, expected_row in {
        "summary": r"p\_q & 105.1 & +35.1 & +50.2\% &",
        "overview": r"p\_q & +35.1 ms & +15.3 kB &",
        "published": r"p\_q & p50 TTLB & 100 ms $\pm$ 6\% & 105 ms &",
    }.items():
        source = (tmp_path / f"{name}.tex").read_text("utf-8")
        assert expected_row in source
        alignments = re.search(r"\\begin\{tabular\}\{(\w+)\}\n\\toprule", source)[1]
        field_counts = {line.count(" & ") + 1 for line in source.splitlines() if " & " in line}
        assert field_counts == {len(alignments)}
