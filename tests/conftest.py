"""Fixtures that all test directories share. They use the real runner."""

import signal
import subprocess
import sys

import pytest

# A shell's background job ignores SIGINT, which every program that the tests start would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


class CommandLine:
    """Runs `pqlab` with `directory` as its working directory."""

    def __init__(self, directory):
        self.directory = directory

    def build_argv(self, *arguments):
        return [sys.executable, "-m", "pqlab", *map(str, arguments)]

    def __call__(self, *arguments, exit_code=0, env=None):
        process = subprocess.run(
            self.build_argv(*arguments),
            cwd=self.directory,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == exit_code, process.stdout + process.stderr
        return process

    def run_expecting_error(self, *arguments, exit_code=2):
        """Returns the command's standard error, which must be one line."""
        (line,) = self(*arguments, exit_code=exit_code).stderr.splitlines()
        return line

    def start_process(self, *arguments):
        """The caller must end the process."""
        return subprocess.Popen(
            self.build_argv(*arguments),
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
def cli(tmp_path):
    return CommandLine(tmp_path)
