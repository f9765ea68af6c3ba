"""Nothing that a command starts outlives pqlab, even after kill -9."""

import os
import re
import select
import shlex
import signal
from pathlib import Path

import pytest
import tomli_w

import pqlab

# A daemon that leaves its session, ignores signals, and holds a pipe open until it exits.
DAEMON_SCRIPT = """setsid sh -c 'trap "" TERM HUP INT; echo up; exec sleep 600' > {pipe} 2>&1 &"""


@pytest.fixture
def daemon_script_and_reader(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pipe_descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def read_pipe():
        assert select.select([pipe_descriptor], [], [], 120)[0], (
            "the pipe had no data and stayed open for 120 s"
        )
        return os.read(pipe_descriptor, 100)

    yield DAEMON_SCRIPT.format(pipe=shlex.quote(str(tmp_path / "pipe"))), read_pipe
    os.close(pipe_descriptor)


def get_runner_pid(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0])


@pytest.mark.parametrize("killed_process", ["pqlab", "runner"])
def test_server_daemon_is_killed_with_the_sweep(
    cli_as_each_user, example_variants, daemon_script_and_reader, killed_process
):
    daemon_script, read_pipe = daemon_script_and_reader
    *shell_argv, script = example_variants["nginx"]["server_command"]
    variant = {
        **example_variants["nginx"],
        "server_command": [*shell_argv, f"{daemon_script}\n{script}"],
    }
    (cli_as_each_user.directory / "e.toml").write_text(
        tomli_w.dumps({"variants": {"nginx": variant}})
    )
    with cli_as_each_user.start_process("run", "e.toml", "--allow-commands", "--serial") as process:
        try:
            assert read_pipe() == b"up\n"
            assert not list(Path("/dev/shm").glob("variant-*")), (
                "the private key is visible on the host"
            )
            os.kill(
                process.pid if killed_process == "pqlab" else get_runner_pid(process),
                signal.SIGKILL,
            )
            assert read_pipe() == b""
        finally:
            process.kill()


def test_daemon_is_killed_with_the_shell(cli_as_each_user, daemon_script_and_reader):
    daemon_script, read_pipe = daemon_script_and_reader
    with cli_as_each_user.start_process(
        "shell", "--", "sh", "-c", f"{daemon_script} wait"
    ) as process:
        try:
            assert read_pipe() == b"up\n"
        finally:
            process.kill()
        assert read_pipe() == b""


def test_command_has_normal_priority_and_excludes_the_shard_cpu(cli):
    script = "chrt -p $$ >&2; grep Cpus_allowed_list /proc/self/status >&2; exit 1"
    variant = {"group": "X25519", "signature": "ed25519", "client_command": ["sh", "-c", script]}
    experiment = {"variants": {"external": variant}, "sweep": {"rtt": "400ms"}, "samples": 1}
    samples = pqlab.run(
        experiment, cli.directory / "out", allow_commands=True, report=False
    ).samples
    assert "SCHED_OTHER" in samples["error"][0]
    command_cpus = set()
    for first_cpu, last_cpu in re.findall(r"(\d+)-?(\d*)", samples["error"][0].rpartition(" ")[2]):
        command_cpus.update(range(int(first_cpu), int(last_cpu or first_cpu) + 1))
    allowed_cpus = os.sched_getaffinity(0)
    assert command_cpus < allowed_cpus or command_cpus == allowed_cpus == {min(allowed_cpus)}
