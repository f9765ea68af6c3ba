"""Checks pqlab's numbers against real netem, the paper and one connection at a time."""

from ..checks import run_sections
from . import busy, lag, netem, paper, precision, resolution

run_sections(
    __doc__,
    {
        "clean": netem.check_loss_free_links,
        "lossy": netem.check_lossy_links,
        "resolution": resolution.check_resolution,
        "arithmetic": resolution.check_arithmetic,
        "lag": lag.check_lag_tolerance,
        "load": lag.check_against_light_load,
        "busy": busy.check_busy_machine,
        "paper": paper.check_paper_reproduction,
        "loss-free-count": precision.check_loss_free_connections,
        "lossy-count": precision.check_lossy_connections,
    },
)
