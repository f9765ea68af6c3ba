"""The runner's `certs`, `serve` and `fetch`, for the endpoint and interoperability tests."""

import json
import os
import queue
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pqlab.config.runner_binary import find_executable

TIMEOUT_S = 120
"""The timeout of every blocking call in a test."""


def format_flags(**flag_values):
    """Formats `a_b=1` as `--a-b=1` and True as a switch, and omits None and False."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in flag_values.items()
        if value is not None and value is not False
    ]


def build_environment(key_log):
    return os.environ | {"SSLKEYLOGFILE": str(key_log or "")}


def run_subcommand(*arguments, key_log=None, **flag_values):
    """Returns the JSON line that a subcommand prints, which may be an error event."""
    process_result = subprocess.run(
        [find_executable(), *arguments, *format_flags(**flag_values)],
        env=build_environment(key_log),
        capture_output=True,
        timeout=TIMEOUT_S,
    )
    assert process_result.stdout, process_result.stderr
    event = json.loads(process_result.stdout)
    assert process_result.returncode == (2 if event["event"] == "error" else 0)
    return event


def run_server_expecting_error(**flag_values):
    """Returns the error line of a server that fails to start."""
    argv = [find_executable(), "serve", *format_flags(**flag_values)]
    process_result = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (process_result.returncode, process_result.stdout) == (2, "")
    (line,) = process_result.stderr.splitlines()
    return line


def run_fetch(port, path, ca, **flag_values):
    flag_values.setdefault("handshake_timeout", TIMEOUT_S)
    return run_subcommand(
        "fetch", f"https://localhost:{port}{path}", ca=ca, address="127.0.0.1", **flag_values
    )


@dataclass(frozen=True)
class PemFiles:
    ca: Path
    chain: Path
    key: Path
    ocsp: Path | None = None

    @property
    def identity(self):
        return {"chain": self.chain, "key": self.key}


def issue_certificates(directory, signature, **flag_values):
    event = run_subcommand("certs", out=directory, signature=signature, ocsp=True, **flag_values)
    assert event["event"] == "issued", event
    return PemFiles(*(directory / name for name in ("ca.pem", "chain.pem", "key.pem", "ocsp.der")))


class ChildProcess:
    """A subprocess whose stdout and stderr are read line by line."""

    def __init__(self, argv, **popen_options):
        self.process = subprocess.Popen(
            list(map(str, argv)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **popen_options,
        )
        self.output = b""
        self._line_queue = queue.Queue()
        self._reader_thread = threading.Thread(target=self._read_lines)
        self._reader_thread.start()

    def _read_lines(self):
        for line in self.process.stdout:
            self.output += line
            self._line_queue.put(line)
        self._line_queue.put(None)

    def wait_for_line(self, expected_text=""):
        while (line := self._line_queue.get(timeout=TIMEOUT_S)) is not None:
            if expected_text.encode() in line:
                return line.decode(errors="replace")
        raise AssertionError(
            f"the process exited without printing {expected_text!r}: {self.output[-2000:]}"
        )

    def write_stdin(self, input_bytes):
        self.process.stdin.write(input_bytes)
        self.process.stdin.flush()

    def wait_for_exit(self):
        """Returns the exit code, after all output has been read."""
        self._reader_thread.join(TIMEOUT_S)
        return self.process.wait(TIMEOUT_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
            self._reader_thread.join()


class ServerProcess(ChildProcess):
    def read_report(self):
        """Returns the JSON line of the next connection that ends."""
        return json.loads(self.wait_for_line())


@contextmanager
def start_server(pem_files, key_log=None, prefix=(), **flag_values):
    flag_values = (
        {"port": 0, "verbose": True, "handshake_timeout": TIMEOUT_S}
        | pem_files.identity
        | flag_values
    )
    argv = [*prefix, find_executable(), "serve", *format_flags(**flag_values)]
    with ServerProcess(argv, env=build_environment(key_log)) as server:
        server.listening_event = json.loads(server.wait_for_line('"listening"'))
        server.port = server.listening_event["port"]
        yield server
