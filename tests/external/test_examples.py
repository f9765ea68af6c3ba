"""The shipped commands for nginx, openssl s_server and curl, and commands that fail."""

import os
import sys
from itertools import pairwise

import pandas as pd
import pytest
import tomli_w

import pqlab

RTT_MS = 400
CLASSICAL_VARIANT = {"group": "X25519", "signature": "ed25519"}


FORKING_SERVER_SOURCE = """
import os, socketserver, ssl, sys, time
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        os.nice(20)  # Otherwise the parent waits for its child on their shared CPU.
        if not self.client_address[0].startswith("127."):
            with open(sys.argv[4], "a") as log:
                print(time.monotonic(), file=log)
        context.wrap_socket(self.request, server_side=True).recv(1)
socketserver.ForkingTCPServer(("0.0.0.0", int(sys.argv[3])), Handler).serve_forever(0.2)
"""

# It computes for many time slices while connected, so it must share its CPU then.
SLOW_CLIENT_SOURCE = """
import json, socket, sys, time
start = time.monotonic()
connection = socket.create_connection((sys.argv[1], int(sys.argv[2])))
deadline = time.process_time() + 0.05
while time.process_time() < deadline:
    pass
times = dict.fromkeys(["connect", "handshake", "first_byte", "last_byte"], time.monotonic())
print(json.dumps(dict(times, start=start, bytes=0)))
"""

THREADED_CLIENT_SOURCE = """
import json, socket, sys, threading, time
def open_connection():
    socket.create_connection((sys.argv[1], int(sys.argv[2])))
    sum(range(200_000))
start = time.monotonic()
thread = threading.Thread(target=open_connection)
thread.start()
thread.join()
end = time.monotonic()
with open(sys.argv[3], "a") as log:
    print(start, end, file=log)
times = dict.fromkeys(["connect", "handshake", "first_byte", "last_byte"], end)
print(json.dumps(dict(times, start=start, bytes=0)))
"""


def run_variant(tmp_path, variant, sample_count=1, **sweep):
    experiment = {"variants": {"external": variant}, "sweep": {"rtt": "400ms", **sweep}}
    return pqlab.run(
        experiment, tmp_path / "out", samples=sample_count, allow_commands=True, report=False
    )


def test_external_examples_match_builtin_round_trip_counts(cli_as_each_user, example_variants):
    fully_external_variant = {**example_variants["nginx"], **example_variants["curl"]}
    experiment = {
        "variants": {**example_variants, "both": fully_external_variant},
        "sweep": {"rtt": f"{RTT_MS}ms", "size": 9000},
    }
    (cli_as_each_user.directory / "e.toml").write_text(tomli_w.dumps(experiment))
    assert "--allow-commands" in cli_as_each_user.run_expecting_error("run", "e.toml")
    cli_as_each_user("run", "e.toml", "--allow-commands", "--samples=1", "--out=out")
    sample_rows = pd.read_parquet(cli_as_each_user.directory / "out/samples.parquet").set_index(
        "variant"
    )
    assert sample_rows["status"].to_dict() == dict.fromkeys([*example_variants, "both"], "ok")
    assert set(sample_rows["handshake_ms"] // RTT_MS) == {2}
    assert set(sample_rows["ttlb_ms"] // RTT_MS) == {3}
    observed_rows = sample_rows.drop("both")
    assert set(observed_rows["negotiated_group"]) == {"X25519MLKEM768"}
    assert set(observed_rows["negotiated_signature"]) == {"mldsa44"}
    # They send the same chain, so only record headers and extensions can differ.
    handshake_byte_counts = observed_rows["server_handshake_bytes"]
    assert handshake_byte_counts.max() - handshake_byte_counts.min() < 100


@pytest.mark.parametrize("variant_name", ["nginx", "s_server", "curl"])
def test_concurrent_connections_of_each_example_add_no_round_trip(
    tmp_path, example_variants, variant_name
):
    results = run_variant(tmp_path, example_variants[variant_name], sample_count=24, size=9000)
    assert 2 <= results.run["peak_open"] <= 8 * results.run["shards"]
    assert set(results.samples["ttlb_ms"] // RTT_MS) == {3}


@pytest.mark.parametrize("variant_name", ["s_server", "curl"])
def test_wakeup_latency_does_not_invalidate_a_long_transfer(
    tmp_path, example_variants, variant_name
):
    results = run_variant(
        tmp_path,
        example_variants[variant_name],
        sample_count=4,
        size="2MB",
        rtt="100ms",
        bandwidth="20Mbit",
    )
    assert list(results.samples["status"]) == ["ok"] * 4


def test_connections_to_forking_server_are_sequential(tmp_path):
    log_path = tmp_path / "accept_times"
    command = [
        sys.executable,
        "-c",
        FORKING_SERVER_SOURCE,
        "{chain}",
        "{key}",
        "{port}",
        str(log_path),
    ]
    results = run_variant(
        tmp_path, {**CLASSICAL_VARIANT, "server_command": command}, sample_count=5
    )
    assert set(results.samples["status"]) == {"ok"}
    # Attempts that started before the forks were detected may be concurrent, and are not stored.
    accept_times = sorted(map(float, log_path.read_text().split()))[-5:]
    assert len(accept_times) == 5
    # The next connect() follows the end of a sample, and takes 1.5 round trips to be accepted.
    assert (
        min(next_time - previous_time for previous_time, next_time in pairwise(accept_times))
        > 1.5 * RTT_MS / 1000
    )


def test_multithreaded_client_is_reported_only_from_exclusive_attempts(tmp_path):
    log_path = tmp_path / "intervals"
    command = [sys.executable, "-c", THREADED_CLIENT_SOURCE, "{address}", "{port}", str(log_path)]
    results = run_variant(
        tmp_path, {**CLASSICAL_VARIANT, "client_command": command}, sample_count=4
    )
    connection_intervals = [
        tuple(map(float, line.split())) for line in log_path.read_text().splitlines()
    ]
    assert len(results.samples) == 4 < len(connection_intervals)
    for ttlb_ms in results.samples["ttlb_ms"]:
        start_time, end_time = min(
            connection_intervals,
            key=lambda interval: abs((interval[1] - interval[0]) * 1000 - ttlb_ms),
        )
        assert [
            other_interval
            for other_interval in connection_intervals
            if other_interval[0] < end_time and start_time < other_interval[1]
        ] == [(start_time, end_time)]


@pytest.mark.parametrize(
    ("command", "expected_stderr"),
    [
        ("no-such-program", "cannot run `no-such-program`"),
        ("sh -c 'echo bad configuration >&2; exit 1'", "bad configuration"),
    ],
)
def test_server_startup_error_includes_stderr(tmp_path, command, expected_stderr):
    with pytest.raises(
        pqlab.InputError, match=f"variant external: server_command: .*{expected_stderr}"
    ):
        run_variant(tmp_path, {**CLASSICAL_VARIANT, "server_command": command})


def test_persistent_client_cpu_contention_aborts_run(tmp_path):
    # A busy loop occupies the client's only CPU.
    busy_loop_script = 'while :; do :; done & exec "$@"'
    busy_loop_prefix = [
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        "sh",
        "-c",
        busy_loop_script,
        "sh",
    ]
    client_argv = [sys.executable, "-c", SLOW_CLIENT_SOURCE, "{address}", "{port}"]
    variant = {**CLASSICAL_VARIANT, "client_command": [*busy_loop_prefix, *client_argv]}
    with pytest.raises(pqlab.MachineError, match=r"no valid sample .* waited for a CPU"):
        run_variant(tmp_path, variant, rtt="20ms")


def test_client_without_timing_output_produces_failed_sample(tmp_path):
    (row,) = run_variant(
        tmp_path, {**CLASSICAL_VARIANT, "client_command": "echo done"}
    ).samples.itertuples()
    assert row.status == "failed"
    assert "does not give its times" in row.error


def test_group_placeholder_names_the_same_frodo_variant_in_current_oqs_provider(tmp_path):
    server_command = ["sh", "-c", "echo group is $0; exit 1", "{group}"]
    variant = {**CLASSICAL_VARIANT, "group": "p256_frodo640aes", "server_command": server_command}
    with pytest.raises(pqlab.PqlabError, match="group is p256_efrodo640aes"):
        run_variant(tmp_path, variant)
