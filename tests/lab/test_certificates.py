"""The user's PEM files: what is read, what is stored, and what `like_chain` copies."""

import base64
import re
from pathlib import Path

import pytest

import pqlab
from pqlab import InputError
from pqlab.config.certificates import CertificateFile
from pqlab.config.runner_binary import run_subcommand
from pqlab.execution.plan import build_plan

# X509_CERT_AUX with the trusted use serverAuth, as `openssl x509 -addtrust serverAuth` appends it.
TRUST_SETTINGS = bytes.fromhex("300c300a06082b06010505070301")


def encode_block(label, der):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(der).decode()}-----END {label}-----\n"


def decode_blocks(pem_content):
    return [base64.b64decode(body) for body in re.findall(r"-----\n([^-]+)-----END", pem_content)]


def encode_chain(certificates):
    return "".join(encode_block("CERTIFICATE", der) for der in certificates)


@pytest.fixture
def der_certificates():
    """The DER of a leaf and two intermediates. Their files are in `pem`."""
    run_subcommand(["certs", "--signature=ecdsa_p256", "--intermediates=2", "--out=pem"])
    return decode_blocks(Path("pem/chain.pem").read_text())


def read_certificates(pem_content):
    Path("input.pem").write_bytes(
        pem_content if isinstance(pem_content, bytes) else pem_content.encode()
    )
    return CertificateFile.from_file(Path("input.pem"))


def test_pem_parser_reads_all_certificates_and_skips_keys(der_certificates):
    pem_content, key_pem = encode_chain(der_certificates), Path("pem/key.pem").read_text()
    for pem_text in (
        encode_chain(der_certificates[:2])
        + encode_block("TRUSTED CERTIFICATE", der_certificates[2] + TRUST_SETTINGS),
        pem_content.replace(" CERTIFICATE", " X509 CERTIFICATE"),
        encode_block("EC PARAMETERS", bytes.fromhex("06082a8648ce3d030107"))
        + key_pem
        + pem_content
        + key_pem,
        "\ufeff" + pem_content.replace("\n", "\r\n"),
        "subject=CN=localhost\n---\n" + pem_content.replace("\n", "\n    "),
        pem_content.replace("-----\n-----", "-" * 10),
    ):
        assert read_certificates(pem_text).pem == Path("pem/chain.pem").read_bytes()


def test_pem_parser_rejects_invalid_block_with_line_number(der_certificates):
    leaf_pem, intermediate_pem = (
        encode_chain(der_certificates[:1]),
        encode_chain(der_certificates[1:2]),
    )
    (key_der,) = decode_blocks(Path("pem/key.pem").read_text())
    for invalid_block, error_message in (
        (intermediate_pem.replace("CERTIFICATE", "PKCS7"), "openssl pkcs7 -print_certs"),
        (
            intermediate_pem.replace("CERTIFICATE", "CERTIFICATE REQUEST"),
            "found CERTIFICATE REQUEST",
        ),
        (
            intermediate_pem[: len(intermediate_pem) // 2],
            "does not end with -----END CERTIFICATE-----",
        ),
        (
            intermediate_pem[: len(intermediate_pem) // 2] + "\n" + intermediate_pem,
            "does not end with -----END CERTIFICATE-----",
        ),
        (intermediate_pem[1:], "expected -----BEGIN CERTIFICATE-----"),
        (intermediate_pem.splitlines()[-1], "expected -----BEGIN CERTIFICATE-----"),
        (intermediate_pem.replace("\nM", "\n*", 1), "not valid base64"),
        (encode_block("CERTIFICATE", der_certificates[1][:-1]), "not one complete DER certificate"),
        (
            encode_block("CERTIFICATE", der_certificates[1] + key_der),
            "not one complete DER certificate",
        ),
        (encode_block("CERTIFICATE", key_der), "not one complete DER certificate"),
    ):
        line_number = leaf_pem.count("\n") + 1
        with pytest.raises(InputError, match=f"^input.pem: line {line_number}: .*{error_message}"):
            read_certificates(leaf_pem + invalid_block)
    with pytest.raises(InputError, match="openssl x509 -inform DER"):
        read_certificates(der_certificates[0])


def test_like_chain_prints_certificate_count_and_records_chain_size(der_certificates, cli):
    trusted_block = encode_block("TRUSTED CERTIFICATE", der_certificates[2] + TRUST_SETTINGS)
    Path("trusted.pem").write_text(encode_chain(der_certificates[:2]) + trusted_block)
    chain_bytes = sum(map(len, der_certificates))
    for chain_path in "pem/chain.pem", "trusted.pem":
        flags = f"--like-chain={chain_path}", "--rtt=100ms", "--samples=2", "--out=out"
        # The second file is the same experiment, so its command only reports.
        stderr = cli("compare", "classical", "pq", *flags).stderr
        assert (
            f"classical copies {Path(chain_path).name} as 3 certificates of {chain_bytes:,} b"
            in stderr
        )
        assert f"pq copies {Path(chain_path).name} as 3 certificates" in stderr
    variant_metadata = pqlab.load("out").run["variants"]
    assert variant_metadata["classical"]["chain_bytes"] == chain_bytes
    # Each certificate has an ML-DSA-44 key and signature, of 1,312 and 2,420 bytes.
    assert variant_metadata["pq"]["chain_bytes"] > 3 * (1312 + 2420)
    assert "as 3 certificates" in cli("trace", "pq", "--like-chain=trusted.pem").stdout


def test_like_chain_rejects_leaf_only_chain_unless_intermediates_is_set(der_certificates, cli):
    Path("leaf.pem").write_text(encode_chain(der_certificates[:1]))
    compare_arguments = "compare", "classical", "pq", "--like-chain=leaf.pem", "--out=out"
    error_message = cli.run_expecting_error(*compare_arguments)
    assert "like_chain" in error_message and "intermediates" in error_message
    issuer_name = re.search(r"CN ?= ?([\w ]+)", error_message)[1].strip()
    assert issuer_name.encode() in der_certificates[1]
    assert not Path("out").exists()

    stderr = cli(*compare_arguments, "--intermediates=2", "--rtt=100ms", "--samples=2").stderr
    assert "pq copies leaf.pem as 3 certificates" in stderr


def test_plan_omits_default_intermediates_with_like_chain(der_certificates):
    plan = build_plan(pqlab.comparison("classical", "pq", like_chain="pem/chain.pem"))
    assert ["intermediates" in variant["tls"] for variant in plan["variants"]] == [False, False]


def test_run_metadata_records_experimental_algorithm_in_custom_chain():
    run_subcommand(["certs", "--signature=ed25519", "--ca-signature=falcon512", "--out=pem"])
    pem_paths = {name: f"pem/{name}.pem" for name in ("chain", "key", "ca")}
    results = pqlab.compare(
        "classical", rtt="100ms", samples=1, out="out", report=False, **pem_paths
    )
    (algorithm,) = results.run["variants"]["classical"]["experimental"]
    assert algorithm["name"] == "falcon512"


def test_pem_paths_are_relative_to_experiment_file_and_private_key_is_not_stored(cli, read_files):
    cli("certs", "--signature", "P-256", "--out", "study/pem")
    key_pem = Path("study/pem/key.pem").read_text()
    combined_file = Path("study/pem/both.pem")
    combined_file.write_text(key_pem + Path("study/pem/chain.pem").read_text())
    Path("study/mine.toml").write_text(
        'samples = 2\nsweep.rtt = "100ms"\n'
        '[variants.hybrid]\nchain = "pem/both.pem"\nkey = "pem/key.pem"\nca = "pem/ca.pem"\n'
    )
    results = pqlab.run("study/mine.toml")
    assert results.path == Path("results/mine")
    assert set(results.samples["negotiated_signature"]) == {"ecdsa_p256"}
    assert key_pem.splitlines()[1].encode() not in b"".join(read_files(results.path).values())

    combined_file.unlink()
    repeated_results = pqlab.run(results.path / "experiment.toml", "again", report=False)
    assert (repeated_results.samples["status"] == "ok").all()

    cli("certs", "--signature", "P-256", "--out", "renewed")
    Path("renewed/chain.pem").replace(combined_file)
    for name in "key.pem", "ca.pem":
        Path("renewed", name).replace(combined_file.with_name(name))
    with pytest.raises(InputError, match=r"different experiment: variants\.hybrid\.chain is"):
        pqlab.run("study/mine.toml", results.path)
