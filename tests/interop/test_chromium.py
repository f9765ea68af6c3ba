import base64
import hashlib
import os

from ..endpoints.programs import issue_certificates, start_server
from .stacks import find_program_on_path, run_command, run_openssl


def run_chromium(url, pem_files, profile_directory, *action_flags):
    """Chromium trusts only the leaf's key, and resolves only localhost."""
    public_key = run_openssl("pkey", "-in", pem_files.key, "-pubout", "-outform", "DER")
    public_key_hash = base64.b64encode(hashlib.sha256(public_key).digest()).decode()
    return run_command(
        find_program_on_path("chromium"),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND",
        f"--user-data-dir={profile_directory}",
        f"--ignore-certificate-errors-spki-list={public_key_hash}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *action_flags,
        url,
    ).decode()


def test_chromium_loads_a_page_over_the_hybrid_group(tmp_path):
    """Its ClientHello has GREASE, shuffled and unknown extensions, and two key shares."""
    pem_files = issue_certificates(tmp_path / "pem", "ecdsa_p256")
    with start_server(pem_files, compression="brotli", ocsp=pem_files.ocsp, resume=True) as server:
        page_html = run_chromium(
            f"https://localhost:{server.port}/", pem_files, tmp_path / "profile", "--dump-dom"
        )
        assert "group: X25519MLKEM768\nsignature: ecdsa_p256" in page_html
        server.wait_for_line('"negotiated_compression":"brotli"')
