import re
import subprocess
import sys
from pathlib import Path

import pytest

from pqlab.execution import doctor

VALID_PROBE_RESULT = {
    "link": "userspace",
    "rtt_ms": 20.05,
    "bandwidth_mbit": 50.0,
    "sent": 1600,
    "lost": 80,
}


def run_doctor(*argv_prefix):
    argv = [*argv_prefix, sys.executable, "-m", "pqlab", "doctor"]
    return subprocess.run(argv, capture_output=True, text=True, timeout=60)


def test_doctor_reports_measured_rtt_and_loss_of_userspace_link():
    stdout = run_doctor().stdout
    for name in ["namespaces", "netem", "congestion controls", "priority", "open files", "CPUs"]:
        assert re.search(f"^ok +{name}: ", stdout, re.MULTILINE), stdout
    link_line_pattern = (
        r"userspace link: round trip ([\d.]+) ms .* rate [\d.]+ Mbit .* loss ([\d.]+)%"
    )
    rtt_ms, loss_pct = map(float, re.search(link_line_pattern, stdout).groups())
    # Load can only increase the round-trip time.
    assert rtt_ms >= doctor.PROBE_RTT_MS
    assert 2 < loss_pct < 8


def test_doctor_fails_and_prints_fix_when_namespaces_are_unavailable():
    # The limit is set inside the test's own user namespace, so the host's is unchanged.
    script = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'
    process = run_doctor("unshare", "--map-root-user", "sh", "-c", script, "-")
    assert process.returncode == 3
    assert re.search(
        r"FAIL namespaces: cannot create network namespaces.*\n +Fix: ", process.stdout
    )


APPARMOR_FILES = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}


@pytest.mark.parametrize(
    ("contents_by_path", "expected_fix"),
    [
        (APPARMOR_FILES, 'profile pqlab "/opt/my lab/pqlab-runner" flags=(unconfined) { userns, }'),
        (APPARMOR_FILES | {".dockerenv": ""}, "--cap-add SYS_ADMIN"),
        ({"run/.containerenv": ""}, "unmask=ALL"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl user.max_user_namespaces=1000"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone=1"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "0\n"}, "modprobe veth"),
    ],
)
def test_namespace_fix_depends_on_the_cause(tmp_path, contents_by_path, expected_fix):
    for name, text in contents_by_path.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert expected_fix in doctor.get_namespace_fix(tmp_path, Path("/opt/my lab/pqlab-runner"))


@pytest.mark.parametrize(
    "probe_overrides",
    [{"rtt_ms": 22.0}, {"rtt_ms": None}, {"bandwidth_mbit": 45.0}, {"lost": 0}, {"lost": 160}],
)
def test_link_check_fails_outside_its_tolerance(probe_overrides):
    assert doctor.check_link(VALID_PROBE_RESULT).passed
    check_result = doctor.check_link(VALID_PROBE_RESULT | probe_overrides)
    assert not check_result.passed and check_result.fix


def test_only_the_default_congestion_control_is_required():
    result_without_bbr = doctor.check_congestion_controls(["cubic", "reno"])
    assert result_without_bbr.passed and "modprobe -a tcp_bbr" in result_without_bbr.fix
    assert not doctor.check_congestion_controls(["reno", "bbr"]).passed


def test_open_file_limit_check_returns_fix_for_low_limit():
    check_results = [
        doctor.check_open_file_limit(open_file_limit) for open_file_limit in (100, 1024, 65536)
    ]
    assert [(check_result.passed, bool(check_result.fix)) for check_result in check_results] == [
        (False, True),
        (True, True),
        (True, False),
    ]
