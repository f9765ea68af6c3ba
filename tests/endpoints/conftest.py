import pytest

from .programs import issue_certificates


@pytest.fixture(scope="session")
def pem_files(tmp_path_factory):
    return issue_certificates(tmp_path_factory.mktemp("pem"), "ecdsa_p256", chain_size=16_000)
