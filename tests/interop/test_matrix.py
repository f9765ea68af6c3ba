import os
import re
from functools import cache

import pytest

from pqlab.config.catalog import get_catalog

from .cases import CASES, Case
from .harness import run_client_scenario, run_server_scenario
from .stacks import CLIENTS, OPENSSL, ROOT, RUSTLS, SERVERS

DOCUMENT_PATH = ROOT / "docs/interoperability.md"
MATRIX_COLUMNS = {f"{stack.name} client": (run_server_scenario, stack) for stack in CLIENTS} | {
    f"{stack.name} server": (run_client_scenario, stack) for stack in SERVERS
}


def is_case_applicable(case, column_name):
    run_case, stack = MATRIX_COLUMNS[column_name]
    if case.hello_size and run_case is run_server_scenario:
        return False
    if case.resume and case.first_share and (run_case, stack) == (run_server_scenario, RUSTLS):
        # rustls caches the server's group, so its second connection needs no retry.
        return False
    return stack.supports_case(case)


@pytest.fixture(scope="module")
def get_case_error(create_scenario):
    @cache
    def run_cached_case(case, column_name):
        run_case, stack = MATRIX_COLUMNS[column_name]
        try:
            run_case(create_scenario(case), stack)
        except (Exception, pytest.fail.Exception) as error:
            return error
        return None

    return run_cached_case


@pytest.mark.parametrize(
    ("case", "column_name"),
    [
        pytest.param(case, column_name, id=f"{case.name}: {column_name}")
        for case in CASES
        for column_name in MATRIX_COLUMNS
        if is_case_applicable(case, column_name)
    ],
)
def test_matrix_case_interoperates_with_peer_stack(get_case_error, case, column_name):
    if error := get_case_error(case, column_name):
        raise error


def test_documented_matrix_matches_results(get_case_error):
    def format_cell(case, column_name):
        if not is_case_applicable(case, column_name):
            return "–"
        return "FAILS" if get_case_error(case, column_name) else "✓"

    table_rows = [["", *MATRIX_COLUMNS], ["---", *[":-:"] * len(MATRIX_COLUMNS)]]
    table_rows += [
        [case.name, *(format_cell(case, column_name) for column_name in MATRIX_COLUMNS)]
        for case in CASES
    ]
    markdown_table = "".join(f"| {' | '.join(row)} |\n" for row in table_rows)
    if os.environ.get("UPDATE_MATRIX"):
        stacks = dict.fromkeys([*CLIENTS, *SERVERS])
        version_summary = ", ".join(f"{stack.name} {stack.get_version()}" for stack in stacks)
        generated_section = (
            f"<!-- matrix -->\n{markdown_table}\nGenerated against {version_summary}.\n<!-- end -->"
        )
        document_text = re.sub(
            "<!-- matrix -->.*<!-- end -->",
            generated_section,
            DOCUMENT_PATH.read_text(),
            flags=re.S,
        )
        DOCUMENT_PATH.write_text(document_text)
    is_matrix_current = f"<!-- matrix -->\n{markdown_table}\n" in DOCUMENT_PATH.read_text()
    assert is_matrix_current, "the matrix is stale: run `UPDATE_MATRIX=1 make test-interop`"


@pytest.mark.parametrize("run_case", [run_server_scenario, run_client_scenario])
@pytest.mark.parametrize(
    "kernels",
    # OpenSSL has no SLH-DSA in TLS, which is all that rustcrypto computes: see test_slh_dsa.py.
    [
        row["name"]
        for row in get_catalog()["kernels"]
        if row["available"] and row["name"] != "rustcrypto"
    ],
)
def test_each_available_kernel_set_interoperates_with_openssl(create_scenario, kernels, run_case):
    for signature in "ed25519", "mldsa44":
        case = Case(kernels, signature=signature, client_signature=signature, kernels=kernels)
        run_case(create_scenario(case), OPENSSL)
