"""measure.py LINK EXPERIMENT: runs ../experiments/EXPERIMENT.toml into ./EXPERIMENT."""

import sys
from pathlib import Path

import pqlab

link, experiment_name = sys.argv[1:]
experiment_path = Path(__file__).parents[1] / "experiments" / f"{experiment_name}.toml"
pqlab.run(experiment_path, experiment_name, link=link, report=False, progress=False)
