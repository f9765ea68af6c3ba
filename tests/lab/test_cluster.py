"""A real Dask scheduler and workers on loopback."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import distributed
import pytest

import pqlab
from pqlab import InputError
from pqlab.config.sweep import AXIS_COLUMNS
from pqlab.execution.cluster import partition_cells
from pqlab.execution.plan import count_samples, get_all_sample_ranges


class LoopbackCluster:
    def __init__(self, exit_stack, wait_until):
        self._exit_stack, self._wait_until = exit_stack, wait_until
        self._start_process("scheduler", "--port=0")
        scheduler_file = Path("scheduler.json")
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        self.address = json.loads(scheduler_file.read_text())["address"]
        self._client = exit_stack.enter_context(
            distributed.Client(self.address, set_as_default=False)
        )

    def _start_process(self, role, *arguments):
        argv = [
            *(sys.executable, "-m", f"distributed.cli.dask_{role}", "--no-dashboard"),
            *("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"),
            *("--scheduler-file=scheduler.json", *arguments),
        ]
        process = self._exit_stack.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL))
        self._exit_stack.callback(process.kill)
        return process

    def start_worker(self, name, cpu_model="CPU A"):
        """Returns the process once the worker has joined."""
        preload_path = Path(f"preload_{name}.py")
        preload_path.write_text(
            "from pqlab.execution import host_info\n"
            f"host_info.read_cpu_model = lambda: {cpu_model!r}"
        )
        worker_count = len(self._client.nthreads())
        flags = "--no-nanny", "--nthreads=1", f"--name={name}", f"--preload={preload_path}"
        process = self._start_process("worker", *flags)
        self._wait_until(lambda: len(self._client.nthreads()) > worker_count)
        return process

    def kill_worker(self, process):
        worker_count = len(self._client.nthreads())
        process.kill()
        self._wait_until(lambda: len(self._client.nthreads()) < worker_count)


@pytest.fixture
def cluster(wait_until):
    with ExitStack() as exit_stack:
        yield LoopbackCluster(exit_stack, wait_until)


def has_runner(worker):
    with suppress(FileNotFoundError, ProcessLookupError):
        children_files = Path(f"/proc/{worker.pid}/task").glob("*/children")
        pids = [*path.read_text().split() for path in children_files]
        return any(Path(f"/proc/{pid}/cmdline").read_text().endswith("run\0") for pid in pids)
    return False


def test_distributed_sweep_completes_after_worker_failure(
    cli, cluster, wait_until, read_complete_run
):
    cluster.start_worker("a")
    worker_b = cluster.start_worker("b")
    experiment_keys = {
        "rtt": "200ms",
        "size": [0, 1],
        "initcwnd": [10, 20, 30],
        "baseline": "initcwnd=10",
    }
    experiment = pqlab.comparison("classical", "pq", samples=3, **experiment_keys)
    results = pqlab.run(experiment, "both", scheduler=cluster.address, report=False)
    sample_rows = read_complete_run("both", cell_count=12, sample_count=3)
    assert set(sample_rows["worker"]) == results.run["workers"].keys() == {"a", "b"}
    assert sample_rows.groupby("size_bytes")["worker"].nunique().tolist() == [1, 1]

    with pytest.raises(InputError, match="variant pq: chain_size: "):
        pqlab.run(pqlab.comparison("pq", chain_size="1kB"), "invalid", scheduler=cluster.address)

    flags = "--rtt=400ms", "--size=0,1,2,3", "--samples=6", f"--scheduler={cluster.address}"
    with cli.start_process("compare", "classical", "pq", "--out=one", *flags) as process:
        assert "Measuring" in process.stderr.readline()
        wait_until(lambda: has_runner(worker_b))
        worker_b.kill()
        _, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    sample_rows = read_complete_run("one", cell_count=8, sample_count=6)
    assert set(sample_rows["worker"]) == {"a"}
    assert (sample_rows.groupby(list(AXIS_COLUMNS), dropna=False)["variant"].nunique() == 2).all()


def test_worker_added_during_run_is_assigned_partitions_only_if_cpu_matches(
    cli, cluster, wait_until, read_complete_run
):
    first_worker = cluster.start_worker("first")
    flags = "--rtt=500ms", "--size=0,1,2,3", "--samples=2", f"--scheduler={cluster.address}"
    compare_arguments = "compare", "classical", "--out=out", *flags
    with cli.start_process(*compare_arguments) as process:
        assert "Measuring" in process.stderr.readline()
        wait_until(lambda: has_runner(first_worker))
        # Suspended, it holds its partition until the others have joined, however slow they are.
        first_worker.send_signal(signal.SIGSTOP)
        cluster.start_worker("other", cpu_model="CPU B")
        late_worker = cluster.start_worker("late")
        wait_until(lambda: list(Path("out").glob("samples.parquet/part-*")))
        first_worker.send_signal(signal.SIGCONT)
        _, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    assert "is not used: cpu is CPU A in this run and CPU B on the worker" in stderr
    assert set(read_complete_run("out", cell_count=4, sample_count=2)["worker"]) == {
        "first",
        "late",
    }

    # A resumed run keeps its CPU type, even when most workers have another.
    cluster.kill_worker(first_worker)
    cluster.start_worker("another", cpu_model="CPU B")
    pqlab.run("out/experiment.toml", "out", samples=3, scheduler=cluster.address, report=False)
    sample_rows = read_complete_run("out", cell_count=4, sample_count=3)
    assert set(sample_rows["worker"][sample_rows["sample"] == 2]) == {"late"}

    cluster.kill_worker(late_worker)
    with pytest.raises(InputError, match="cpu is CPU A there and CPU B here"):
        pqlab.run("out/experiment.toml", "out", samples=4, scheduler=cluster.address)


@pytest.mark.parametrize(
    ("baseline", "group_columns"),
    [(None, ["size_bytes", "initcwnd"]), ("initcwnd=10", ["size_bytes"])],
)
def test_partitions_have_bounded_size_and_do_not_split_comparison_groups(baseline, group_columns):
    experiment_keys = {"size": list(range(50)), "initcwnd": [10, 20], "baseline": baseline}
    experiment = pqlab.comparison(samples=5000, **experiment_keys)
    sample_ranges = get_all_sample_ranges(experiment)
    partitions = partition_cells(sample_ranges, experiment.comparison_groups, worker_count=2)
    assert sum(map(count_samples, partitions)) == 1_500_000
    assert max(map(count_samples, partitions)) <= 60_000
    groups_by_partition = [
        {tuple(cell.columns[name] for name in group_columns) for cell in partition}
        for partition in partitions
    ]
    assert sum(map(len, groups_by_partition)) == len(set().union(*groups_by_partition))


def test_unreachable_scheduler_is_an_input_error(cli):
    error_message = cli.run_expecting_error("compare", "--scheduler", "nonsense://127.0.0.1")
    assert "scheduler: cannot reach" in error_message


def test_distributed_run_takes_rounds_until_the_precision_or_the_limit(cluster):
    cluster.start_worker("a")
    experiment = pqlab.comparison(
        "classical", "hybrid", rtt="200ms", jitter=["0ms", "60ms"], size=0, max_samples=300
    )
    results = pqlab.run(experiment, "out", precision="2%", scheduler=cluster.address, report=False)
    assert results.samples.groupby(["jitter_ms", "variant"]).size().tolist() == [64, 64, 300, 300]
    assert results.run["paired"]
    assert not results.partial
