"""Links at the limits of emulation, which must produce a correct result or a MachineError."""

from collections.abc import Iterator
from pathlib import Path

from pqlab import MachineError, load

from ..checks import CheckResult
from ..processes import PQLAB_ARGV, measure_process

# The flags, and the bounds in seconds of a correct time to last byte, or None if none can finish.
EXTREME_LINKS: dict[str, tuple[tuple[str, ...], tuple[float, float] | None]] = {
    "100% loss": (("--loss=100%", "--timeout=3s"), None),
    "a 0 ms round trip": (("--rtt=0ms",), (0, 0.002)),
    "9,600 bit/s": (("--bandwidth=9600bit",), (1.3, 1.9)),
    "100 Gbit/s, 50 MiB": (("--bandwidth=100Gbit", "--size=50MiB", "--samples=1"), (0.4, 0.6)),
    "100 MB with offload": (("--size=100MB", "--offload=true", "--samples=1"), (1.1, 1.3)),
    "the same at 10 Gbit/s": (
        ("--size=100MB", "--offload=true", "--bandwidth=10Gbit", "--samples=1"),
        (0.5, 0.65),
    ),
    # With headers this body is 9.0 s on the wire, and slow start adds a few round trips.
    "a 1 GiB body": (("--size=1GiB", "--samples=1"), (9.0, 10.5)),
}


def check_extreme_links(directory: Path) -> Iterator[CheckResult]:
    for link_index, (label, (link_flags, ttlb_bounds_s)) in enumerate(EXTREME_LINKS.items()):
        result = measure_process(
            [*PQLAB_ARGV, "compare", "classical", *link_flags, "--out", directory / str(link_index)]
        )
        target_description, duration_suffix = (
            "a correct answer or a refusal",
            f", in {result.duration_s:.1f} s",
        )
        if result.exit_code:
            is_expected_error = (
                result.exit_code == MachineError.exit_code and "no valid sample" in result.output
            )
            yield CheckResult(
                label, "refused" + duration_suffix, target_description, is_expected_error
            )
            continue
        samples = load(directory / str(link_index)).samples
        if ttlb_bounds_s is None:
            yield CheckResult(
                label,
                "timed out" + duration_suffix,
                target_description,
                set(samples["status"]) == {"timeout"},
            )
        else:
            median_ttlb_s = float(samples["ttlb_ms"].median()) / 1000
            is_within_bounds = ttlb_bounds_s[0] <= median_ttlb_s <= ttlb_bounds_s[1]
            yield CheckResult(
                label,
                f"{median_ttlb_s * 1000:,.1f} ms" + duration_suffix,
                target_description,
                is_within_bounds,
            )
