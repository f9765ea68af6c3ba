"""The server under many concurrent connections and exhausted resources."""

import json
import re
import resource
import subprocess
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from pqlab.config.runner_binary import find_executable

from .programs import TIMEOUT_S, format_flags, run_fetch, start_server
from .sockets import (
    capture_hybrid_hello,
    connect_tcp,
    connect_tls,
    create_client_context,
    read_bytes_until_eof,
    read_response_body,
    send_get_request,
)


def count_descriptors(server):
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


def read_proc_status(server, field_name):
    status_text = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"^{field_name}:\s+(\d+)", status_text, re.MULTILINE)[1])


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "the condition was still false at the timeout"
        time.sleep(0.02)


def test_5000_partly_stalled_connections_are_served_within_300_mib(pem_files):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    client_hello, tls_context = capture_hybrid_hello(pem_files), create_client_context(pem_files)
    default_limit_prefix = "sh", "-c", 'ulimit -Sn 1024 && exec "$@"', "sh"
    with (
        start_server(
            pem_files, prefix=default_limit_prefix, handshake_timeout=3600, idle_timeout=3600
        ) as server,
        ExitStack() as exit_stack,
    ):
        initial_descriptor_count = count_descriptors(server)
        stalled_peers = [exit_stack.enter_context(connect_tcp(server.port)) for _ in range(2000)]
        for peer in stalled_peers[:500]:
            peer.sendall(client_hello[:700])
        for peer in stalled_peers[500:1500]:
            peer.sendall(client_hello)
        assert all(peer.recv(1) == b"\x16" for peer in stalled_peers[500:1500])
        established_peers = [
            exit_stack.enter_context(connect_tls(server.port, tls_context)) for _ in range(3000)
        ]
        for unresponsive_peer in established_peers[:20]:
            unresponsive_peer.sendall(b"GET /bytes/1000000000 HTTP/1.1\r\n\r\n")

        for peer in established_peers[20:]:
            peer.sendall(b"GET /bytes/20000 HTTP/1.1\r\n\r\n")
        assert all(read_response_body(peer) == bytes(20_000) for peer in established_peers[20:])
        assert count_descriptors(server) == initial_descriptor_count + 5000
        fetch_event = run_fetch(server.port, "/bytes/1000000", pem_files.ca)
        assert (fetch_event["negotiated_group"], fetch_event["body_bytes"]) == (
            "X25519MLKEM768",
            1_000_000,
        )
        peak_mib = read_proc_status(server, "VmHWM") / 1024
        print(f"The server's peak resident memory was {peak_mib:.1f} MiB")
        assert peak_mib < 300

        exit_stack.close()
        wait_until(lambda: count_descriptors(server) == initial_descriptor_count)


def test_accept_resumes_after_descriptor_exhaustion(pem_files):
    with start_server(pem_files, prefix=("sh", "-c", 'ulimit -n 32 && exec "$@"', "sh")) as server:
        with (
            connect_tls(server.port, create_client_context(pem_files)) as first_client,
            ExitStack() as exit_stack,
        ):
            for _ in range(100):
                exit_stack.enter_context(connect_tcp(server.port))
            wait_until(lambda: count_descriptors(server) == 32)
            context_switch_count = read_proc_status(server, "voluntary_ctxt_switches")
            wait_until(
                lambda: (
                    read_proc_status(server, "voluntary_ctxt_switches") > context_switch_count + 3
                )
            )
            assert send_get_request(first_client, "/bytes/5") == bytes(5)
            queued_client = connect_tcp(server.port)
            queued_client.sendall(capture_hybrid_hello(pem_files))
        with queued_client:
            assert queued_client.recv(1) == b"\x16"


def test_unread_stdout_does_not_block_server(pem_files):
    def trigger_handshake_failure():
        with connect_tcp(port) as peer:
            peer.sendall(b"not TLS")
            assert read_bytes_until_eof(peer)

    argv = [find_executable(), "serve", *format_flags(port=0, **pem_files.identity)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            port = json.loads(server.stdout.readline())["port"]
            for _ in range(5000):
                trigger_handshake_failure()
            assert run_fetch(port, "/bytes/9", pem_files.ca)["body_bytes"] == 9
            for line in islice(server.stdout, 5000):
                if b"lines_dropped" in line:
                    break
                trigger_handshake_failure()
            assert json.loads(line)["lines_dropped"] > 0
        finally:
            server.kill()
