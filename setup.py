"""Builds pqlab-runner into the distribution. Everything else is in pyproject.toml."""

import os
import runpy

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools_rust import RustBin


class AnyPythonWheel(bdist_wheel):
    """The runner is a program and not an extension, so one wheel serves every Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


runner = RustBin(
    "pqlab-runner",
    path="lab/runner/Cargo.toml",
    cargo_manifest_args=["--locked"],
    debug=False,  # An editable install would otherwise measure an unoptimised build.
    env=os.environ | runpy.run_path("tools/build_env.py")["get_build_environment"](),
)

setup(rust_extensions=[runner], cmdclass={"bdist_wheel": AnyPythonWheel})
