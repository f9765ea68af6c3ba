"""Selecting netem, using it without root, and cleaning up after an interrupted run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pqlab


def assert_no_leaks(interrupt_stdout):
    leaks = json.loads(interrupt_stdout)
    assert {"SIGINT", "SIGKILL"} < leaks.keys()
    assert {scenario: resources for scenario, resources in leaks.items() if resources} == {}


def test_interrupted_netem_run_leaks_no_resources(measurements):
    assert_no_leaks(measurements.read_stdout("interrupt"))


def test_interrupted_userspace_run_leaks_no_resources(tmp_path):
    unshare_argv = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    argv = [*unshare_argv, sys.executable, Path(__file__).parent / "guest_scripts/interrupt.py"]
    assert_no_leaks(subprocess.check_output([*argv, "userspace"], cwd=tmp_path))


@pytest.mark.parametrize("rtt_ms", [400, 700])
def test_concurrent_runs_are_isolated(measurements, rtt_ms):
    samples = pqlab.load(measurements.get_directory("concurrent_runs") / f"rtt_{rtt_ms}ms").samples
    assert set(samples.status) == {"ok"}
    assert samples.handshake_ms.between(2 * rtt_ms, 2.1 * rtt_ms).all()
    assert samples.client_retransmits.sum() + samples.server_retransmits.sum() == 0


def test_run_metadata_and_report_record_netem_link(measurements, cli):
    results_directory = measurements.get_directory("concurrent_runs") / "rtt_400ms"
    cli("report", results_directory)
    assert json.loads((results_directory / "run.json").read_text())["link"] == "netem"
    assert "netem" in (results_directory / "report.html").read_text()


def test_auto_selects_the_userspace_link_on_a_kernel_with_netem(measurements):
    results_directory = measurements.get_directory("auto_link") / "rtt_400ms"
    assert json.loads((results_directory / "run.json").read_text())["link"] == "userspace"


def test_missing_netem_error_suggests_modprobe_and_userspace_link(cli, tmp_path):
    (tmp_path / "tc").write_text("#!/bin/sh\necho Specified qdisc kind is unknown. >&2\nexit 2\n")
    (tmp_path / "tc").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    stderr = cli("compare", "--link", "netem", env=env, exit_code=3).stderr
    assert "modprobe sch_netem" in stderr and "--link userspace" in stderr


def test_doctor_measures_both_links(measurements):
    stdout = measurements.read_stdout("doctor")
    assert re.findall(r"^ok +(\w+) link: ", stdout, re.MULTILINE) == ["userspace", "netem"]


def test_link_script_applies_its_netem_options(measurements):
    round_trips_ms = map(float, measurements.read_stdout("link_script").split())
    # Each direction has 50 ms of delay and 10 ms of serialization.
    assert 120 <= min(round_trips_ms) < 122
