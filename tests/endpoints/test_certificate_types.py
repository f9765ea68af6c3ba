"""Merkle Tree Certificates and raw public keys in `certs`, `serve` and `fetch`."""

import dataclasses

import pytest

from .programs import PemFiles, run_fetch, run_server_expecting_error, run_subcommand, start_server

CERTIFICATE_TYPES = ("x509", "mtc-standalone", "mtc-landmark", "raw-public-key")


def write_credentials(directory, certificate_type, **flag_values):
    event = run_subcommand(
        "certs",
        out=directory,
        signature="mldsa44",
        certificate_type=certificate_type,
        **flag_values,
    )
    assert event["event"] == "issued", event
    return PemFiles(*(directory / name for name in ("ca.pem", "chain.pem", "key.pem")))


@pytest.mark.parametrize("certificate_type", CERTIFICATE_TYPES)
def test_both_sides_authenticate_with_files_that_windows_saved(tmp_path, certificate_type):
    server_files, client_files = (
        write_credentials(tmp_path / side, certificate_type) for side in ("server", "client")
    )
    for path in tmp_path.glob("*/*.pem"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    with start_server(server_files, client_ca=client_files.ca) as server:
        fetch_event = run_fetch(server.port, "/bytes/9", server_files.ca, **client_files.identity)
        for event in fetch_event, server.read_report():
            assert event["certificate_type"] == event["client_certificate_type"] == certificate_type
    assert fetch_event["body_bytes"] == 9


def test_fetch_with_stale_landmarks_gets_the_standalone_certificate(tmp_path):
    pem_files = write_credentials(tmp_path, "mtc-landmark", cosignatures=3, proof_depth=30)
    with start_server(pem_files) as server:
        current_event = run_fetch(server.port, "/", pem_files.ca)
        stale_event = run_fetch(server.port, "/", pem_files.ca, stale_landmarks=True)
    assert stale_event["certificate_type"] == "mtc-standalone"
    landmark_id, ca_id = stale_event["available_trust_anchors"]
    assert landmark_id == f"{ca_id}.1.1.2"
    # Each cosignature has a 6-byte ID and two length prefixes. The standalone proof has 12 hashes.
    added_bytes = 3 * (1 + 6 + 2 + 2420) - (30 - 12) * 32
    assert (
        stale_event["server_handshake_bytes"] - current_event["server_handshake_bytes"]
        == added_bytes
    )


def test_stale_landmarks_needs_a_ca_with_landmarks(tmp_path):
    pem_files = write_credentials(tmp_path, "mtc-standalone")
    with start_server(pem_files) as server:
        error_event = run_fetch(server.port, "/", pem_files.ca, stale_landmarks=True)
    assert "has no CA with landmarks" in error_event["message"]


def test_certs_replaces_generated_files_of_any_type_and_no_other_key(tmp_path):
    keys = {
        write_credentials(tmp_path, certificate_type, replace=True).key.read_text()
        for certificate_type in (*CERTIFICATE_TYPES, "x509", "raw-public-key")
    }
    assert len(keys) == 6
    # A public key that `openssl pkey -pubout` wrote has no comment.
    for path in tmp_path / "ca.pem", tmp_path / "chain.pem":
        path.write_text(path.read_text().partition("\n")[2])
    error_event = run_subcommand("certs", out=tmp_path, signature="ed25519", replace=True)
    assert "not written by pqlab" in error_event["message"]
    assert (tmp_path / "key.pem").read_text() in keys


def test_serve_names_the_error_in_a_credential_file(tmp_path):
    mtc_files = write_credentials(tmp_path / "mtc", "mtc-landmark")
    raw_files = write_credentials(tmp_path / "raw", "raw-public-key")
    mtc_text, raw_text = mtc_files.chain.read_text(), raw_files.chain.read_text()
    properties_block = mtc_text.partition("-----BEGIN CERTIFICATE-----")[0]
    for chain_text, expected_error in [
        (raw_text, "does not match"),
        (raw_text + mtc_text, "a PUBLIC KEY must be the only block"),
        (mtc_text + properties_block, "is not followed by a certificate"),
        (mtc_text.replace("PROPERTIES-----\n", "PROPERTIES-----\nAAAA", 1), "is malformed"),
        (mtc_text * 9, "expected at most 16"),
    ]:
        pem_files = dataclasses.replace(mtc_files, chain=tmp_path / "chain.pem")
        pem_files.chain.write_text(chain_text)
        assert expected_error in run_server_expecting_error(port=0, **pem_files.identity)
