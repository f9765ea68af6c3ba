"""Certificates and keys as OpenSSL's own commands write them."""

import json
import re
from pathlib import Path

import pytest

import pqlab

from ..endpoints.programs import PemFiles, run_server_expecting_error, run_subcommand, start_server
from .stacks import run_openssl

SERVER_HOSTNAME = "shop.example"
RSA_KEYGEN_ARGUMENTS = "genrsa", "2048"
EC_KEYGEN_ARGUMENTS = "ecparam", "-genkey", "-name"
ML_DSA_KEYGEN_ARGUMENTS = "genpkey", "-algorithm", "ML-DSA-44"
ED25519_KEYGEN_ARGUMENTS = "genpkey", "-algorithm", "ed25519"
CA_EXTENSION = "basicConstraints=critical,CA:TRUE"
KEY_FORMATS = {
    "RSA in PKCS #8": ("rsa2048", "BEGIN PRIVATE KEY", RSA_KEYGEN_ARGUMENTS),
    "RSA in PKCS #1": ("rsa3072", "BEGIN RSA PRIVATE KEY", ("genrsa", "-traditional", "3072")),
    "SEC 1 after its parameters": (
        "ecdsa_p256",
        "BEGIN EC PARAMETERS",
        (*EC_KEYGEN_ARGUMENTS, "prime256v1"),
    ),
    "SEC 1 alone": (
        "ecdsa_p384",
        "BEGIN EC PRIVATE KEY",
        (*EC_KEYGEN_ARGUMENTS, "secp384r1", "-noout"),
    ),
    "ECDSA in PKCS #8, with text": (
        "ecdsa_p256",
        "NIST CURVE",
        ("genpkey", "-algorithm", "EC", "-pkeyopt", "group:P-256", "-text"),
    ),
    "Ed25519": ("ed25519", "BEGIN PRIVATE KEY", ED25519_KEYGEN_ARGUMENTS),
    "P-521": ("ecdsa_p521", "BEGIN EC PRIVATE KEY", (*EC_KEYGEN_ARGUMENTS, "secp521r1")),
    **{
        f"ML-DSA as {key_format}": (
            "mldsa44",
            "BEGIN PRIVATE KEY",
            (*ML_DSA_KEYGEN_ARGUMENTS, "-provparam", f"ml-dsa.output_formats={key_format}"),
        )
        for key_format in (
            "seed-priv",
            "seed-only",
            "priv-only",
            "bare-seed",
            "bare-priv",
            "oqskeypair",
        )
    },
}


def create_certificate(directory, name, keygen_arguments, *extensions, issuer=None):
    """Writes NAME.key, and NAME.pem with OpenSSL's description of it before the block."""
    (directory / f"{name}.key").write_bytes(run_openssl(*keygen_arguments))
    issuer_flags = ("-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key") if issuer else ()
    run_openssl(
        *("req", "-new", "-x509", "-key", directory / f"{name}.key", "-subj", f"/O=Test/CN={name}"),
        *(argument for extension in extensions for argument in ("-addext", extension)),
        *(*issuer_flags, "-days", 30, "-text", "-out", directory / f"{name}.pem"),
    )
    return directory / name


@pytest.fixture(scope="module")
def ca_path_stems(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ca")
    root_path_stem = create_certificate(directory, "root", RSA_KEYGEN_ARGUMENTS, CA_EXTENSION)
    return root_path_stem, create_certificate(
        directory,
        "issuer",
        (*EC_KEYGEN_ARGUMENTS, "secp384r1"),
        CA_EXTENSION,
        issuer=root_path_stem,
    )


def create_site_files(directory, ca_path_stems, keygen_arguments):
    root_path_stem, issuer = ca_path_stems
    extensions = f"subjectAltName=DNS:{SERVER_HOSTNAME}", "basicConstraints=critical,CA:FALSE"
    create_certificate(directory, "leaf", keygen_arguments, *extensions, issuer=issuer)
    chain_path = directory / "fullchain.pem"
    chain_path.write_text(
        (directory / "leaf.pem").read_text() + issuer.with_suffix(".pem").read_text()
    )
    return PemFiles(root_path_stem.with_suffix(".pem"), chain_path, directory / "leaf.key")


def fetch_signature(pem_files):
    with start_server(pem_files) as server:
        url = f"https://{SERVER_HOSTNAME}:{server.port}/"
        return run_subcommand("fetch", url, ca=pem_files.ca, address="127.0.0.1")[
            "negotiated_signature"
        ]


def measure_variant(directory, name, **variant_keys):
    """Returns one sample of a variant with these keys."""
    variant_lines = [f"{key} = {json.dumps(str(value))}" for key, value in variant_keys.items()]
    experiment_lines = [
        "samples = 1",
        'sweep.rtt = "100ms"',
        "[variants.custom]",
        'group = "X25519"',
    ]
    (directory / f"{name}.toml").write_text("\n".join([*experiment_lines, *variant_lines]))
    results = pqlab.run(directory / f"{name}.toml", directory / name, report=False)
    (row,) = results.samples.to_dict("records")
    assert row["status"] == "ok"
    return row


@pytest.mark.parametrize(
    ("signature", "expected_pem_marker", "keygen_arguments"), KEY_FORMATS.values(), ids=KEY_FORMATS
)
def test_serve_accepts_each_key_format(
    tmp_path, ca_path_stems, signature, expected_pem_marker, keygen_arguments
):
    pem_files = create_site_files(tmp_path, ca_path_stems, keygen_arguments)
    assert expected_pem_marker in pem_files.key.read_text()
    assert fetch_signature(pem_files) == signature


@pytest.mark.parametrize(
    "key_format", ["RSA in PKCS #1", "SEC 1 after its parameters", "Ed25519", "P-521"]
)
def test_like_chain_matches_size_of_original_chain(tmp_path, ca_path_stems, key_format):
    signature, _, keygen_arguments = KEY_FORMATS[key_format]
    pem_files = create_site_files(tmp_path, ca_path_stems, keygen_arguments)
    original_sample = measure_variant(tmp_path, "own", ca=pem_files.ca, **pem_files.identity)
    cloned_sample = measure_variant(tmp_path, "like", like_chain=pem_files.chain)
    assert (
        original_sample["negotiated_signature"]
        == cloned_sample["negotiated_signature"]
        == signature
    )
    # An ECDSA signature's length varies by a few bytes.
    assert cloned_sample["server_handshake_bytes"] == pytest.approx(
        original_sample["server_handshake_bytes"], abs=4
    )


def test_like_chain_with_ml_dsa_adds_key_and_signature_bytes(tmp_path, ca_path_stems):
    pem_files = create_site_files(tmp_path, ca_path_stems, RSA_KEYGEN_ARGUMENTS)
    classical_sample = measure_variant(tmp_path, "now", like_chain=pem_files.chain)
    post_quantum_sample = measure_variant(
        tmp_path, "then", like_chain=pem_files.chain, signature="mldsa44"
    )
    classical_bytes = (270 + 97) + (256 + 103 + 256)
    expected_added_bytes = 2 * 1312 + 3 * 2420 - classical_bytes
    added_bytes = (
        post_quantum_sample["server_handshake_bytes"] - classical_sample["server_handshake_bytes"]
    )
    assert added_bytes == pytest.approx(expected_added_bytes, abs=40)


def test_pem_file_from_pkcs_12_provides_chain_and_key(tmp_path, ca_path_stems):
    pem_files = create_site_files(tmp_path, ca_path_stems, RSA_KEYGEN_ARGUMENTS)
    pkcs12_archive = run_openssl(
        "pkcs12", "-export", "-in", pem_files.chain, "-inkey", pem_files.key, "-passout", "pass:"
    )
    combined_file = tmp_path / "both.pem"
    combined_file.write_bytes(
        run_openssl("pkcs12", "-noenc", "-passin", "pass:", input=pkcs12_archive)
    )
    assert "Bag Attributes" in combined_file.read_text()
    assert fetch_signature(PemFiles(pem_files.ca, combined_file, combined_file)) == "rsa2048"


@pytest.mark.parametrize(
    ("conversion_flags", "expected_error"),
    [
        (("-aes256", "-passout", "pass:secret"), "encrypted"),
        (("-aes256", "-passout", "pass:secret", "-traditional"), "encrypted"),
        (("-outform", "DER"), "openssl pkey -inform DER"),
        (("-pubout",), "private key"),
    ],
)
def test_serve_error_reports_cause_of_invalid_key(
    tmp_path, ca_path_stems, conversion_flags, expected_error
):
    pem_files = create_site_files(tmp_path, ca_path_stems, (*EC_KEYGEN_ARGUMENTS, "prime256v1"))
    pem_files.key.write_bytes(run_openssl("pkey", "-in", pem_files.key, *conversion_flags))
    error_line = run_server_expecting_error(port=0, **pem_files.identity)
    assert error_line.startswith("pqlab: --key: ")
    assert expected_error in error_line.replace(str(pem_files.key), "")


@pytest.mark.parametrize(
    ("keygen_arguments", "algorithm_name"),
    [
        (("genpkey", "-algorithm", "ed448"), "Ed448"),
        ((*EC_KEYGEN_ARGUMENTS, "brainpoolP256r1"), "ECDSA on brainpoolP256r1"),
        (("genrsa", "-traditional", "1024"), "RSA of 1024 bits"),
    ],
)
def test_error_names_unsupported_algorithm_of_leaf(
    tmp_path, ca_path_stems, keygen_arguments, algorithm_name
):
    pem_files = create_site_files(tmp_path, ca_path_stems, keygen_arguments)
    error_line = run_server_expecting_error(port=0, **pem_files.identity)
    assert f"{algorithm_name}, is unsupported" in error_line
    with pytest.raises(pqlab.InputError, match=f"{algorithm_name}, is unsupported; set signature"):
        measure_variant(tmp_path, "like", like_chain=pem_files.chain)


@pytest.mark.parametrize(
    ("keygen_arguments", "algorithm_name"),
    [
        (("genpkey", "-algorithm", "ed448"), "Ed448"),
        ((*EC_KEYGEN_ARGUMENTS, "brainpoolP256r1"), "ECDSA on brainpoolP256r1"),
    ],
)
def test_error_names_unsupported_algorithm_of_ca(
    tmp_path, ca_path_stems, keygen_arguments, algorithm_name
):
    root = ca_path_stems[0]
    issuer = create_certificate(tmp_path, "issuer", keygen_arguments, CA_EXTENSION, issuer=root)
    pem_files = create_site_files(tmp_path, (root, issuer), ED25519_KEYGEN_ARGUMENTS)
    with pytest.raises(pqlab.InputError, match=rf"CN=issuer.*\({algorithm_name}\) is unsupported"):
        measure_variant(tmp_path, "own", ca=pem_files.ca, **pem_files.identity)


@pytest.mark.parametrize("extensions", [(), ("subjectAltName=email:admin@shop.example",)])
def test_leaf_without_host_name_is_copied_but_not_served(tmp_path, extensions):
    root = create_certificate(tmp_path, "root", ML_DSA_KEYGEN_ARGUMENTS, CA_EXTENSION)
    extensions = "basicConstraints=CA:FALSE", *extensions
    leaf = create_certificate(tmp_path, "leaf", ML_DSA_KEYGEN_ARGUMENTS, *extensions, issuer=root)
    pem_paths = [path_stem.with_suffix(".pem") for path_stem in (leaf, root)]
    chain_path = tmp_path / "chain.pem"
    chain_path.write_text("".join(map(Path.read_text, pem_paths)))
    with pytest.raises(pqlab.InputError, match="-addext subjectAltName=DNS:localhost"):
        measure_variant(
            tmp_path, "own", ca=pem_paths[1], chain=chain_path, key=leaf.with_suffix(".key")
        )
    measure_variant(tmp_path, "like", like_chain=chain_path)
    original_bytes = sum(
        len(run_openssl("x509", "-in", path, "-outform", "DER")) for path in pem_paths
    )
    added_bytes = (
        pqlab.load(tmp_path / "like").run["variants"]["custom"]["chain_bytes"] - original_bytes
    )
    # The name has 11 bytes and a new extension 11 more. Two enclosing length fields may grow.
    name_bytes = 11 if len(extensions) > 1 else 22
    assert name_bytes <= added_bytes <= name_bytes + 2


@pytest.mark.parametrize(
    "export_arguments",
    [
        "x509 -in fullchain.pem -outform DER",
        "crl2pkcs7 -nocrl -certfile fullchain.pem",
        "crl2pkcs7 -nocrl -certfile fullchain.pem -outform DER",
        "pkcs12 -export -in fullchain.pem -inkey leaf.key -passout pass:",
    ],
)
def test_error_for_another_format_gives_a_command_that_converts_it(
    tmp_path, ca_path_stems, export_arguments
):
    pem_files = create_site_files(tmp_path, ca_path_stems, ED25519_KEYGEN_ARGUMENTS)
    run_openssl(*export_arguments.split(), "-out", "FILE", cwd=tmp_path)
    with pytest.raises(pqlab.InputError) as error_info:
        pqlab.comparison("pq", like_chain=tmp_path / "FILE")
    server_error = run_server_expecting_error(port=0, chain=tmp_path / "FILE", key=pem_files.key)
    (command,) = {
        re.search("`openssl (.*)`", message)[1] for message in (str(error_info.value), server_error)
    }
    password_flags = ("-passin", "pass:") if "pkcs12" in command else ()
    run_openssl(*command.split(), *password_flags, cwd=tmp_path)
    # A DER file holds only the leaf, so the client trusts its issuer.
    issuer_path = ca_path_stems[1].with_suffix(".pem")
    assert fetch_signature(PemFiles(issuer_path, tmp_path / "FILE.pem", pem_files.key)) == "ed25519"
