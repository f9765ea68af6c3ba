"""Distributes a sweep over a Dask cluster.

The sweep is split into partitions of whole comparison groups, so cells that are compared are
interleaved on one machine. A partition is one task, and its result is one Parquet part, so Dask can
run it again if its worker is lost. Each worker has one task at a time; the other partitions wait
here, where they can be split again when workers join.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..config.experiment import Experiment
from ..config.sweep import Cell
from ..errors import InputError, MachineError
from ..storage.provenance import Provenance, find_host_difference
from ..storage.sample_store import SampleStore
from ..version import __version__
from .executors import Round
from .host_info import HostInfo, get_host_info
from .plan import SampleRanges, build_assignment, build_plan, count_samples, get_all_sample_ranges
from .progress import ProgressDisplay
from .protocol import EstimateEvent, PreparedEvent
from .recorder import EventRecorder
lazy from . import cluster_worker

try:
    import distributed
except ImportError:
    raise MachineError("--scheduler needs Dask: pip install 'pqlab[cluster]'") from None

_CONNECT_TIMEOUT_S = 10
_WORKER_POLL_INTERVAL_S = 0.5
_TARGET_PARTITION_SAMPLES = 50_000
_MIN_PARTITIONS_PER_WORKER = 2


class ClusterExecutor:
    def __init__(self, scheduler_address: str, display: ProgressDisplay) -> None:
        try:
            self._client = distributed.Client(
                scheduler_address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler: cannot reach {scheduler_address}: {error}") from None
        self._display = display
        self._hosts: dict[str, HostInfo | str] = {}
        """By worker address: its host, or why pqlab cannot run there."""
        self._excluded_addresses: set[str] = set()

    def close(self) -> None:
        self._client.close()

    def list_hosts(self) -> list[HostInfo]:
        """The type of host with the most workers comes first."""
        if not self._client.nthreads():
            self._display.print_message("Waiting for a worker to join the cluster.")
            self._client.wait_for_workers(1)
        worker_hosts = self._poll_workers().values()
        hosts = sorted((host for host in worker_hosts if not isinstance(host, str)), key=str)
        if not hosts:
            raise MachineError(
                f"no worker is usable: {min(map(str, worker_hosts), default='all left')}"
            )
        host_types: list[list[HostInfo]] = []
        for host in hosts:
            matching_groups = (
                host_group for host_group in host_types if not _find_mismatch(host_group[0], host)
            )
            if (matching_group := next(matching_groups, None)) is None:
                host_types.append([host])
            else:
                matching_group.append(host)
        return [matching_group[0] for matching_group in sorted(host_types, key=len, reverse=True)]

    def prepare_run(self, experiment: Experiment, host: HostInfo) -> PreparedEvent:
        self._experiment, self._host = experiment, host
        prepared_event, self._full_estimate = self._prepare_run_on_worker(
            get_all_sample_ranges(experiment)
        )
        return prepared_event

    def estimate_duration(self, sample_ranges: SampleRanges) -> EstimateEvent:
        estimate = self._full_estimate
        if sample_ranges != get_all_sample_ranges(self._experiment):
            _, estimate = self._prepare_run_on_worker(sample_ranges)
        group_count = len({self._experiment.comparison_groups[cell] for cell in sample_ranges})
        parallel_worker_count = max(1, min(len(self._list_matching_workers()), group_count))
        return {**estimate, "wall_s": estimate["wall_s"] / parallel_worker_count}

    def measure_samples(
        self,
        sample_round: Round,
        store: SampleStore,
        provenance: Provenance,
        recorder: EventRecorder,
    ) -> None:
        sample_ranges = sample_round.sample_ranges
        start_time, stored_count, total_count = time.monotonic(), 0, count_samples(sample_ranges)
        for partition, result in self._run_partitions(sample_ranges, provenance):
            store.write_part(result.parquet)
            recorder.metadata_writer.record_worker(result.worker_name, result.host)
            for event in result.events:
                recorder.handle_event(event)
            recorder.metadata_writer.write_metadata()
            stored_count += count_samples(partition)
            completed_fraction = stored_count / total_count
            remaining_s = (time.monotonic() - start_time) * (1 / completed_fraction - 1)
            self._display.update_progress(completed_fraction, remaining_s)

    def _run_partitions(
        self, sample_ranges: SampleRanges, provenance: Provenance
    ) -> Iterator[tuple[SampleRanges, cluster_worker.PartitionResult]]:
        pending_partitions = deque([sample_ranges])
        running_tasks: dict[str, tuple[distributed.Future, SampleRanges]] = {}
        completion_event = threading.Event()
        previous_worker_count = -1
        while pending_partitions or running_tasks:
            addresses = self._list_matching_workers()
            self._report_excluded_workers()
            if len(addresses) > previous_worker_count:
                remaining_ranges = {**partition for partition in pending_partitions}
                cell_groups = self._experiment.comparison_groups
                pending_partitions = deque(
                    partition_cells(remaining_ranges, cell_groups, len(addresses))
                )
            if not addresses and previous_worker_count:
                self._display.print_message("Waiting for a matching worker to join the cluster.")
            previous_worker_count = len(addresses)
            for address in addresses:
                if pending_partitions and address not in running_tasks:
                    partition = pending_partitions.popleft()
                    task_arguments = self._build_request(partition), list(partition), provenance
                    future = self._submit_task(
                        [address], cluster_worker.measure_partition, *task_arguments
                    )
                    future.add_done_callback(lambda _: completion_event.set())
                    running_tasks[address] = future, partition
            completion_event.wait(_WORKER_POLL_INTERVAL_S)
            completion_event.clear()
            for address in [
                address for address, (future, _) in running_tasks.items() if future.done()
            ]:
                future, partition = running_tasks.pop(address)
                try:
                    with _convert_cluster_errors():
                        result = future.result()
                except cluster_worker.HostMismatchError:
                    self._hosts.pop(address, None)  # Another host may have taken the address.
                    pending_partitions.append(partition)
                else:
                    yield partition, result

    def _prepare_run_on_worker(
        self, sample_ranges: SampleRanges
    ) -> tuple[PreparedEvent, EstimateEvent]:
        request = self._build_request(sample_ranges)
        future = self._submit_task(
            self._list_matching_workers(), cluster_worker.prepare_plan, request
        )
        with _convert_cluster_errors():
            prepared_event, estimate = future.result()
        return prepared_event, estimate

    def _build_request(self, sample_ranges: SampleRanges) -> cluster_worker.WorkerRequest:
        cells = list(sample_ranges)
        return cluster_worker.WorkerRequest(
            build_plan(self._experiment, cells),
            build_assignment(cells, sample_ranges),
            self._host,
            {file.path: file.stored_name for file in self._experiment.certificate_files},
        )

    def _submit_task(
        self, addresses: list[str], function: object, *task_arguments: object
    ) -> distributed.Future:
        """If these workers are lost, Dask uses any other, so each task validates its own host."""
        return self._client.submit(
            function, *task_arguments, pure=False, workers=addresses, allow_other_workers=True
        )

    def _poll_workers(self) -> dict[str, HostInfo | str]:
        """The host of each current worker, by address. Only new workers are queried."""
        with _convert_cluster_errors():
            addresses = list(self._client.nthreads())
            self._hosts = {key: host for key, host in self._hosts.items() if key in addresses}
            if new_addresses := [address for address in addresses if address not in self._hosts]:
                host_replies = self._client.run(
                    get_host_info, workers=new_addresses, on_error="return"
                )
                self._hosts |= {
                    address: _validate_host_reply(reply) for address, reply in host_replies.items()
                }
        return self._hosts

    def _list_matching_workers(self) -> list[str]:
        hosts = self._poll_workers()
        return [address for address, host in hosts.items() if not _find_mismatch(self._host, host)]

    def _report_excluded_workers(self) -> None:
        for address, host in self._hosts.items():
            mismatch_reason = _find_mismatch(self._host, host)
            if mismatch_reason and address not in self._excluded_addresses:
                self._excluded_addresses.add(address)
                self._display.print_message(f"Worker {address} is not used: {mismatch_reason}.")


def _validate_host_reply(reply: HostInfo | BaseException) -> HostInfo | str:
    if isinstance(reply, BaseException):
        return f"pqlab {__version__} does not run on the worker ({reply}); install it there"
    if (version := reply["versions"]["pqlab"]) != __version__:
        return f"the worker has pqlab {version}; install {__version__} there"
    return reply


def _find_mismatch(expected_host: HostInfo, host: HostInfo | str) -> str | None:
    if isinstance(host, str):
        return host
    return find_host_difference(expected_host, host, ("in this run", "on the worker"))


def partition_cells(
    sample_ranges: SampleRanges, comparison_groups: Mapping[Cell, int], worker_count: int
) -> list[SampleRanges]:
    """Assigns whole groups round-robin, so that each partition mixes cheap and costly cells."""
    cells_by_group: dict[int, list[Cell]] = {}
    for cell in sample_ranges:
        cells_by_group.setdefault(comparison_groups[cell], []).append(cell)
    cell_groups = list(cells_by_group.values())
    partition_count = max(
        worker_count * _MIN_PARTITIONS_PER_WORKER,
        math.ceil(count_samples(sample_ranges) / _TARGET_PARTITION_SAMPLES),
    )
    return [
        {
            cell: sample_ranges[cell]
            for group in cell_groups[index::partition_count]
            for cell in group
        }
        for index in range(min(partition_count, len(cell_groups)))
    ]


@contextmanager
def _convert_cluster_errors() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise MachineError("every worker that ran one partition of the sweep was lost") from None
    except distributed.CancelledError, distributed.comm.CommClosedError:
        raise MachineError("the scheduler was lost, or cancelled the sweep") from None
    except ModuleNotFoundError as error:
        raise MachineError(f"install pqlab on the scheduler and every worker: {error}") from None
