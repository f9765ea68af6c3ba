"""`certificate_type` and its keys, from an experiment to its samples and reports."""

from pathlib import Path

import pytest

import pqlab

STUDY_PATH = Path(__file__).parents[2] / "experiments/studies/certificate-types.toml"
CERTIFICATE_KEYS = ("ca_signature", "intermediates", "cosignatures", "proof_depth")


@pytest.mark.parametrize(
    ("keys", "expected_defaults"),
    [
        ({}, ("mldsa65", 1, None, None)),
        ({"certificate_type": "MTC"}, ("mldsa44", None, 2, 12)),
        ({"certificate_type": " MTC_Landmark"}, ("mldsa44", None, 2, 23)),
        ({"certificate_type": "mtc-landmark", "stale_landmarks": True}, ("mldsa44", None, 2, 12)),
        ({"certificate_type": "raw public key"}, (None, None, None, None)),
    ],
)
def test_defaults_depend_on_the_certificate_that_is_sent(keys, expected_defaults):
    (variant,) = pqlab.comparison("X25519+mldsa65", **keys).variants.values()
    assert tuple(map(variant.get, CERTIFICATE_KEYS)) == expected_defaults


def test_x509_is_not_stored_but_reports_name_it_beside_other_types():
    explicit_experiment = pqlab.comparison("pq", certificate_type="X.509")
    assert explicit_experiment.variants == pqlab.comparison("pq").variants
    descriptions = pqlab.comparison("pq", "mtc").describe_variants().values()
    assert [keys["certificate_type"] for keys in descriptions] == ["x509", "mtc-standalone"]


def test_only_the_x509_chain_exceeds_the_initial_window():
    study_variants = pqlab.Experiment.from_file(STUDY_PATH).variants
    experiment = {"samples": 6, "variants": study_variants, "sweep": {"rtt": "200ms"}}
    results = pqlab.run(experiment, "out")
    medians = results.samples.groupby("variant")[
        ["handshake_ms", "server_handshake_bytes"]
    ].median()
    round_trip_counts = (medians["handshake_ms"] // 200).to_dict()
    assert round_trip_counts == dict.fromkeys(study_variants, 2) | {"mldsa-chain": 3}
    # The stale client gets the same certificate, and the server also lists its landmark's ID.
    flight_bytes = medians["server_handshake_bytes"]
    assert flight_bytes["mtc-stale"] - flight_bytes["mtc"] == 1 + 9
    metadata = pqlab.load("out").run["variants"]
    assert metadata["mtc-stale"]["certificate_type"] == "mtc-standalone"
    report_text = Path("out/report.html").read_text()
    assert "with a proof of depth 12 and 2 cosignatures" in report_text
    assert "a raw public key, 1,334 bytes" in report_text


def test_trace_describes_the_certificate_and_the_copied_leaf(cli):
    cli("certs", "--signature=ecdsa_p256", "--scts=2", "--out=public")
    stdout = cli("trace", "mtc-landmark", "--like-chain=public/chain.pem", "--out=trace").stdout
    text = " ".join(stdout.split())
    assert "copies chain.pem as one mtc-landmark credential" in text
    assert "sent a landmark-relative Merkle Tree Certificate with a proof of depth 23" in text


def test_table_describes_the_clients_type_and_ca_signature(cli):
    stdout = cli(
        *("compare", "mtc", "--samples=6", "--out=out", "--client-signature=ed25519"),
        *("--client-certificate-type=x509,mtc", "--client-ca-signature=mldsa65"),
    ).stdout
    text = " ".join(stdout.split())
    assert "ed25519 under mldsa65 CAs, 2 certificates" in text
    assert "ed25519 under mldsa65 CAs, a standalone Merkle Tree Certificate" in text


@pytest.mark.parametrize("command_key", ["server_command", "client_command"])
def test_external_programs_are_refused(command_key):
    experiment = {"samples": 1, "variants": {"mtc": {command_key: "true"}}}
    with pytest.raises(pqlab.InputError, match="certificate_type: needs pqlab's own client"):
        pqlab.run(experiment, "out", allow_commands=True)


def test_users_own_chain_is_refused(cli):
    cli("certs", "--signature=mldsa44", "--out=own")
    paths = {key: f"own/{key}.pem" for key in ("chain", "key", "ca")}
    with pytest.raises(pqlab.InputError, match=r"certificate_type: cannot be .* use like_chain"):
        pqlab.run(pqlab.comparison("mtc", **paths), "out")
