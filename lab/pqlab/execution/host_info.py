"""The description of the measuring host in run.json."""

import os
import platform
import re
from pathlib import Path
from typing import TypedDict

from ..config.catalog import get_catalog
from ..version import __version__


class HostInfo(TypedDict):
    versions: dict[str, str]
    cpu: str
    cpu_class: str | None
    cores: int


def get_host_info() -> HostInfo:
    catalog = get_catalog()
    return {
        "versions": {"pqlab": __version__, **catalog["versions"], "linux": platform.release()},
        "cpu": read_cpu_model(),
        "cpu_class": catalog["cpu_class"],
        "cores": len(os.sched_getaffinity(0)),
    }


def read_cpu_model() -> str:
    # On Arm, /proc/cpuinfo has no model name, only the implementer and part numbers.
    cpuinfo = Path("/proc/cpuinfo").read_text(errors="replace")
    cpuinfo_fields = dict(
        re.findall(r"^(model name|CPU implementer|CPU part)\s*: (.+)$", cpuinfo, re.MULTILINE)
    )
    arm_fields = (f"{name} {value}" for name, value in cpuinfo_fields.items())
    return str(cpuinfo_fields.get("model name") or ", ".join([platform.machine(), *arm_fields]))
