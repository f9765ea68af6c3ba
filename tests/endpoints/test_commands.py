"""`certs`, `serve` and `fetch` with each other."""

import socket
import ssl

import pytest

from .programs import (
    issue_certificates,
    run_fetch,
    run_server_expecting_error,
    run_subcommand,
    start_server,
)
from .sockets import parse_record_lengths, start_relay


def test_certs_writes_requested_chain_size_and_mode_0600_key(pem_files):
    pem_blocks = pem_files.chain.read_text().split("-----BEGIN")[1:]
    certificates = [ssl.PEM_cert_to_DER_cert(f"-----BEGIN{block}") for block in pem_blocks]
    assert sum(map(len, certificates)) == 16_000
    assert pem_files.key.stat().st_mode & 0o777 == 0o600


def test_certs_overwrites_only_generated_key_and_only_with_replace(tmp_path):
    key_path = issue_certificates(tmp_path, "ed25519").key
    original_key = key_path.read_text()
    assert "--replace" in run_subcommand("certs", out=tmp_path, signature="ed25519")["message"]
    assert key_path.read_text() == original_key
    issue_certificates(tmp_path, "ed25519", replace=True)
    assert key_path.read_text() != original_key

    key_path.write_text("someone else's")
    error_event = run_subcommand("certs", out=tmp_path, signature="ed25519", replace=True)
    assert "not written by pqlab" in error_event["message"]
    assert key_path.read_text() == "someone else's"


def test_endpoints_default_to_loopback_and_hybrid_group(pem_files):
    with start_server(pem_files) as server:
        assert server.listening_event["url"] == f"https://127.0.0.1:{server.port}/"
        for host in "localhost", "127.0.0.1":
            fetch_event = run_subcommand(
                "fetch", f"https://{host}:{server.port}/bytes/70000?a=b", ca=pem_files.ca
            )
            assert (fetch_event["negotiated_group"], fetch_event["body_bytes"]) == (
                "X25519MLKEM768",
                70_000,
            )
            assert (
                0
                < fetch_event["connect_ms"]
                < fetch_event["handshake_ms"]
                < fetch_event["ttfb_ms"]
                < fetch_event["ttlb_ms"]
            )


def test_client_and_server_report_same_parameters(pem_files, tmp_path):
    client_files = issue_certificates(tmp_path, "mldsa44")
    shared_options = {"groups": "MLKEM1024", "ciphers": "ChaCha20-Poly1305", "compression": "zstd"}
    with start_server(
        pem_files, client_ca=client_files.ca, ocsp=pem_files.ocsp, alpn="b,a", **shared_options
    ) as server:
        shared_options |= {"groups": "MLKEM1024,X25519", "key_shares": "X25519", "alpn": "a,b"}
        fetch_event = run_fetch(
            server.port, "/", pem_files.ca, ocsp=True, **client_files.identity, **shared_options
        )
        server_report = server.read_report()
    expected_fields = {
        "negotiated_group": "MLKEM1024",
        "negotiated_client_signature": "mldsa44",
        "negotiated_cipher": "ChaCha20-Poly1305",
        "negotiated_compression": "zstd",
        "alpn": "b",
        "hello_retry": True,
        "ocsp_stapled": True,
    }
    assert expected_fields.items() <= fetch_event.items()
    assert all(
        fetch_event[name] == server_report[name]
        for name in (fetch_event.keys() & server_report.keys()) - {"event"}
    )


def test_record_size_is_applied_over_fragmented_reads(pem_files):
    with (
        start_server(pem_files, record_size=300) as server,
        start_relay(server.port, chunk_size=7) as (port, relay_future),
    ):
        fetch_event = run_fetch(
            port, "/bytes/5000", pem_files.ca, record_size=100, request_size=3000
        )
    assert fetch_event["body_bytes"] == 5000
    record_overhead_bytes = 1 + 16
    # Each side's first record is its hello, which is not encrypted.
    max_record_lengths = [
        max(parse_record_lengths(stream)[1:]) - record_overhead_bytes
        for stream in relay_future.result()
    ]
    assert max_record_lengths == [100, 300]


def test_resumed_fetch_omits_certificate_chain(pem_files):
    with start_server(pem_files, resume=True) as server:
        fetch_event = run_fetch(server.port, "/", pem_files.ca, resume=True)
    assert fetch_event["resumed"]
    assert fetch_event["server_handshake_bytes"] < 2000
    with start_server(pem_files) as server:
        assert "no ticket" in run_fetch(server.port, "/", pem_files.ca, resume=True)["message"]


def test_key_logs_have_mode_0600_and_identical_secrets(pem_files, tmp_path):
    key_log_paths = tmp_path / "server.keys", tmp_path / "client.keys"
    with start_server(pem_files, key_log=key_log_paths[0]) as server:
        run_fetch(server.port, "/", pem_files.ca, key_log=key_log_paths[1])
    assert [log_path.stat().st_mode & 0o777 for log_path in key_log_paths] == [0o600] * 2
    assert set(key_log_paths[0].read_text().splitlines()) == set(
        key_log_paths[1].read_text().splitlines()
    )
    assert "SERVER_TRAFFIC_SECRET_0" in key_log_paths[0].read_text()


def test_failed_fetch_reports_cause_and_preserves_output_file(pem_files, tmp_path):
    untrusted_files, output_file = issue_certificates(tmp_path, "ed25519"), tmp_path / "kept"
    output_file.write_text("kept")
    with start_server(pem_files, client_ca=pem_files.ca, groups="X25519MLKEM768") as server:
        for ca_path, fetch_options, expected_error, expected_server_error in [
            (untrusted_files.ca, {}, "trusted root", "unknown_ca"),
            (pem_files.ca, {}, "requires a client certificate", "certificate_required"),
            (
                pem_files.ca,
                {"request_size": 50_000_000},
                "requires a client certificate",
                "certificate_required",
            ),
            (pem_files.ca, untrusted_files.identity, "unknown_ca", "trusted root"),
            (pem_files.ca, {"groups": "X25519"}, "groups", "no key exchange group"),
            (pem_files.ca, {"alpn": "h2"}, "no_application_protocol", "no application protocol"),
        ]:
            assert (
                expected_error
                in run_fetch(server.port, "/", ca_path, output=output_file, **fetch_options)[
                    "message"
                ]
            )
            assert expected_server_error in server.read_report()["error"]
        url = f"https://other.invalid:{server.port}/"
        fetch_event = run_subcommand("fetch", url, ca=pem_files.ca, address="127.0.0.1")
        assert "not valid for other.invalid" in fetch_event["message"]
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        assert (
            "refused"
            in run_fetch(non_listening_socket.getsockname()[1], "/", pem_files.ca)["message"]
        )
    assert output_file.read_text() == "kept"


@pytest.mark.parametrize(
    "url", ["http://localhost/", "localhost:1", "https://localhost:99999/", "https://a@localhost/"]
)
def test_invalid_url_is_rejected(pem_files, url):
    assert (
        "is not https://HOST:PORT/PATH" in run_subcommand("fetch", url, ca=pem_files.ca)["message"]
    )


@pytest.mark.parametrize(
    ("flag_name", "flag_value", "expected_error"),
    [
        ("groups", "X25519,kyber", '"kyber" is not one of X25519'),
        ("ciphers", "RC4", "AES-128-GCM"),
        ("compression", "gzip", "zlib, brotli, zstd"),
        ("kernels", "fast", "aws-lc"),
        ("alpn", "a" * 256, "255"),
        ("key", "missing.pem", "missing.pem"),
        ("client_ca", __file__, "no certificate"),
        ("ocsp", __file__, "DER"),
    ],
    ids=lambda flag_value: flag_value[-12:],
)
def test_serve_error_identifies_invalid_flag(pem_files, flag_name, flag_value, expected_error):
    error_line = run_server_expecting_error(port=0, **pem_files.identity | {flag_name: flag_value})
    assert error_line.startswith(f"pqlab: --{flag_name.replace('_', '-')}: ")
    assert expected_error in error_line


def test_serve_error_identifies_port_in_use(pem_files):
    with start_server(pem_files) as server:
        error_line = run_server_expecting_error(port=server.port, **pem_files.identity)
    assert f"port {server.port}: Address already in use" in error_line
