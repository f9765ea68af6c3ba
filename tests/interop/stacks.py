"""The other TLS stacks. Each declares the cases that it supports, and runs as client or server.

`fetch_bodies(scenario, port)` returns the concatenated bodies, or raises `CommandError` on failure.
`start_server(scenario)` is a context manager that yields a port.
"""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from string import Template
from threading import Thread

from pqlab.config.catalog import get_catalog

from ..endpoints.programs import TIMEOUT_S, ChildProcess, build_environment, format_flags

ROOT = Path(__file__).parents[2]
PEER_SOURCE_DIRECTORY = Path(__file__).with_name("peers")


class CommandError(Exception):
    pass


def find_installed_peer(name):
    path = ROOT / ".cache/peers" / name
    assert path.exists(), f"{path} is missing: run tools/install-peers.sh"
    return path


def find_program_on_path(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


def run_command(*argv, timeout=TIMEOUT_S, **subprocess_options):
    argv = list(map(str, argv))
    process_result = subprocess.run(
        argv, capture_output=True, timeout=timeout, **subprocess_options
    )
    if process_result.returncode:
        raise CommandError(process_result.stderr.decode(errors="replace"))
    return process_result.stdout


def run_openssl(*arguments, **subprocess_options):
    return run_command(find_installed_peer("bin/openssl"), *arguments, **subprocess_options)


def format_openssl_options(**option_values):
    """Like `format_flags`, in OpenSSL's syntax."""
    enabled_options = {
        name: value for name, value in option_values.items() if value not in (None, False)
    }
    return [
        argument
        for name, value in enabled_options.items()
        for argument in (f"-{name}", value)
        if argument is not True
    ]


def get_identity(pem_files):
    return pem_files.identity if pem_files else {}


class OpenSSL:
    name = "OpenSSL"

    def get_version(self):
        return run_openssl("version").split()[1].decode()

    def supports_case(self, case):
        # conda-forge builds it without zlib, brotli and zstd.
        return not case.compression

    def _build_options(self, scenario, group_names, pem_files):
        case = scenario.case
        intermediates_path = scenario.directory / "intermediates.pem"
        pem_end_marker = "-----END CERTIFICATE-----\n"
        intermediates_path.write_text(
            pem_files.chain.read_text().partition(pem_end_marker)[2] if pem_files else ""
        )
        return format_openssl_options(
            groups=":".join(group_names),
            cert=pem_files and pem_files.chain,
            key=pem_files and pem_files.key,
            cert_chain=intermediates_path if intermediates_path.stat().st_size else None,
            verify_return_error=True,
            x509_strict=True,
            max_send_frag=case.record_size,
            no_middlebox=case.disables_middlebox_compatibility,
            tls1_2=case.is_tls12_only,
            keylogfile=scenario.peer_key_log,
        )

    def fetch_bodies(self, scenario, port):
        case, session_path = scenario.case, scenario.directory / "session"
        argv = [
            "s_client",
            *self._build_options(scenario, case.client_groups, scenario.client),
            *format_openssl_options(
                connect=f"127.0.0.1:{port}", CAfile=scenario.root, alpn=case.offered_alpn
            ),
            *format_openssl_options(
                servername="localhost", verify_hostname="localhost", status=case.ocsp
            ),
        ]
        request = f"GET {scenario.path} HTTP/1.0\r\n\r\n".encode()
        if case.sends_key_update:
            return self._fetch_body_after_key_update(scenario, argv, request)
        response_bodies = b""
        for session_flag in ("-sess_out", "-sess_in")[: case.connection_count]:
            output = run_openssl(*argv, "-quiet", session_flag, session_path, input=request)
            response_bodies += output.partition(b"\r\n\r\n")[2]
        return response_bodies

    def _fetch_body_after_key_update(self, scenario, argv, request):
        with ChildProcess([find_installed_peer("bin/openssl"), *argv, "-msg"]) as client:
            client.write_stdin(b"K\n")
            client.wait_for_line("KEYUPDATE")
            client.write_stdin(request)
            assert client.wait_for_exit() == 0
        assert re.search(rb"<<< .* KeyUpdate", client.output), "the KeyUpdate request got no reply"
        return bytes(client.output.count(0))

    @contextmanager
    def start_server(self, scenario):
        case = scenario.case
        argv = [
            *(find_installed_peer("bin/openssl"), "s_server"),
            *self._build_options(scenario, [case.group], scenario.server),
            *format_openssl_options(
                accept="127.0.0.1:0", naccept=case.connection_count, alpn="http/1.1"
            ),
            *format_openssl_options(
                Verify=scenario.client and 5, verifyCAfile=scenario.client and scenario.client.ca
            ),
            *format_openssl_options(
                status_file=case.ocsp and scenario.server.ocsp, tlsextdebug=True
            ),
            "-msg" if case.sends_key_update else "-WWW",
        ]
        with ChildProcess(argv, cwd=scenario.directory) as server:
            port = int(server.wait_for_line("ACCEPT").rpartition(":")[2])
            if case.sends_key_update:
                Thread(target=self._send_response_after_key_update, args=(scenario, server)).start()
            yield port
            assert server.wait_for_exit() == 0
        assert case.expects_rejection or b".localhost" in server.output, "the client sent no SNI"
        assert not case.sends_key_update or re.search(rb"<<< .* KeyUpdate", server.output)

    def _send_response_after_key_update(self, scenario, server):
        server.wait_for_line("GET ")
        server.write_stdin(b"K\n")
        server.wait_for_line("KeyUpdate")
        body = scenario.body_path.read_bytes()
        server.write_stdin(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class Curl:
    name = "curl"

    def get_version(self):
        return run_command(find_installed_peer("bin/curl"), "--version").split()[1].decode()

    def supports_case(self, case):
        return not (
            case.compression or case.sends_key_update or case.disables_middlebox_compatibility
        )

    def fetch_bodies(self, scenario, port):
        case = scenario.case
        return run_command(
            *(find_installed_peer("bin/curl"), "--disable", "--silent", "--show-error", "--fail"),
            *("--noproxy", "*", "--ipv4", "--header", "Connection: close"),
            *("--cacert", scenario.root, "--curves", ":".join(case.client_groups)),
            *(
                ("--cert", scenario.client.chain, "--key", scenario.client.key)
                if scenario.client
                else ()
            ),
            # Its ALPN offer is h2, then http/1.1.
            *(["--http1.1"] if case.offered_alpn == "http/1.1" else ["--http2"]),
            *(["--cert-status"] if case.ocsp else []),
            *(["--tls-max", "1.2"] if case.is_tls12_only else []),
            *[f"https://localhost:{port}{scenario.path}"] * case.connection_count,
            env=build_environment(scenario.peer_key_log),
        )


class Nginx:
    name = "nginx"

    def get_version(self):
        output = subprocess.run(
            [find_installed_peer("sbin/nginx"), "-v"], capture_output=True, text=True
        )
        return output.stderr.split("/")[1].strip()

    def supports_case(self, case):
        return not (case.compression or case.sends_key_update or case.writes_key_log)

    @contextmanager
    def start_server(self, scenario):
        case, client = scenario.case, scenario.client
        enabled_by_directive = {
            f"ssl_verify_client on; ssl_client_certificate {client and client.ca};": client,
            f"ssl_stapling on; ssl_stapling_file {scenario.server.ocsp};": case.ocsp,
            f"ssl_buffer_size {case.record_size};": case.record_size,
            "ssl_conf_command Options -MiddleboxCompat;": case.disables_middlebox_compatibility,
        }
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            nginx_configuration = Template(
                (PEER_SOURCE_DIRECTORY / "nginx.conf").read_text()
            ).substitute(
                scenario.server.identity,
                port=port,
                group=case.group,
                protocol="TLSv1.2" if case.is_tls12_only else "TLSv1.3",
                directives="\n".join(
                    line for line, is_enabled in enabled_by_directive.items() if is_enabled
                ),
            )
            (scenario.directory / "nginx.conf").write_text(nginx_configuration)
            argv = [
                find_installed_peer("sbin/nginx"),
                "-p",
                scenario.directory,
                "-c",
                "nginx.conf",
                "-e",
                "stderr",
            ]
            # nginx inherits the listening sockets in this variable, which avoids a race for the
            # port.
            nginx_environment = os.environ | {"NGINX": f"{listener.fileno()};"}
            server = ChildProcess(argv, env=nginx_environment, pass_fds=[listener.fileno()])
        with server:
            yield port


class LibraryPeer:
    """A TLS library, driven by a program in peers/."""

    def _build_argv(self, scenario, group_names, **option_values):
        case = scenario.case
        group_codes = {group["name"]: str(group["code"]) for group in get_catalog()["groups"]}
        option_values |= {
            "connections": case.connection_count,
            "tls12": case.is_tls12_only,
        } | self.get_extra_flags(case)
        return [
            self.executable_path,
            *format_flags(groups=",".join(map(group_codes.get, group_names)), **option_values),
        ]

    def fetch_bodies(self, scenario, port):
        option_values = {
            "connect": port,
            "path": scenario.path,
            "ca": scenario.root,
        } | get_identity(scenario.client)
        argv = self._build_argv(
            scenario, scenario.case.client_groups, alpn=scenario.case.offered_alpn, **option_values
        )
        return run_command(*argv, env=build_environment(scenario.peer_key_log))

    @contextmanager
    def start_server(self, scenario):
        case = scenario.case
        option_values = {
            "ca": scenario.client and scenario.client.ca,
            "ocsp": case.ocsp and scenario.server.ocsp,
        }
        option_values |= scenario.server.identity
        argv = self._build_argv(
            scenario, [case.group], body=scenario.body_path, alpn="http/1.1", **option_values
        )
        with ChildProcess(argv, env=build_environment(scenario.peer_key_log)) as server:
            yield int(server.wait_for_line())
            assert server.wait_for_exit() == 0 or case.expects_rejection, server.output


class Go(LibraryPeer):
    name = "Go"

    @cached_property
    def executable_path(self):
        path = ROOT / ".cache/go-peer"
        run_command(
            find_program_on_path("go"), "build", "-o", path, cwd=PEER_SOURCE_DIRECTORY, timeout=None
        )
        return path

    def get_version(self):
        return (
            run_command(find_program_on_path("go"), "env", "GOVERSION")
            .decode()
            .strip()
            .removeprefix("go")
        )

    def supports_case(self, case):
        lacks_option = (
            case.compression or case.sends_key_update or case.disables_middlebox_compatibility
        )
        return not (lacks_option or case.group in ("MLKEM512", "MLKEM768"))

    def get_extra_flags(self, case):
        return {}


class Rustls(LibraryPeer):
    name = "rustls"

    @cached_property
    def executable_path(self):
        return next(
            message["executable"] for message in _build_rustls_peer() if message.get("executable")
        )

    def get_version(self):
        package_ids = " ".join(message.get("package_id", "") for message in _build_rustls_peer())
        return re.search(r"#rustls@(\S+)", package_ids)[1]

    def supports_case(self, case):
        lacks_group = case.group in ("secp521r1", "MLKEM512")
        return not (case.disables_middlebox_compatibility or lacks_group)

    def get_extra_flags(self, case):
        return {"record_size": case.record_size, "key_update": case.sends_key_update}


@cache
def _build_rustls_peer():
    # With --workspace the libraries get the features that `make test` built them with.
    target_flags = "--release", "--workspace", "--example=rustls-peer"
    output_format = "--message-format=json-render-diagnostics"
    cargo_output = run_command(
        find_program_on_path("cargo"), "build", *target_flags, output_format, cwd=ROOT, timeout=None
    )
    return list(map(json.loads, cargo_output.splitlines()))


OPENSSL, GO, RUSTLS = OpenSSL(), Go(), Rustls()
CLIENTS = [OPENSSL, Curl(), GO, RUSTLS]
SERVERS = [OPENSSL, Nginx(), GO, RUSTLS]
