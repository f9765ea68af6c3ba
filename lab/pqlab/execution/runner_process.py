"""The client side of the runner protocol: one `pqlab-runner run` process for each plan."""

import fcntl
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Literal

from ..config.runner_binary import ErrorEvent, build_exception, find_executable
from ..errors import PqlabError
from .protocol import (
    Assignment,
    EstimateEvent,
    Event,
    FinishedEvent,
    MeasurementEvent,
    Plan,
    PreparedEvent,
)

_PIPE_BYTES = 2**20


class RunnerProcess:
    """A runner that has validated a plan and generated its keys, and awaits requests."""

    prepared_event: PreparedEvent

    def __init__(self, plan: Plan, process: subprocess.Popen[bytes], stderr: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._stderr = process, stderr
        self._stdin, self._stdout = process.stdin, process.stdout
        self._unanswered_count = 0
        with suppress(PermissionError):  # The user's pipe quota is used up; any size works.
            fcntl.fcntl(self._stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._send_request("plan", plan)
        event = self._receive_event()
        if event["event"] != "prepared":
            raise _build_protocol_error("plan", event)
        self.prepared_event = event

    def estimate_assignment(self, assignment: Assignment) -> EstimateEvent:
        self._send_request("estimate", assignment)
        event = self._receive_event()
        if event["event"] != "estimate":
            raise _build_protocol_error("estimate", event)
        return event

    def measure_assignment(
        self,
        assignment: Assignment,
        on_rows: Callable[[bytes], object],
        on_event: Callable[[MeasurementEvent], object] = lambda _: None,
    ) -> FinishedEvent:
        """`on_rows` receives batches of complete JSON lines, unparsed.

        Returns when `assignment` and its extensions are measured.
        """
        self._send_request("measure", assignment)
        self._unanswered_count = 1
        while True:
            event = self._receive_event()
            if event["event"] == "rows":
                json_lines = self._stdout.read(event["byte_count"])
                if len(json_lines) < event["byte_count"]:
                    raise self._wait_for_exception(None)
                on_rows(json_lines)
            elif event["event"] == "started" or event["event"] == "progress":
                on_event(event)
            elif event["event"] == "finished":
                on_event(event)
                self._unanswered_count -= 1
                if not self._unanswered_count:
                    return event
            elif event["event"] == "extended":
                self._unanswered_count -= 1
            else:
                raise _build_protocol_error("measure", event)

    def extend_assignment(self, assignment: Assignment) -> None:
        """Adds samples. Call it from a callback of `measure_assignment`."""
        self._send_request("extend", assignment)
        self._unanswered_count += 1

    def _send_request(
        self, request: Literal["plan", "estimate", "measure", "extend"], body: Plan | Assignment
    ) -> None:
        try:
            self._stdin.write(json.dumps({"request": request, **body}).encode() + b"\n")
            self._stdin.flush()
        except BrokenPipeError:  # The next read reports why the runner exited.
            with suppress(BrokenPipeError):  # Discards the buffered request.
                self._stdin.close()

    def _receive_event(self) -> Event:
        line = self._stdout.readline()
        if not line.endswith(b"\n"):
            raise self._wait_for_exception(None)
        event: Event = json.loads(line)
        if event["event"] == "error":
            raise self._wait_for_exception(event)
        return event

    def _wait_for_exception(self, error: ErrorEvent | None) -> BaseException:
        exit_code = self._process.wait()
        self._stderr.seek(0)
        return build_exception(exit_code, error, self._stderr.read())


def _build_protocol_error(request: str, event: Event) -> PqlabError:
    return PqlabError(
        f"pqlab-runner answered the request `{request}` with the event `{event['event']}`;"
        " reinstall pqlab, so that both programs have the same version"
    )


@contextmanager
def start_runner(plan: Plan) -> Iterator[RunnerProcess]:
    """The runner exits when its input closes: on leaving the context, or if this process dies."""
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            [find_executable(), "run"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
        ) as process,
    ):
        yield RunnerProcess(plan, process, stderr)
