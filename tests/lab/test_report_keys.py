"""`[weights]`, and `[[published]]` tables that name a CSV file."""

import re

import pytest

from pqlab import Experiment, InputError

SWEEP = """
variants = ["classical", "pq"]
[sweep]
network = ["4g", "3g"]
size = [0, "50KiB"]
"""
PUBLISHED_TABLE = """
[[published]]
file = "table.csv"
metric = "handshake"
select = { size = 0 }
relative_tolerance = "5%"
"""
CLEAN_CSV = "variant,network,p50,p95\nclassical,4g,141,150.5\npq,3g,1069,\n"


@pytest.fixture
def load_experiment(tmp_path):
    def write_and_parse_files(text, csv_content=b""):
        (tmp_path / "table.csv").write_bytes(csv_content)
        (tmp_path / "experiment.toml").write_text(text)
        experiment = Experiment.from_file(tmp_path / "experiment.toml")
        experiment.validate_report_specs()
        return experiment

    return write_and_parse_files


@pytest.mark.parametrize(
    "csv_text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",Remarks\n"),
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t"),
        "\n" + CLEAN_CSV.replace(",", " , ").replace("\n", ",\n,,\n"),
        '"Variant", "Network", "Median", "P95"\nclassical,4G,141 ms,150.5ms\npq,3G,1069.0,\n',
        "variant,network,percentile,value\nclassical,4g,50,141\nclassical,4g,p95,150.5\npq,3g,,1069",
    ],
)
def test_csv_rows_expand_to_published_specs(load_experiment, csv_text):
    specs = load_experiment(SWEEP + PUBLISHED_TABLE, csv_text.encode()).published
    assert [(spec.select, spec.statistic, spec.value) for spec in specs] == [
        ([{"size_bytes": [0], "variant": [variant], "network": [network]}], percentile, [value])
        for variant, network, percentile, value in (
            ("classical", "4g", 50, 141),
            ("classical", "4g", 95, 150.5),
            ("pq", "3g", 50, 1069),
        )
    ]
    assert {(spec.source, spec.metric, spec.relative_tolerance) for spec in specs} == {
        ("table.csv", "handshake", 5)
    }


def test_csv_columns_override_the_keys_of_the_table(load_experiment):
    csv_text = "variant,network,size,show,source,value\npq,3g,50KiB,increase,Table 2,−4 to 5%\n"
    (spec,) = load_experiment(SWEEP + PUBLISHED_TABLE, csv_text.encode()).published
    assert (spec.source, spec.show, spec.value) == ("Table 2", "increase", [-4, 5])
    assert spec.select[0]["size_bytes"] == [51200]


def test_stored_experiment_does_not_need_the_csv_file(load_experiment, tmp_path):
    experiment = load_experiment(SWEEP + PUBLISHED_TABLE, CLEAN_CSV.encode())
    (tmp_path / "table.csv").unlink()
    (tmp_path / "stored.toml").write_bytes(experiment.to_toml())
    assert Experiment.from_file(tmp_path / "stored.toml").published == experiment.published


@pytest.mark.parametrize(
    ("csv_content", "expected_message"),
    [
        (b"", "the file has no published number"),
        (CLEAN_CSV.encode("utf-16"), "the file is not UTF-8"),
        (b"Table 2\n" + CLEAN_CSV.encode(), 'line 1: the header: "Table 2" is not known'),
        (b"variant,network\npq,3g", "no column holds numbers"),
        (b"variant,p50,P50\npq,1,2", "p50 is given twice"),
        (b"variant,p50\npq,1,069", "line 2: 3 fields, but the header has 2"),
        (b"variant,p50,p95\npq,1", "line 2: 2 fields, but the header has 3"),
        (b'variant,p50\npq,"1,069"', 'line 2: p50: "1,069" is ambiguous'),
        (b"variant,p50\npq,n/a", 'line 2: p50: "n/a" is not a number'),
        (b"variant;p50\npq;1.069", 'line 2: "1.069" is ambiguous'),
        (b"variant,p50\npq,1.2 s", 'line 2: p50: "1.2 s" is not allowed'),
        (b'variant,p50\npq,"1', "line 2 is not valid CSV"),
        (b"variant,rtt,p50\n\npq,35,1", 'line 3: select: rtt: "35" is ambiguous'),
        (b"variant,network,p50\npq,fibre,1", "no cell has network = fibre"),
        (b"variant,p50\n" + b"pq,1\n" * 1001, "published numbers exceed the limit of 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_csv_file_is_rejected(load_experiment, csv_content, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        load_experiment(SWEEP + PUBLISHED_TABLE, csv_content)


def test_weights_are_normalized_and_stored(load_experiment):
    experiment = load_experiment(
        SWEEP + '[weights]\nNetwork = { LTE = "75 %", 3g = "25%" }\nsize = { 0 = 0, 50KiB = 2 }'
    )
    assert experiment.weights == {
        "network": [({"network": "4g"}, 0.75), ({"network": "3g"}, 0.25)],
        "size": [({"size_bytes": 51200}, 1)],
    }
    assert load_experiment(experiment.to_toml().decode()).weights == experiment.weights


@pytest.mark.parametrize(
    ("weights_text", "expected_message"),
    [
        ("netwrk = { 4g = 1 }", "Did you mean network?"),
        ("network = [1, 2]", "network: [1, 2] is not a table of values and their weights"),
        ("network = { 4g = -1 }", "network: 4g: -1 is out of range"),
        ("network = { 4g = nan }", "network: 4g: NaN is not allowed"),
        ("network = { 4g = 0 }", "no value has a weight above 0"),
        ("network = { 4g = 1, lte = 2 }", '"lte" is given twice'),
        ('network = { 4g = "60%", 3g = 0.4 }', "some weights are percentages"),
        ("size = { 0.5KiB = 1 }", "put quotes around the value that starts with 0."),
        ("network = { fibre = 1 }", "weights: no cell has network = fibre"),
    ],
)
def test_invalid_weights_are_rejected(load_experiment, weights_text, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        load_experiment(f"{SWEEP}[weights]\n{weights_text}")


def test_weights_must_not_name_the_baseline_axis(load_experiment):
    with pytest.raises(InputError, match="network cannot be weighted, since the baseline names it"):
        load_experiment(f'baseline = "network=4g"\n{SWEEP}[weights]\nnetwork = {{ 3g = 1 }}')


def test_every_weighted_combination_must_be_measured(load_experiment):
    text = SWEEP.replace("[sweep]", '[[sweep]]\nnetwork = "fibre"\n[[sweep]]')
    with pytest.raises(InputError, match="the mix includes fibre, 50 KiB response, but no"):
        load_experiment(
            f"{text}[weights]\nnetwork = {{ fibre = 1 }}\nsize = {{ 0 = 1, 50KiB = 1 }}"
        )
