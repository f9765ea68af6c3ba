import pytest
from hypothesis import given
from hypothesis import strategies as st

from pqlab import InputError
from pqlab.config.sweep import AXES


def parse_axis_value(axis_name, raw_value):
    return AXES[axis_name].value_type.parse_value(raw_value)


@pytest.mark.parametrize(
    ("axis_name", "expected_value", "raw_values"),
    [
        ("bandwidth", 1.0, ["1Mbps", "1 Mbit/s", "1mbit", "1MBit", "1000kbps", "1 Mb/s", "1e6bit"]),
        ("bandwidth", 0.0096, ["9600 bit/s", "9.6kbit", "9600bps"]),
        ("bandwidth", 100_000.0, ["100Gbit", "100 Gbps"]),
        ("rtt", 35.0, ["35ms", "35 ms", "0.035s", "35\u00a0ms", " 35MS ", "35000µs", "３５ms"]),
        ("rtt", 0.0, [0, "0", "0ms", "-0.0s"]),
        ("size", 51_200, ["50KiB", "50 kib", "50Ki", 51_200, "51200", "51200 B", 51_200.0]),
        ("size", 50_000, ["50kB", "50 kB", "0.05MB", "50_000 bytes"]),
        ("size", 2**30, ["1GiB"]),
        ("loss", 0.1, ["0.1%", "0.1 %", ".1%"]),
        ("loss", 0.0, [0, 0.0, "0%"]),
        ("queue", (100, None), [100, "100", "100 packets"]),
        ("queue", (None, 100.0), ["100ms", "0.1s"]),
        ("jitter_distribution", "paretonormal", ["Pareto-normal", "pareto_normal"]),
        ("network", "fibre", ["Fiber", "FIBRE"]),
        ("loss_burst", None, ["independent", None]),
    ],
)
def test_equivalent_spellings_parse_to_one_value(axis_name, expected_value, raw_values):
    assert [parse_axis_value(axis_name, raw_value) for raw_value in raw_values] == [
        expected_value
    ] * len(raw_values)


@pytest.mark.parametrize(
    ("axis_name", "raw_value", "expected_alternatives"),
    [
        ("loss", 0.1, '"0.1%" or "10%"'),
        ("loss", 5, '"5%"'),
        ("rtt", 35, '"35ms" or "35s"'),
        ("bandwidth", "1MBps", '"1Mbit" or "8Mbit"'),
        ("bandwidth", "1 MB/s", '"1Mbit" or "8Mbit"'),
        ("bandwidth", "2G", '"2Gbit" or "16Gbit"'),
        ("bandwidth", 10, '"10kbit" or "10Mbit" or "10Gbit"'),
        ("bandwidth", "9,600 bit/s", '"9600 bit/s" or "9.600 bit/s"'),
        ("size", "16KB", '"16kB" or "16KiB"'),
        ("size", "16k", '"16kB" or "16KiB"'),
    ],
)
def test_ambiguous_value_error_lists_the_alternatives(axis_name, raw_value, expected_alternatives):
    with pytest.raises(InputError) as exception_info:
        parse_axis_value(axis_name, raw_value)
    assert expected_alternatives in str(exception_info.value)


@pytest.mark.parametrize(
    ("axis_name", "raw_value", "expected_message"),
    [
        ("loss", "101%", "0% to 100%"),
        ("rtt", "-1ms", "0ms to 60s"),
        ("rtt", "35 furlongs", "us, ms, s, min"),
        ("rtt", float("nan"), "not allowed"),
        ("bandwidth", "0Mbit", "1kbit to 100Gbit"),
        ("size", "1e99", "0 to 4GiB"),
        ("size", "0.1KiB", "whole number"),
        ("size", "10³", "unknown unit"),
        ("size", "000", "not allowed"),
        ("initcwnd", True, "not allowed"),
        ("initcwnd", 10.5, "whole number"),
        ("congestion_control", "qubic", "Did you mean cubic?"),
    ],
)
def test_invalid_value_error_describes_constraint(axis_name, raw_value, expected_message):
    with pytest.raises(InputError) as exception_info:
        parse_axis_value(axis_name, raw_value)
    assert expected_message in str(exception_info.value)


@given(st.floats(0.001, 100), st.integers(0, 2**32))
def test_serialization_round_trips_exactly(float_value, size_bytes):
    for axis_name, value in (
        ("rtt", float_value),
        ("bandwidth", float_value * 999),
        ("loss", float_value),
        ("size", size_bytes),
    ):
        assert (
            parse_axis_value(axis_name, AXES[axis_name].value_type.serialize_value(value)) == value
        )


@given(st.sampled_from(list(AXES)), st.text() | st.from_regex(r"[\d.,e_-]{1,9} ?[a-zA-Z/%]{0,5}"))
def test_arbitrary_text_round_trips_or_raises_input_error(axis_name, raw_value):
    try:
        value = parse_axis_value(axis_name, raw_value)
    except InputError:
        return
    assert parse_axis_value(axis_name, AXES[axis_name].value_type.serialize_value(value)) == value
