"""The tasks that run on a Dask worker."""

import threading
from dataclasses import dataclass
from pathlib import Path

import distributed
import pyarrow as pa

from ..config.certificates import CertificateFile
from ..config.sweep import Cell
from ..errors import InputError, MachineError
from ..storage.provenance import Provenance, find_host_difference
from ..storage.sample_store import encode_part
from ..storage.schema import RowParser, build_cell_table
from .host_info import HostInfo, get_host_info
from .protocol import Assignment, EstimateEvent, MeasurementEvent, Plan, PreparedEvent
from .runner_process import start_runner

# A worker may have several threads, but two runners would compete for its cores.
_runner_lock = threading.Lock()


class HostMismatchError(MachineError):
    """Dask ran the task on a worker whose samples must not be pooled with the run's."""


@dataclass(frozen=True)
class WorkerRequest:
    plan: Plan
    assignment: Assignment
    expected_host: HostInfo
    certificate_names: dict[Path, str]
    """The stored name of each certificate file, which is a hash of its contents."""


@dataclass(frozen=True)
class PartitionResult:
    worker_name: str
    host: HostInfo
    parquet: bytes
    events: list[MeasurementEvent]


def prepare_plan(request: WorkerRequest) -> tuple[PreparedEvent, EstimateEvent]:
    _validate_worker(request)
    with _runner_lock, start_runner(request.plan) as runner:
        return runner.prepared_event, runner.estimate_assignment(request.assignment)


def measure_partition(
    request: WorkerRequest, cells: list[Cell], provenance: Provenance
) -> PartitionResult:
    _validate_worker(request)
    worker_name = str(distributed.get_worker().name)
    parser = RowParser(build_cell_table(cells), worker_name)
    row_tables: list[pa.Table] = []
    events: list[MeasurementEvent] = []
    with _runner_lock, start_runner(request.plan) as runner:
        runner.measure_assignment(
            request.assignment,
            on_rows=lambda json_lines: row_tables.append(parser.parse_rows(json_lines)),
            on_event=events.append,
        )
    parquet_bytes = encode_part(pa.concat_tables(row_tables), provenance)
    events = [event for event in events if event["event"] != "progress"]
    return PartitionResult(worker_name, get_host_info(), parquet_bytes, events)


def _validate_worker(request: WorkerRequest) -> None:
    worker_label = f"on worker {distributed.get_worker().name}"
    location_labels = "in this run", worker_label
    if difference := find_host_difference(request.expected_host, get_host_info(), location_labels):
        raise HostMismatchError(difference)
    for path, stored_name in request.certificate_names.items():
        if CertificateFile.from_file(path).stored_name != stored_name:
            raise InputError(f"{path} holds other certificates {worker_label} than on this machine")
