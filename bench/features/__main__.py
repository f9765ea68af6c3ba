"""Times every feature, and prints one table."""

from ..checks import run_sections
from . import commands, engine, extreme_links, links, scaling, sweeps

run_sections(
    __doc__,
    {
        "start": commands.time_startup,
        "pages": commands.time_reports,
        "sweeps": sweeps.time_sweeps,
        "extremes": extreme_links.check_extreme_links,
        "links": links.measure_link_cpu_time,
        "growth": scaling.measure_scaling,
        "kernels": engine.time_kernels,
        "handshakes": engine.time_handshakes,
    },
)
