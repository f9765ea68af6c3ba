from dataclasses import replace
from pathlib import Path

import pytest

import pqlab
from pqlab import Experiment, InputError
from pqlab.config.catalog import get_catalog
from pqlab.config.experiment import SETTINGS
from pqlab.config.presets import NETWORK_PRESETS
from pqlab.config.sweep import AXES, AXIS_COLUMNS
from pqlab.config.variants import VARIANT_KEYS
from pqlab.execution.plan import build_plan, derive_cell_seed
from pqlab_analysis import VariantOrigin

REPOSITORY_ROOT = Path(__file__).parents[2]
STUDY_TOML = """\
title = "Café"
samples = 10
baseline = "variant=now,initcwnd=10"

[variants.now]
group = "x25519"
signature = "P-256"

[variants.pq]
group = "x25519mlkem768"
signature = "ML-DSA-44"
chain_size = ["16 kB", "20KiB"]

[[sweep]]
bandwidth = ["1Mbps", "1Gbit"]
initcwnd = [10, 20]

[[sweep]]
variants = ["now", "pq[chain_size=16000]"]
network = "satellite"
loss = "1%"
"""


def parse_experiment(toml_text, encoding="utf-8"):
    Path("study.toml").write_bytes(toml_text.encode(encoding))
    return Experiment.from_file(Path("study.toml"))


def test_parser_expands_lists_and_merges_sweeps():
    experiment = parse_experiment(STUDY_TOML)
    assert list(experiment.variants) == ["now", "pq[chain_size=16kB]", "pq[chain_size=20KiB]"]
    assert experiment.variants["now"]["signature"] == "ecdsa_p256"
    assert len(experiment.cells) == 3 * 4 + 2
    assert experiment.baseline == {"variant": "now", "initcwnd": 10}


def test_uplink_and_client_initcwnd_use_their_fallbacks_and_add_no_cells():
    cells = [cell.columns for cell in parse_experiment(STUDY_TOML).cells if cell.variant == "now"][
        :4
    ]
    assert [(cell["uplink_mbit"], cell["client_initcwnd"]) for cell in cells] == [
        (1, 10),
        (1, 20),
        (1000, 10),
        (1000, 20),
    ]


def test_table_keys_override_the_network_preset():
    cell = pqlab.comparison("pq", network="satellite", rtt="600ms").cells[0].columns
    assert (cell["rtt_ms"], cell["uplink_mbit"]) == (600, 10)
    assert (cell["queue_packets"], cell["queue_ms"]) == (None, 650)
    cells = pqlab.comparison("pq", network="all").cells
    assert [cell.columns["network"] for cell in cells] == [
        "fibre",
        "4g",
        "3g",
        "satellite",
        "nb-iot",
    ]


def test_duplicate_cell_is_measured_once():
    sweeps = [{"rtt": ["35ms", "0.035s"]}, {"rtt": "35 ms", "uplink": "1Gbit"}]
    assert len(Experiment.from_table({"variants": "pq", "sweep": sweeps}).cells) == 1


@pytest.mark.parametrize(
    "toml_text",
    [
        "\ufeff" + STUDY_TOML.replace("\n", "\r\n"),
        STUDY_TOML.replace("é", "e\u0301"),
        STUDY_TOML.replace("samples = 10", 'Samples = "10"').replace(
            "chain_size =", "chain-size ="
        ),
    ],
    ids=["windows", "macos", "loose"],
)
def test_parsing_ignores_line_endings_normalization_and_key_spelling(toml_text):
    assert parse_experiment(toml_text) == parse_experiment(STUDY_TOML)


def test_non_utf8_file_is_rejected():
    with pytest.raises(InputError, match="line 1 is not UTF-8"):
        parse_experiment(STUDY_TOML, "utf-16")


@pytest.mark.parametrize(
    "path",
    [*sorted(REPOSITORY_ROOT.glob("experiments/**/*.toml")), pqlab.PAPER],
    ids=lambda path: path.name,
)
def test_every_shipped_experiment_is_valid_and_round_trips(path):
    experiment = Experiment.from_file(path)
    experiment.validate_report_specs()
    assert parse_experiment(experiment.to_toml().decode()) == experiment


@pytest.mark.parametrize(
    "experiment_table",
    [
        {"variants": "pq", "sweep": [{"size": size} for size in range(4000)]},
        {"variants": {"pq": {"client_command": ["printf", "GET / HTTP/1.0\r\n\r\n"]}}},
    ],
    ids=["a table for each cell", "carriage returns"],
)
def test_serialization_round_trips_4000_sweeps_and_carriage_returns(experiment_table):
    experiment = Experiment.from_table(experiment_table)
    assert parse_experiment(experiment.to_toml().decode()) == experiment


def test_oversized_experiment_is_rejected_before_measuring():
    with pytest.raises(InputError, match="bytes of experiment exceed the limit"):
        pqlab.compare("pq", notes="x" * 2**24, out="out")
    assert not Path("out").exists()


def test_serialized_experiment_includes_every_default():
    experiment = parse_experiment(STUDY_TOML)
    stored_toml = experiment.to_toml().decode()
    assert parse_experiment(stored_toml) == experiment
    for line in 'cipher = "AES-128-GCM"', "intermediates = 1", 'rtt = "650ms"', "mtu = 1500":
        assert line in stored_toml


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("samples", "smaples", 'the key "smaples" is not known. Did you mean samples?'),
        ("bandwidth", "bandwith", "sweep 1: the key .* Did you mean bandwidth?"),
        ('"x25519"', '"x2559"', 'variant now: group: "x2559" is not known. Did you mean X25519?'),
        ('loss = "1%"', "loss = 0.1", 'sweep 2: loss: 0.1 is ambiguous: write "0.1%" or "10%"'),
        ('loss = "1%"', "loss = 1%", "line 21.*need quotes"),
        ('loss = "1%"', "loss = []", "loss: the list is empty"),
        ("samples = 10", 'rtt = "35ms"', r"rtt belongs under \[sweep\]"),
        ('loss = "1%"', "seed = 2", r"seed belongs above the first table, not under \[sweep\]"),
        ('loss = "1%"', "resume = true", r"resume belongs under a \[variants.NAME\] table"),
        ('group = "x25519"', "mtu = 1400", r"mtu belongs under \[sweep\], not under a \[variants"),
        ("samples = 10", "samples = 0", "samples: 0 is out of range; allowed: 1 to 1000000"),
        ("variant=now", "variant=nwo", "baseline: variant: .* Did you mean now?"),
        ('signature = "P-256"', "", "variant now: signature is missing"),
        ("[10, 20]", str(list(range(1, 1001))) + "\nsize = [0, 1, 2, 3]", "24,000 cells exceed"),
        ("[10, 20]", '10\nvariants = "now"', r"no sweep lists the variant pq\[chain_size=20KiB\]"),
        ('1%"\n', '1%"\n[[figure]]\nname = "a"\nkind = "pie"', 'figure 1: kind: "pie" is not'),
        ('1%"\n', '1%"\n[[figure]]\nselect = { rtt = 35 }', "figure 1: select: rtt: 35 is ambig"),
    ],
    ids=lambda toml_text: toml_text[:12],
)
def test_invalid_file_raises_one_line_error_with_location(old_text, new_text, expected_message):
    with pytest.raises(InputError, match=f"^study.toml: .*{expected_message}") as exception_info:
        parse_experiment(STUDY_TOML.replace(old_text, new_text, 1))
    assert "\n" not in str(exception_info.value)


def test_figure_selection_is_converted_to_columns_and_numbers():
    select_toml = 'select = { rtt = "0.65s", queue = "650ms", chain_size = "16kB", loss_pct = 1 }'
    (figure,) = parse_experiment(
        f'{STUDY_TOML}[[figure]]\nname = "a"\nx = "size"\n{select_toml}'
    ).figures
    assert figure.select == [
        {
            "rtt_ms": [650],
            "queue_packets": [None],
            "queue_ms": [650],
            "chain_size": [16_000],
            "loss_pct": [1],
        }
    ]


def test_figure_choices_are_case_insensitive():
    (figure,) = parse_experiment(
        f'{STUDY_TOML}[[figure]]\nname = "a"\nkind = "CDF"\nmetric = "TTFB"'
    ).figures
    assert (figure.kind, figure.metric) == ("cdf", "ttfb")


def test_limits_are_checked_before_expansion():
    axis_values = list(range(1, 1001))
    with pytest.raises(InputError, match="3,000,000,000 cells"):
        pqlab.comparison(size=axis_values, request_size=axis_values, initcwnd=axis_values)
    with pytest.raises(InputError, match="40,000 variants"):
        pqlab.comparison("pq", chain_size=axis_values[:200], hello_size=axis_values[:200])
    with pytest.raises(InputError, match="12,000,000 connections"):
        pqlab.compare(size=[0, 1, 2, 3], samples=1_000_000)
    with pytest.raises(InputError, match="larger than the limit"):
        parse_experiment("#" * (2**24 + 1))


def test_all_cells_share_a_seed_that_depends_only_on_the_experiment_seed():
    def get_cell_seeds(*variants, **keys):
        return {cell["seed"] for cell in build_plan(pqlab.comparison(*variants, **keys))["cells"]}

    (cell_seed,) = get_cell_seeds("classical", "pq", rtt=["20ms", "10ms"], initcwnd=[10, 20])
    assert get_cell_seeds("hybrid") == {cell_seed} != get_cell_seeds("hybrid", seed=2)


def test_unpaired_cell_seed_matches_version_0_1_0():
    experiment_keys = {"rtt": "200ms", "loss": "1%", "queue": "50ms", "size": "50KiB", "mtu": 1500}
    experiment = replace(pqlab.comparison("pq", **experiment_keys), is_paired=False)
    assert derive_cell_seed(experiment, *experiment.cells) == 10_115_440_584_991_202_300


def test_cell_identity_omits_axes_at_their_default():
    experiment = pqlab.comparison("pq", bandwidth="1Mbit", uplink=["1Mbit", "1Gbit"], mtu=1500)
    assert [cell.non_default_columns for cell in experiment.cells] == [
        {"variant": "pq", "bandwidth_mbit": 1},
        {"variant": "pq", "bandwidth_mbit": 1, "uplink_mbit": 1000},
    ]


@pytest.mark.parametrize(
    ("baseline", "expected_groups"),
    [(None, [0, 0, 1, 1, 2, 2, 3, 3]), ("initcwnd=10", [0, 0, 0, 0, 1, 1, 1, 1])],
)
def test_plan_assigns_comparison_groups_by_baseline(baseline, expected_groups):
    experiment_keys = {"rtt": ["10ms", "1s"], "initcwnd": [10, 20], "baseline": baseline}
    plan = build_plan(pqlab.comparison("classical", "pq", **experiment_keys))
    assert [cell["comparison_group"] for cell in plan["cells"]] == expected_groups


def test_serialization_preserves_variant_origins():
    experiment = parse_experiment(parse_experiment(STUDY_TOML).to_toml().decode())
    assert list(experiment.variant_origins.values()) == [
        VariantOrigin("now", {}),
        VariantOrigin("pq", {"chain_size": "16kB"}),
        VariantOrigin("pq", {"chain_size": "20KiB"}),
    ]


def test_catalog_and_python_have_the_same_axes():
    assert get_catalog()["axes"].keys() == AXIS_COLUMNS.keys() - {"network"}


@pytest.mark.parametrize(
    "key", ["intermediates", "chain_size", "hello_size", "record_size", "scts"]
)
def test_variant_key_range_matches_catalog(key):
    min_value, max_value = map(int, get_catalog()["keys"][key]["range"])
    for value in min_value, max_value:
        assert pqlab.comparison("pq", **{key: value}).variants["pq"][key] == value
    for value in min_value - 1, max_value + 1:
        with pytest.raises(InputError, match=f"{key}: {value} is out of range"):
            pqlab.comparison("pq", **{key: value})


def test_route_combination_limit_is_enforced_and_documented():
    combination_limit = get_catalog()["limits"]["route_combinations"]
    assert f"| {combination_limit:,} |" in (REPOSITORY_ROOT / "docs/experiments.md").read_text()
    mtus = list(range(1000, 1001 + combination_limit))
    with pytest.raises(
        InputError,
        match=f"{combination_limit + 1} combinations of .*mtu.* the limit is {combination_limit}",
    ):
        pqlab.estimate(pqlab.comparison("classical", mtu=mtus))


def test_commands_are_planned_as_argv_and_require_allow_commands():
    command_keys = {"server_command": "nginx -c 'my conf'", "client_command": ["curl", "a b"]}
    experiment = Experiment.from_table({"variants": {"pq": command_keys}})
    (variant,) = build_plan(experiment)["variants"]
    assert variant["server_command"] == ("nginx", "-c", "my conf")
    assert variant["client_command"] == ("curl", "a b")
    assert not command_keys.keys() & variant["tls"].keys()
    with pytest.raises(InputError, match=r"nginx.*--allow-commands"):
        pqlab.run(experiment, "out")
    assert not Path("out").exists()


def test_manual_has_a_row_for_every_key_and_preset():
    manual_text = (REPOSITORY_ROOT / "docs/experiments.md").read_text()
    first_column = " ".join(row.split("|")[1] for row in manual_text.splitlines() if row[:1] == "|")
    assert [
        key
        for key in [*SETTINGS, *AXES, *VARIANT_KEYS, *NETWORK_PRESETS]
        if f"`{key}`" not in first_column
    ] == []
