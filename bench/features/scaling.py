"""How time and memory grow with the samples."""

from collections.abc import Iterator
from pathlib import Path

from ..checks import CheckResult, check_maximum
from ..processes import ProcessResult, run_pqlab, run_python

# Without its report, which holds every sample and is measured separately.
_MEASUREMENT_SCRIPT = """
import sys, time, pqlab
rtts = ["100ms", "110ms", "120ms", "130ms", "140ms"]
sweep = pqlab.comparison("classical", "hybrid", rtt=rtts, samples=int(sys.argv[1]) // 10)
pqlab.run(sweep, sys.argv[2], report=False, progress=False)
print(time.process_time())
"""


def measure_scaling(
    directory: Path, small_sample_count: int = 100_000, large_sample_count: int = 1_000_000
) -> Iterator[CheckResult]:
    run_results: list[ProcessResult] = []
    report_results: list[ProcessResult] = []
    for sample_count in small_sample_count, large_sample_count:
        output_directory = directory / str(sample_count)
        run_results.append(
            run_result := run_python(_MEASUREMENT_SCRIPT, str(sample_count), output_directory)
        )
        report_results.append(run_pqlab("report", output_directory))
        for phase_label, result in ("measuring", run_result), ("reporting on", report_results[-1]):
            formatted_usage = f"{result.duration_s:,.1f} s, {result.peak_memory_mib:,.0f} MiB"
            yield CheckResult(f"{phase_label} {sample_count:,} samples", formatted_usage)
        yield CheckResult(
            f"Python's CPU time in measuring {sample_count:,}", f"{float(run_result.output):.1f} s"
        )
    sample_count_ratio = large_sample_count / small_sample_count
    yield check_maximum(
        "growth in measuring's memory",
        run_results[1].peak_memory_mib / run_results[0].peak_memory_mib,
        1.2,
        "x",
    )
    yield check_maximum(
        "growth in measuring's time",
        run_results[1].duration_s / run_results[0].duration_s,
        sample_count_ratio,
        "x",
    )
    yield check_maximum(
        "growth in reporting's time",
        report_results[1].duration_s / report_results[0].duration_s,
        sample_count_ratio,
        "x",
    )
    yield check_maximum(
        f"reporting on {large_sample_count:,} samples", report_results[1].duration_s, 60, "s"
    )
