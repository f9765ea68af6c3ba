"""interrupt.py LINK: interrupts runs at many times, and prints the leaked resources as JSON.

It runs as PID 1 of new user and PID namespaces, so every other process belongs to a run.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from pqlab import Experiment
from pqlab.config.runner_binary import find_executable
from pqlab.execution.plan import build_assignment, build_plan, get_all_sample_ranges

EXPERIMENT_PATH = Path(__file__).parents[1] / "experiments/unfinished_transfer.toml"
NAMESPACE_LIMIT_PATH = Path("/proc/sys/user/max_net_namespaces")
# From the runner's start, through the setup of its lanes, to the middle of its transfers.
KILL_DELAYS_S = [0.005 * 1.5**exponent for exponent in range(16)]

link = sys.argv[1]
initial_interfaces = set(socket.if_nameindex())


def list_processes():
    """Reaps exited children, and returns the command line of every other process."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    command_lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.parent.name != "1":
                command_lines.append(path.read_text().replace("\0", " ").strip())
    return command_lines


def has_network_namespaces():
    """The limit also counts unnamed namespaces, so with a limit of 1 `unshare` detects any."""
    NAMESPACE_LIMIT_PATH.write_text("1")
    process = subprocess.run(["unshare", "--net", "true"], stderr=subprocess.DEVNULL)
    NAMESPACE_LIMIT_PATH.write_text("1000")
    return process.returncode != 0


def find_leaks():
    """The processes, namespaces and interfaces that still exist after five seconds."""
    for _ in range(100):
        leaks = list_processes() + ["a network namespace"] * has_network_namespaces()
        if not leaks:
            break
        time.sleep(0.05)
    return leaks + [name for _, name in set(socket.if_nameindex()) - initial_interfaces]


def kill_runner(delay_s):
    with subprocess.Popen(
        [find_executable(), "run"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        process.stdin.writelines(json.dumps(request) + "\n" for request in requests)
        process.stdin.flush()
        time.sleep(delay_s)
        assert process.poll() is None
        process.kill()
    return find_leaks()


def interrupt_pqlab(output_directory, send_signal):
    arguments = ["-m", "pqlab", "run", EXPERIMENT_PATH, "--link", link, "--out", output_directory]
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=sys.stderr, start_new_session=True
    ) as process:
        while not has_link_devices():
            assert process.poll() is None
            time.sleep(0.2)
        time.sleep(2)
        assert has_network_namespaces()
        send_signal(process.pid)
    return find_leaks()


def has_link_devices():
    """Whether a thread of the runner is in a namespace that has a trunk."""
    for path in Path("/proc").glob("[0-9]*/task/*/net/dev"):
        with suppress(OSError):
            if "trunk0" in path.read_text():
                return True
    return False


experiment = Experiment.from_file(EXPERIMENT_PATH).with_settings(link=link)
requests = [
    {"request": "plan", **build_plan(experiment)},
    {"request": "measure", **build_assignment(experiment.cells, get_all_sample_ranges(experiment))},
]
leaks = {f"runner SIGKILL at {delay_s:.3f} s": kill_runner(delay_s) for delay_s in KILL_DELAYS_S}
leaks["SIGKILL"] = interrupt_pqlab("killed", lambda pid: os.kill(pid, signal.SIGKILL))
leaks["SIGINT"] = interrupt_pqlab("interrupted", lambda pid: os.killpg(pid, signal.SIGINT))
print(json.dumps(leaks))
