"""Checks this machine's capabilities, and gives a fix for each one that is missing."""

import math
import os
import resource
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.catalog import get_catalog
from ..config.runner_binary import find_executable, run_subcommand
from ..errors import MachineError

PROBE_RTT_MS, PROBE_BANDWIDTH_MBIT, PROBE_LOSS_PCT = 20, 50, 5
# Each open connection uses two file descriptors.
_MIN_OPEN_FILES, _RECOMMENDED_OPEN_FILES = 256, 8192
# The /proc/cpuinfo flags, on x86-64 and Arm, that the optimised kernels use.
_CPU_FEATURES = ("aes", "vaes", "pmull", "sha_ni", "sha2", "bmi2", "adx", "avx2", "avx512ifma")


@dataclass(frozen=True)
class CheckResult:
    name: str
    passed: bool
    """False only if pqlab cannot measure. A check that passed may still have a `fix`."""
    detail: str
    fix: str | None = None


def run_checks() -> list[CheckResult]:
    """Takes a few seconds, since it measures each available link."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    return [*_check_network(), check_open_file_limit(hard_limit), _check_cpu()]


def _check_network() -> Iterator[CheckResult]:
    if not _is_program_installed("ip"):
        yield CheckResult("iproute2", False, "the program ip was not found", "install iproute2")
        return
    executable = Path(find_executable())
    probe_flags = [
        f"--rtt-ms={PROBE_RTT_MS}",
        f"--bandwidth-mbit={PROBE_BANDWIDTH_MBIT}",
        f"--loss-pct={PROBE_LOSS_PCT}",
    ]
    try:
        kernel_features, *link_probes = run_subcommand(["probe", *probe_flags])
    except MachineError as error:
        yield CheckResult("namespaces", False, str(error), get_namespace_fix(Path("/"), executable))
        return
    yield CheckResult("namespaces", True, "can be created and joined by veth")
    yield _check_netem(kernel_features["netem"])
    yield check_congestion_controls(kernel_features["congestion_controls"])
    yield from map(check_link, link_probes)
    yield _check_priority(kernel_features["realtime"])


def _is_program_installed(program: str) -> bool:
    search_path = os.environ.get("PATH", os.defpath)
    return shutil.which(program, path=f"{search_path}:/usr/sbin:/sbin") is not None


def get_namespace_fix(root_directory: Path, executable: Path) -> str:
    """How to let `executable` create namespaces on the system mounted at `root_directory`."""

    def read_sysctl(name: str) -> str | None:
        path = root_directory / "proc/sys" / name.replace(".", "/")
        return path.read_text().strip() if os.access(path, os.R_OK) else None

    # A container also shows its host's sysctls, but its own restrictions apply first.
    if (root_directory / ".dockerenv").exists() or (root_directory / "run/.containerenv").exists():
        return (
            "Docker's default profile forbids namespaces and their settings; start the container"
            " with --cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add NET_RAW --cap-add SYS_NICE"
            " --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
            " (for Podman, unmask=ALL replaces the last option)"
        )
    for name, suggested_value in [
        ("user.max_user_namespaces", 1000),
        ("user.max_net_namespaces", 1000),
        ("kernel.unprivileged_userns_clone", 1),
    ]:
        if read_sysctl(name) == "0":
            return f"namespaces are disabled; run `sudo sysctl {name}={suggested_value}`"
    if read_sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
        apparmor_profile = (
            f'profile pqlab "{executable.resolve()}" flags=(unconfined) {{ userns, }}'
        )
        return (
            "AppArmor denies user namespaces to programs without a profile; put the line"
            f" `abi <abi/4.0>, {apparmor_profile}` in /etc/apparmor.d/pqlab,"
            " and run `sudo apparmor_parser -r /etc/apparmor.d/pqlab`"
        )
    return (
        "run `sudo modprobe veth`, or run pqlab as root; the kernel needs network namespaces,"
        " veth and packet sockets, so on Windows use WSL 2"
    )


def _check_netem(is_available: bool) -> CheckResult:
    default_link_note = "the default is the userspace link"
    if is_available:
        return CheckResult("netem", True, f"available with --link netem; {default_link_note}")
    cause, fix = (
        ("not in this kernel", "for --link netem, try `sudo modprobe sch_netem`")
        if _is_program_installed("tc")
        else ("the program tc was not found", "for netem and jitter, install tc (iproute-tc)")
    )
    return CheckResult(
        "netem", True, f"{cause}; {default_link_note}, which does not need netem", fix
    )


def check_congestion_controls(available_names: list[str]) -> CheckResult:
    spec = get_catalog()["axes"]["congestion_control"]
    missing_names = [name for name in spec["choices"] if name not in available_names]
    detail = ", ".join(available_names) + "".join(f"; no {name}" for name in missing_names)
    module_names = " ".join(f"tcp_{name}" for name in missing_names)
    fix = f"run `sudo modprobe -a {module_names}`" if missing_names else None
    return CheckResult("congestion controls", spec["default"] in available_names, detail, fix)


def check_link(link_probe: Mapping[str, Any]) -> CheckResult:
    """Compares the round-trip time, rate and loss that a probe measured with those configured."""
    name = f"{link_probe['link']} link"
    rtt_ms, rate_mbit, sent_count = (
        link_probe["rtt_ms"],
        link_probe["bandwidth_mbit"],
        link_probe["sent"],
    )
    if rtt_ms is None or rate_mbit is None:
        return CheckResult(name, False, "no datagram was returned", "try the other --link")
    loss_pct = 100 * link_probe["lost"] / sent_count
    # Five standard deviations: a correct link fails about once in a million checks.
    loss_tolerance_pct = 5 * math.sqrt(PROBE_LOSS_PCT * (100 - PROBE_LOSS_PCT) / sent_count)
    has_passed = (
        math.isclose(rtt_ms, PROBE_RTT_MS, rel_tol=0.05)
        and math.isclose(rate_mbit, PROBE_BANDWIDTH_MBIT, rel_tol=0.05)
        and abs(loss_pct - PROBE_LOSS_PCT) <= loss_tolerance_pct
    )
    detail = (
        f"round trip {rtt_ms:.2f} ms (expected {PROBE_RTT_MS}),"
        f" rate {rate_mbit:.1f} Mbit (expected {PROBE_BANDWIDTH_MBIT}),"
        f" loss {loss_pct:.1f}% of {sent_count:,} (expected {PROBE_LOSS_PCT}%)"
    )
    fix = "scheduling latency is too high; stop other busy programs, or give pqlab dedicated cores"
    return CheckResult(name, has_passed, detail, None if has_passed else fix)


def _check_priority(is_realtime: bool) -> CheckResult:
    if is_realtime:
        return CheckResult("priority", True, "real-time")
    return CheckResult(
        "priority",
        True,
        "normal, so other busy programs will slow a run",
        "for real-time priority, add `YOUR_USER - rtprio 2` to /etc/security/limits.conf"
        " and log in again",
    )


def check_open_file_limit(hard_limit: int) -> CheckResult:
    if hard_limit >= _RECOMMENDED_OPEN_FILES:
        return CheckResult("open files", True, f"up to {hard_limit:,}")
    return CheckResult(
        "open files",
        hard_limit >= _MIN_OPEN_FILES,
        f"only {hard_limit:,}, and each open connection uses two",
        "add `YOUR_USER hard nofile 65536` to /etc/security/limits.conf and log in again"
        " (for Docker, --ulimit nofile=65536)",
    )


def _check_cpu() -> CheckResult:
    cpuinfo_tokens = set(Path("/proc/cpuinfo").read_text(errors="replace").split())
    cpu_features = [name for name in _CPU_FEATURES if name in cpuinfo_tokens]
    catalog = get_catalog()
    details = [f"{len(os.sched_getaffinity(0))} usable", " ".join(cpu_features) or "no fast paths"]
    if catalog["cpu_class"]:
        details.append(f"measures only on the cores of class {catalog['cpu_class']}")
    if unavailable_kernels := [
        entry["name"] for entry in catalog["kernels"] if not entry["available"]
    ]:
        details.append(f"cannot run the kernels {', '.join(unavailable_kernels)}")
    fix = (
        None if "aes" in cpu_features else "in a virtual machine, pass the host's CPU model through"
    )
    return CheckResult("CPUs", True, "; ".join(details), fix)
