"""Runs one case between a pqlab endpoint and another stack."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from ..endpoints.programs import PemFiles, run_fetch, start_server
from .cases import Case
from .stacks import CommandError, get_identity

BODY_BYTES = 100_000
UNKNOWN_CA_PATTERN = "unable to get local issuer|unknown authority|UnknownIssuer"
VERSION_ERROR_PATTERN = "(?i)protocol.?version"


@dataclass(frozen=True)
class Scenario:
    """A case with its files."""

    case: Case
    directory: Path
    server: PemFiles
    client: PemFiles | None
    root: Path
    """The root certificate that the client trusts."""

    path = f"/bytes/{BODY_BYTES}"

    @property
    def body_path(self):
        return self.directory / self.path[1:]

    @property
    def local_key_log(self):
        return self.directory / "local.keys" if self.case.writes_key_log else None

    @property
    def peer_key_log(self):
        return self.directory / "peer.keys" if self.case.writes_key_log else None

    @property
    def local_options(self):
        option_names = "resume", "compression", "record_size", "kernels"
        options = {name: getattr(self.case, name) for name in option_names}
        return options | {"ciphers": self.case.cipher, "key_log": self.local_key_log}


def run_server_scenario(scenario, stack):
    case = scenario.case
    with start_server(
        scenario.server,
        groups=case.group,
        client_ca=scenario.client and scenario.client.ca,
        ocsp=case.ocsp and scenario.server.ocsp,
        **scenario.local_options,
    ) as server:
        if case.expects_rejection:
            with pytest.raises(
                CommandError,
                match=VERSION_ERROR_PATTERN if case.is_tls12_only else UNKNOWN_CA_PATTERN,
            ):
                stack.fetch_bodies(scenario, server.port)
            assert not case.is_tls12_only or "TLS 1.3" in server.read_report()["error"]
            return
        assert stack.fetch_bodies(scenario, server.port) == bytes(
            BODY_BYTES * case.connection_count
        )
        server_reports = [server.read_report() for _ in range(case.connection_count)]
    connection_report = max(server_reports, key=lambda report: report["resumed"])
    assert (connection_report["error"], connection_report["server_name"]) == (None, "localhost")
    assert_negotiated(scenario, connection_report)


def run_client_scenario(scenario, stack):
    case, output_path = scenario.case, scenario.directory / "received"
    scenario.body_path.parent.mkdir()
    # Digits only, so that `openssl s_server` interprets no line as a command.
    scenario.body_path.write_bytes(bytes(random.Random(1).choices(b"0123456789", k=BODY_BYTES)))
    with stack.start_server(scenario) as port:
        connection_report = run_fetch(
            port,
            scenario.path,
            scenario.root,
            groups=",".join(case.client_groups),
            alpn=case.offered_alpn,
            ocsp=case.ocsp,
            hello_size=case.hello_size,
            output=output_path,
            **get_identity(scenario.client),
            **scenario.local_options,
        )
        assert connection_report["event"] == ("error" if case.expects_rejection else "fetched"), (
            connection_report
        )
    if case.expects_rejection:
        assert ("TLS 1.3" if case.is_tls12_only else "unknown_ca") in connection_report["message"]
        return
    assert (connection_report["http_status"], output_path.read_bytes()) == (
        200,
        scenario.body_path.read_bytes(),
    )
    assert connection_report["client_handshake_bytes"] > (case.hello_size or 0)
    assert_negotiated(scenario, connection_report)


def assert_negotiated(scenario, connection_report):
    case = scenario.case
    expected_fields = {
        "negotiated_group": case.group,
        "negotiated_signature": None if case.resume else case.signature,
        "negotiated_client_signature": None if case.resume else case.client_signature,
        "negotiated_cipher": case.cipher,
        "negotiated_compression": case.compression,
        "alpn": "http/1.1",
        "resumed": case.resume,
        "hello_retry": bool(case.first_share),
        "ocsp_stapled": case.ocsp,
    }
    assert {name: connection_report[name] for name in expected_fields} == expected_fields, (
        connection_report
    )
    assert connection_report["server_handshake_bytes"] > (case.chain_size or 0)
    if case.writes_key_log:
        local_secrets, peer_secrets = (
            read_secrets(scenario.local_key_log),
            read_secrets(scenario.peer_key_log),
        )
        assert len(local_secrets) == 4
        assert local_secrets == peer_secrets


def read_secrets(key_log):
    return {line for line in key_log.read_text().lower().splitlines() if "traffic_secret" in line}
