"""Measures what post-quantum TLS 1.3 costs, with real packets on emulated networks.

>>> results = pqlab.compare("classical", "hybrid", rtt="35ms", size=[0, "50KiB"])
>>> results.summary
"""

# `api` imports the package `trace`, so the function of that name is bound after it and wins.
from .api import PAPER, compare, comparison, estimate, load, run, trace
from .config.experiment import Experiment
from .errors import InputError, MachineError, PqlabError
from .storage.results import Results
from .trace.result import Trace
from .version import __version__ as __version__
lazy from .execution.job import Estimate

__all__ = [
    "PAPER",
    "Estimate",
    "Experiment",
    "InputError",
    "MachineError",
    "PqlabError",
    "Results",
    "Trace",
    "compare",
    "comparison",
    "estimate",
    "load",
    "run",
    "trace",
]
