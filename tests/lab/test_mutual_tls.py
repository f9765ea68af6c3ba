"""Each metric is the same event with and without mutual TLS."""

import pandas as pd
import pytest

import pqlab


def test_client_certificate_does_not_add_half_a_round_trip_to_ttlb():
    mutual_variant = {
        "group": "X25519MLKEM768",
        "signature": "mldsa44",
        "client_signature": "ed25519",
    }
    figure_spec = {"name": "verified", "kind": "bars", "x": "variant", "metric": "server_handshake"}
    experiment = {
        "samples": 30,
        "variants": {"pq": {}, "mutual": mutual_variant},
        "sweep": {"rtt": "200ms"},
        "figure": [figure_spec],
    }
    results = pqlab.run(experiment, "out", report=False)
    sample_rows = results.samples
    assert (sample_rows["ttlb_ms"] == sample_rows["handshake_ms"]).all()
    assert (sample_rows["ttfb_ms"] == sample_rows["handshake_ms"]).all()
    median_rows = results.summary.query("variant == 'mutual' and percentile == 50").set_index(
        "metric"
    )
    assert abs(median_rows["added_ms"]["ttlb"]) < 1
    # One round trip for TCP, one for TLS, and half for the client's second flight.
    assert median_rows["value_ms"]["server_handshake"] == pytest.approx(505, abs=5)
    assert "verified" in results.figures
    variant_metadata = results.run["variants"]
    assert variant_metadata["pq"]["client_chain_bytes"] is None
    assert (
        0
        < variant_metadata["mutual"]["client_chain_bytes"]
        < sample_rows["client_handshake_bytes"].max()
    )


def test_table_reports_server_handshake_time_including_client_chain_transfer(cli):
    stdout = cli(
        *("compare", "P-256+ecdsa_p256", "MLKEM512+mldsa44"),
        *("--client-signature=ecdsa_p256,mldsa44", "--network=nb-iot", "--mtu=576"),
        *("--samples=6", "--out=out"),
    ).stdout
    summary = pd.read_csv("out/summary.csv").query("percentile == 50")
    median_rows = summary.pivot(index="variant", columns="metric", values="value_ms")
    ecdsa_medians_ms, mldsa_medians_ms = (
        median_rows.loc[f"MLKEM512+mldsa44[client_signature={name}]"]
        for name in ("ecdsa_p256", "mldsa44")
    )
    assert mldsa_medians_ms["handshake"] == pytest.approx(ecdsa_medians_ms["handshake"], abs=50)
    # At least one key and two signatures of ML-DSA-44 replace those of ECDSA, at 46 kbit/s.
    min_added_ms = (1312 + 2 * 2420 - 65 - 2 * 72) * 8 / 46
    assert (
        mldsa_medians_ms["server_handshake"] - ecdsa_medians_ms["server_handshake"] > min_added_ms
    )
    assert f"{mldsa_medians_ms['server_handshake']:,.0f}" in stdout


def test_variant_without_client_certificate_can_be_the_baseline():
    experiment_keys = {"client_signature": ["none", "mldsa44"], "baseline": "client_signature=none"}
    results = pqlab.compare(
        "pq", uplink="1Mbit", samples=6, out="out", report=False, **experiment_keys
    )
    summary = results.summary.query("metric == 'server_handshake' and percentile == 50")
    added_ms = summary.set_index("variant")["added_ms"]["pq[client_signature=mldsa44]"]
    assert added_ms > (1312 + 2 * 2420) * 8 / 1000
