"""Runs every measurement once: on this machine if it has netem, and otherwise in the guest."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS_DIRECTORY = Path(__file__).parent / "guest_scripts"
JOB_TIMEOUT_S = 1800
PYTHON_PATH = sys.executable
UNPRIVILEGED_PREFIX = ["unshare", "--map-user=1000", "--map-group=1000"]
PID_NAMESPACE_PREFIX = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def build_link_steps(link):
    """The steps that run on both links."""

    def build_datagram_argv(flags, *trains):
        shell_argv = [PYTHON_PATH, "-m", "pqlab", "shell", "--link", link, *flags.split()]
        return [
            *shell_argv,
            "--",
            PYTHON_PATH,
            "-S",
            SCRIPTS_DIRECTORY / "send_datagrams.py",
            *trains,
        ]

    slow_link_flags = "--rtt 800ms --bandwidth 100kbit"
    lossy_link_flags = "--rtt 200ms --loss 30% --jitter 40ms"
    steps = {
        name: [PYTHON_PATH, SCRIPTS_DIRECTORY / "measure.py", link, name]
        for name in ["deterministic", "queues", "queue_race", "stochastic", "large_bdp"]
    } | {
        "packet_queue": build_datagram_argv(
            f"{slow_link_flags} --queue 3", "20,1250,0", "20,125,0", "100,125,20"
        ),
        "time_queue": build_datagram_argv(
            f"{slow_link_flags} --queue 500ms", "20,1250,0", "70,125,0", "100,125,20"
        ),
        "seed_1": build_datagram_argv(f"{lossy_link_flags} --seed 1", "150,100,0"),
        "seed_1_repeated": build_datagram_argv(f"{lossy_link_flags} --seed 1", "150,100,1"),
        "seed_2": build_datagram_argv(f"{lossy_link_flags} --seed 2", "150,100,0"),
    }
    return {f"{link}_{name}": argv for name, argv in steps.items()}


# Each job is one boot of the guest, and maps step names to commands. The longest come first.
JOBS = {
    "netem": build_link_steps("netem"),
    "userspace": build_link_steps("userspace"),
    "lifecycle": {
        "netem_lane_reuse": [PYTHON_PATH, SCRIPTS_DIRECTORY / "measure.py", "netem", "lane_reuse"],
        "auto_link": [PYTHON_PATH, SCRIPTS_DIRECTORY / "measure.py", "auto", "rtt_400ms"],
        "doctor": [*UNPRIVILEGED_PREFIX, PYTHON_PATH, "-m", "pqlab", "doctor"],
        "link_script": [
            *UNPRIVILEGED_PREFIX,
            *[ROOT / "netns/scripts/link.sh", "delay 50ms rate 1mbit"],
            *[PYTHON_PATH, SCRIPTS_DIRECTORY / "round_trip.py"],
        ],
        "concurrent_runs": [
            *UNPRIVILEGED_PREFIX,
            "sh",
            SCRIPTS_DIRECTORY / "concurrent_runs.sh",
            PYTHON_PATH,
        ],
        "interrupt": [
            *PID_NAMESPACE_PREFIX,
            PYTHON_PATH,
            SCRIPTS_DIRECTORY / "interrupt.py",
            "netem",
        ],
    },
    "gigabit": {"gigabit": ["sh", SCRIPTS_DIRECTORY / "gigabit.sh", PYTHON_PATH]},
}


class Measurements:
    """The output of each step. Reading a step that failed fails only the calling test."""

    def __init__(self, directory):
        self.directory = directory

    def read_stdout(self, step):
        (job,) = (job for job, steps in JOBS.items() if step in steps)
        if not (self.directory / f"{step}.exit_code").exists():
            job_log = (self.directory / f"{job}.log").read_text()
            pytest.fail(f"job {job} ended before step {step} finished: {job_log}", pytrace=False)
        exit_code, stdout, stderr = (
            (self.directory / f"{step}.{suffix}").read_text()
            for suffix in ["exit_code", "stdout", "stderr"]
        )
        if exit_code != "0":
            pytest.fail(f"step {step} exited with {exit_code}: {stdout}{stderr}", pytrace=False)
        return stdout

    def get_directory(self, step):
        self.read_stdout(step)
        return self.directory / step

    def read_samples(self, link, experiment):
        results_directory = self.get_directory(f"{link}_{experiment}") / experiment
        return pd.read_parquet(results_directory / "samples.parquet")

    def read_trains(self, link, name):
        return [json.loads(line) for line in self.read_stdout(f"{link}_{name}").splitlines()]


def has_netem():
    command = "PATH=$PATH:/usr/sbin:/sbin tc qdisc add dev lo root netem"
    argv = ["unshare", "--map-root-user", "--net", "sh", "-c", command]
    return subprocess.run(argv, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def measurements(tmp_path_factory):
    directory = tmp_path_factory.mktemp("measurements")
    has_host_netem = has_netem()
    guest_prefix = [] if has_host_netem else [ROOT / "tools/guest/run", directory]

    def run_job(job):
        steps_json = json.dumps(JOBS[job], default=str)
        argv = [
            *guest_prefix,
            PYTHON_PATH,
            SCRIPTS_DIRECTORY / "run_steps.py",
            directory,
            steps_json,
        ]
        with (directory / f"{job}.log").open("w") as log:
            try:
                subprocess.run(argv, stdout=log, stderr=log, timeout=JOB_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                log.write(f"timed out after {JOB_TIMEOUT_S} s")

    # Only guests, whose clocks count instructions, can run concurrently without adding lag.
    with ThreadPoolExecutor(1 if has_host_netem else len(os.sched_getaffinity(0))) as executor:
        list(executor.map(run_job, JOBS))
    return Measurements(directory)
