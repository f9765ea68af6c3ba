"""`pqlab shell`, with a Python script on each host."""

import json
import shlex
import sys
from pathlib import Path

SERVER_SCRIPT = """
import socket
listener = socket.create_server(("", 7000))
connection, _ = listener.accept()
connection.sendall(bytes(50_000))
"""
CLIENT_SCRIPT = """
import json, os, socket, time
start_time = time.monotonic()
connection = socket.create_connection(("server", 7000))
connect_s = time.monotonic() - start_time
byte_count = len(connection.makefile("rb").read())
print(json.dumps({
    "connect_s": connect_s,
    "total_s": time.monotonic() - start_time,
    "bytes": byte_count,
    "addresses": [connection.getsockname()[0], connection.getpeername()[0]],
    "environment": [os.environ["PQLAB_CLIENT"], os.environ["PQLAB_SERVER"]],
    "devices": [name for _, name in socket.if_nameindex()],
}))
"""


def test_programs_communicate_over_the_configured_link(cli):
    original_hosts_content = Path("/etc/hosts").read_bytes()
    server_command = shlex.join([sys.executable, "-c", SERVER_SCRIPT])
    link_flags = "--rtt=100ms", "--bandwidth=1Mbit"
    process = cli(
        "shell", *link_flags, "--server", server_command, "--", sys.executable, "-c", CLIENT_SCRIPT
    )
    client_report = json.loads(process.stdout)
    assert client_report["bytes"] == 50_000
    assert client_report["connect_s"] >= 0.1
    assert client_report["total_s"] >= 0.2 + 50_000 * 8 / 1e6
    assert client_report["addresses"] == client_report["environment"]
    assert "trunk0" in client_report["devices"]
    assert Path("/etc/hosts").read_bytes() == original_hosts_content


def test_command_can_enter_the_server_namespace_and_sets_the_exit_code(cli):
    script = (
        'nsenter --net="$PQLAB_SERVER_NETNS" ip -brief address show trunk0;'
        ' echo "$PQLAB_SERVER"; ip route show default; exit 7'
    )
    device_line, address = cli("shell", "--", "sh", "-c", script, exit_code=7).stdout.splitlines()
    assert f" {address}/32" in device_line


def test_invalid_flags_and_commands_are_reported(cli):
    assert "--loss has several values" in cli.run_expecting_error(
        "shell", "--loss=0%,1%", "--", "true"
    )
    assert "stay in the foreground" in cli.run_expecting_error(
        "shell", "--server=true", "--", "true"
    )
    process = cli("shell", "--", "no-such-program", exit_code=127)
    assert "cannot run `no-such-program`" in process.stderr
