"""SLH-DSA against OpenSSL, which has it in certificates and `pkeyutl`, but not in TLS."""

import hashlib
import json

import pytest

import pqlab
from pqlab.config.catalog import get_catalog

from ..endpoints.programs import PemFiles, issue_certificates
from .stacks import find_program_on_path, run_command, run_openssl
from .test_pem_files import (
    CA_EXTENSION,
    ED25519_KEYGEN_ARGUMENTS,
    create_certificate,
    create_site_files,
    fetch_signature,
)

CATALOG_ENTRIES = {
    entry["aliases"][0]: entry
    for entry in get_catalog()["signatures"]
    if entry["name"].startswith("slhdsa")
}
# One of each hash construction in FIPS 205, section 11. The other sets differ only in constants.
FAST_PARAMETER_SETS = "SLH-DSA-SHA2-128f", "SLH-DSA-SHA2-256f", "SLH-DSA-SHAKE-128f"
CERTIFICATE_TYPE, CERTIFICATE_VERIFY_TYPE = 11, 15


@pytest.fixture(scope="module")
def root_path_stem(tmp_path_factory):
    directory = tmp_path_factory.mktemp("root")
    return create_certificate(directory, "root", ED25519_KEYGEN_ARGUMENTS, CA_EXTENSION)


@pytest.mark.parametrize("name", CATALOG_ENTRIES)
def test_certificate_signed_by_openssl_verifies(tmp_path, root_path_stem, name):
    keygen_arguments = "genpkey", "-algorithm", name
    issuer = create_certificate(
        tmp_path, "issuer", keygen_arguments, CA_EXTENSION, issuer=root_path_stem
    )
    pem_files = create_site_files(tmp_path, (root_path_stem, issuer), ED25519_KEYGEN_ARGUMENTS)
    assert fetch_signature(pem_files) == "ed25519"

    # The last BIT STRING of the leaf is its signature, and the first of the issuer is its key.
    def list_bit_string_lengths(path):
        der = run_openssl("x509", "-in", path, "-outform", "DER")
        lines = run_openssl("asn1parse", "-inform", "DER", input=der).decode().splitlines()
        return [
            int(line.partition(" l=")[2].split()[0]) - 1 for line in lines if "BIT STRING" in line
        ]

    entry = CATALOG_ENTRIES[name]
    assert list_bit_string_lengths(tmp_path / "leaf.pem")[-1] == entry["signature_bytes"]
    assert list_bit_string_lengths(tmp_path / "issuer.pem")[0] == entry["public_key_bytes"]


@pytest.mark.parametrize("name", FAST_PARAMETER_SETS)
def test_key_from_openssl_signs_handshakes(tmp_path, root_path_stem, name):
    path_stem = create_certificate(
        tmp_path,
        "leaf",
        ("genpkey", "-algorithm", name),
        *("subjectAltName=DNS:shop.example", "basicConstraints=CA:FALSE"),
        issuer=root_path_stem,
    )
    pem_files = PemFiles(
        root_path_stem.with_suffix(".pem"),
        path_stem.with_suffix(".pem"),
        path_stem.with_suffix(".key"),
    )
    assert fetch_signature(pem_files) == CATALOG_ENTRIES[name]["name"]


@pytest.mark.parametrize("name", FAST_PARAMETER_SETS)
def test_openssl_accepts_issued_chain_and_key(tmp_path, name):
    pem_files = issue_certificates(tmp_path, name)
    verify_flags = "-x509_strict", "-check_ss_sig", "-CAfile", pem_files.ca
    run_openssl("verify", *verify_flags, "-untrusted", pem_files.chain, pem_files.chain)
    assert run_openssl("pkey", "-in", pem_files.key, "-check", "-noout") == b"Key is valid\n"
    assert run_openssl("pkey", "-in", pem_files.key, "-pubout") == run_openssl(
        "x509", "-in", pem_files.chain, "-pubkey", "-noout"
    )


def read_handshake_messages(trace_directory):
    """The handshake messages of a trace with one connection, as tshark decrypts them."""
    messages = []

    def collect_messages(pairs):
        messages.extend(bytes.fromhex(raw[0]) for key, raw in pairs if key == "tls.handshake_raw")

    output = run_command(
        *(find_program_on_path("tshark"), "-r", trace_directory / "trace.pcap", "-Tjson", "-x"),
        *("-Ytls.handshake", f"-otls.keylog_file:{trace_directory / 'keys.log'}"),
    )
    json.loads(output, object_pairs_hook=collect_messages)
    # tshark also lists the fragments of a message that spans records.
    return [message for message in messages if len(message) == 4 + int.from_bytes(message[1:4])]


def test_openssl_verifies_certificate_verify_from_a_capture(tmp_path):
    variant = "X25519+slhdsa_sha2_128f"
    trace_result = pqlab.trace(variant, ca_signature="ed25519", rtt="200ms", out=tmp_path / "trace")
    *transcript, certificate_verify = read_handshake_messages(trace_result.path)[:5]
    certificate = transcript[-1]
    assert (certificate[0], certificate_verify[0]) == (CERTIFICATE_TYPE, CERTIFICATE_VERIFY_TYPE)
    assert certificate_verify[4:6] == b"\x09\x12"
    # RFC 8446, sections 4.4.2 and 4.4.3.
    (tmp_path / "leaf.der").write_bytes(certificate[11:][: int.from_bytes(certificate[8:11])])
    (tmp_path / "signature").write_bytes(certificate_verify[8:])
    transcript_hash = hashlib.sha256(b"".join(transcript)).digest()
    content = b" " * 64 + b"TLS 1.3, server CertificateVerify\0" + transcript_hash
    (tmp_path / "content").write_bytes(content)
    output = run_openssl(
        *("pkeyutl", "-verify", "-rawin", "-certin", "-inkey", "leaf.der"),
        *("-in", "content", "-sigfile", "signature"),
        cwd=tmp_path,
    )
    assert output == b"Signature Verified Successfully\n"
