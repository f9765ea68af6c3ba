"""Unknown names. A suggestion must not change the kind of thing that is measured."""

import re

import pytest

import pqlab
from pqlab import InputError
from pqlab.config.variants import VARIANT_KEYS


def get_suggestion(function, *arguments, **keywords):
    with pytest.raises(InputError) as error_info:
        function(*arguments, **keywords)
    return re.search(r"is not known\. ?(.*?) ?Allowed", str(error_info.value))[1]


@pytest.mark.parametrize(
    "name",
    [
        "rsa3072_mldsa44",
        "p256_falcon512",
        "p521_dilithium5",
        "MLDSA65-ECDSA-P256-SHA512",
        "id-MLDSA44-Ed25519-SHA512",
        "p256_sphincssha2128fsimple",
        "p256_snova2454",
        "rsa3072_mlds44",
    ],
)
def test_composite_signature_is_reported_as_unsupported(name):
    suggestion = get_suggestion(VARIANT_KEYS["signature"].value_type.parse_value, name)
    assert suggestion == "Composite signatures are unsupported."


@pytest.mark.parametrize(
    ("key", "name", "expected_suggestion"),
    [
        ("group", "x448_mlkem768", "The nearest hybrid is X25519MLKEM768."),
        ("group", "p256_mlkem512", "The nearest hybrid is SecP256r1MLKEM768."),
        ("group", "p384_mlkem1024", "The nearest hybrid is SecP384r1MLKEM1024."),
        ("group", "mlkem768x25519", "The nearest hybrid is X25519MLKEM768."),
        ("group", "p256_kyber768", "The nearest hybrid is SecP256r1MLKEM768."),
        ("group", "p256_hqc128", "The nearest hybrid is x25519_hqc128."),
        ("group", "X25519MLKM768", "The nearest hybrid is X25519MLKEM768."),
        ("group", "X2559MLKEM768", "The nearest hybrid is X25519MLKEM768."),
        ("group", "p256_bikel1", "No group of that family is supported."),
        ("group", "mldsa44", "No group of that family is supported."),
        ("group", "mlkem786", "Did you mean MLKEM768?"),
        ("group", "secp256k1", "Did you mean secp256r1?"),
        ("group", "kyber512", "Did you mean MLKEM512, its standardised successor?"),
        (
            "group",
            "X25519Kyber768Draft00",
            "Did you mean X25519MLKEM768, its standardised successor?",
        ),
        (
            "group",
            "hqc3",
            "That is the 2025 version of HQC; pqlab has only the 2023 one, as hqc192.",
        ),
        ("signature", "dilithium2", "Did you mean mldsa44, its standardised successor?"),
        ("signature", "CRYSTALS-Dilithium3", "Did you mean mldsa65, its standardised successor?"),
        ("signature", "Dilithium5", "Did you mean mldsa87, its standardised successor?"),
        (
            "signature",
            "sphincsshake256ssimple",
            "Did you mean slhdsa_shake_256s, its standardised successor?",
        ),
        ("signature", "falconpadded1024", "Did you mean falcon1024?"),
        ("signature", "rsa_pss_rsae_sha256", "Did you mean rsa2048?"),
        ("signature", "mlkem768", "No signature of that family is supported."),
    ],
)
def test_suggestion_keeps_the_kind_and_family_of_the_algorithm(key, name, expected_suggestion):
    assert get_suggestion(VARIANT_KEYS[key].value_type.parse_value, name) == expected_suggestion


@pytest.mark.parametrize(
    ("key", "name", "expected_name"),
    [
        ("group", "secp521r1", "secp521r1"),
        ("group", "P384-MLKEM768", "p384_mlkem768"),
        ("group", "p256_efrodo640aes", "p256_frodo640aes"),
        ("signature", "P-521", "ecdsa_p521"),
        ("signature", "SLH-DSA-SHAKE-192f", "slhdsa_shake_192f"),
        ("signature", "slhdsasha2128s", "slhdsa_sha2_128s"),
    ],
)
def test_names_of_openssl_and_oqs_provider_are_accepted(key, name, expected_name):
    assert VARIANT_KEYS[key].value_type.parse_value(name) == expected_name


@pytest.mark.parametrize(
    ("flag", "expected_suggestion"),
    [
        ("--delay=50ms", "Did you mean --rtt, which is twice netem's delay?"),
        ("--rate", "Did you mean --bandwidth?"),
        ("--limit", "Did you mean --queue,"),
        ("--bandwith", "Did you mean --bandwidth?"),
        ("--signature", "Give each variant as an argument"),
        ("--corrupt", "`pqlab compare`. See"),
    ],
)
def test_unknown_flag_is_matched_by_meaning(cli, flag, expected_suggestion):
    assert expected_suggestion in cli.run_expecting_error("compare", flag)


def test_unknown_sweep_key_is_matched_by_meaning():
    suggestion = get_suggestion(pqlab.comparison, "pq", delay="50ms")
    assert suggestion == "Did you mean rtt, which is twice netem's delay?"


@pytest.mark.parametrize(
    ("name", "expected_suggestion"),
    [("satelite", "Did you mean satellite?"), ("leo", ""), ("satellite-leo", ""), ("5g", "")],
)
def test_network_is_suggested_only_for_a_typo(name, expected_suggestion):
    assert get_suggestion(pqlab.comparison, "pq", network=name) == expected_suggestion


def test_lte_m_has_the_values_of_its_source():
    columns = pqlab.comparison("pq", network="LTE-M").cells[0].columns
    assert (columns["rtt_ms"], columns["bandwidth_mbit"], columns["uplink_mbit"]) == (120, 1, 1)
