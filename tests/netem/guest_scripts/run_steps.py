"""run_steps.py OUTPUT_DIRECTORY STEPS_JSON: runs commands in order, and continues after a failure.

STEPS_JSON maps a step's name to its argv. Each step runs in OUTPUT_DIRECTORY/NAME, with its output
in NAME.stdout and NAME.stderr, and its exit code in NAME.exit_code.
"""

import json
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

# Imports take most of a short step's time in the guest, so Python steps are forked after them.
import pyarrow.parquet  # noqa: F401

import pqlab.cli.app  # noqa: F401


def run_step(directory, argv):
    directory.mkdir()
    os.chdir(directory)
    for descriptor, suffix in [(1, ".stdout"), (2, ".stderr")]:
        with directory.with_suffix(suffix).open("w") as file:
            os.dup2(file.fileno(), descriptor)
    match argv:
        case [sys.executable, "-m", module, *arguments]:
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__")
        case [sys.executable, script, *arguments]:
            sys.argv[1:] = arguments
            runpy.run_path(script, run_name="__main__")
        case _:
            os.execvp(argv[0], argv)


output_directory, steps = Path(sys.argv[1]), json.loads(sys.argv[2])
for name, argv in steps.items():
    process = multiprocessing.get_context("fork").Process(
        target=run_step, args=(output_directory / name, argv)
    )
    process.start()
    process.join()
    (output_directory / f"{name}.exit_code").write_text(str(process.exitcode))
