from functools import cache

import pytest

from ..endpoints.programs import issue_certificates
from .harness import Scenario


@pytest.fixture(scope="session")
def create_scenario(tmp_path_factory):
    @cache
    def issue_cached_certificates(role, signature, **chain_options):
        return issue_certificates(tmp_path_factory.mktemp(role), signature, **chain_options)

    def build_scenario(case):
        option_names = "ca_signature", "intermediates", "chain_size", "scts"
        server_files = issue_cached_certificates(
            "server", case.signature, **{name: getattr(case, name) for name in option_names}
        )
        client_files = case.client_signature and issue_cached_certificates(
            "client", case.client_signature
        )
        root_certificate = (
            issue_cached_certificates("untrusted", case.signature).ca
            if case.has_wrong_root
            else server_files.ca
        )
        return Scenario(
            case, tmp_path_factory.mktemp("scenario"), server_files, client_files, root_certificate
        )

    return build_scenario
