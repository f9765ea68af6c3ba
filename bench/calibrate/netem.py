"""The userspace link against real netem.

The reference times are plain TCP carrying a TLS fetch's byte counts, on Linux 6.1 with CUBIC and
netem on each sender, with no time for cryptography.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pqlab

from ..checks import CheckResult, check_value_within_tolerance
from .summary_lookup import get_summary_value

BYTES_PER_KIB = 1024
RESPONSE_SIZES_BYTES = (0, 50 * BYTES_PER_KIB, 100 * BYTES_PER_KIB, 200 * BYTES_PER_KIB)
# Each variant's group, and the bytes of its hello and of the server's flight.
REFERENCE_HANDSHAKES = {"classical": ("X25519", 350, 3200), "pq": ("X25519MLKEM768", 1600, 18100)}

type LinkSettings = dict[str, Any]
SLOW_LINK: LinkSettings = {"bandwidth": "1Mbit", "rtt": "200ms", "initcwnd": 20}
FAST_LINK: LinkSettings = {"bandwidth": "1Gbit", "rtt": "35ms", "initcwnd": 20}

# Medians in ms, by size. At initcwnd 10, 200 KiB is on the edge of a round trip and has none.
REFERENCE_MEDIANS_MS: list[tuple[LinkSettings, dict[str, tuple[float, ...]]]] = [
    (
        SLOW_LINK,
        {"classical": (432.8, 1066.2, 1494.3, 2354.1), "pq": (567.8, 1201.2, 1629.3, 2489.1)},
    ),
    (FAST_LINK, {"classical": (70.1, 140.4, 175.4, 210.3), "pq": (70.3, 140.5, 140.9, 176.2)}),
    (
        FAST_LINK | {"initcwnd": 10},
        {"classical": (70.1, 175.3, 210.3), "pq": (105.2, 175.5, 210.5)},
    ),
]

# At 200 KiB: p50, p75 and p90 in ms, each with the ends of its 95% interval.
BATCH_LOSS_LINK = SLOW_LINK | {"loss": "10%", "loss_unit": "batch"}
PACKET_LOSS_LINK = SLOW_LINK | {"loss": "10%"}
JITTER_LINK = FAST_LINK | {"jitter": "8.75ms", "jitter_distribution": "paretonormal"}
REFERENCE_PERCENTILES_MS: list[tuple[LinkSettings, str, list[tuple[int, int, int]]]] = [
    (BATCH_LOSS_LINK, "classical", [(4457, 4240, 4685), (7126, 6750, 7618), (10270, 9783, 10589)]),
    (BATCH_LOSS_LINK, "pq", [(5210, 4958, 5503), (8113, 7725, 8560), (11372, 10610, 12296)]),
    (
        PACKET_LOSS_LINK,
        "classical",
        [(6097, 5907, 6360), (8568, 8217, 8936), (11833, 11320, 12634)],
    ),
    (PACKET_LOSS_LINK, "pq", [(7814, 7556, 8048), (10109, 9839, 10402), (13624, 12740, 14049)]),
    (FAST_LINK | {"loss": "5%"}, "pq", [(667, 633, 702), (1005, 963, 1057), (1435, 1362, 1565)]),
    (JITTER_LINK, "pq", [(234, 232, 236), (250, 247, 257), (275, 268, 279)]),
]


def check_loss_free_links(directory: Path) -> Iterator[CheckResult]:
    sweeps = [
        link | {"size": list(RESPONSE_SIZES_BYTES[: len(reference_medians_ms["pq"])])}
        for link, reference_medians_ms in REFERENCE_MEDIANS_MS
    ]
    results = _run_sweeps(directory / "run", _build_variants(directory), sweeps, sample_count=200)
    for link, medians_by_variant in REFERENCE_MEDIANS_MS:
        for variant, reference_medians_ms in medians_by_variant.items():
            for size_bytes, expected_ms in zip(
                RESPONSE_SIZES_BYTES, reference_medians_ms, strict=False
            ):
                label = f"{_format_link(link)}, {variant}, {size_bytes // BYTES_PER_KIB} KiB, p50"
                measured_ms = _get_percentile_ms(results, link, variant, size_bytes, 50)
                yield check_value_within_tolerance(
                    label, measured_ms, expected_ms, max(1.5, expected_ms / 100)
                )
    peak_connection_count = results.run["peak_open"]
    yield CheckResult(
        "connections open at once",
        str(peak_connection_count),
        "hundreds",
        peak_connection_count >= 200,
    )


def check_lossy_links(directory: Path) -> Iterator[CheckResult]:
    sweeps = [
        link | {"size": RESPONSE_SIZES_BYTES[-1], "variants": [variant]}
        for link, variant, _ in REFERENCE_PERCENTILES_MS
    ]
    results = _run_sweeps(directory / "run", _build_variants(directory), sweeps, sample_count=4000)
    for link, variant, confidence_intervals_ms in REFERENCE_PERCENTILES_MS:
        for percentile, (expected_ms, low_ms, high_ms) in zip(
            (50, 75, 90), confidence_intervals_ms, strict=True
        ):
            measured_ms = _get_percentile_ms(
                results, link, variant, RESPONSE_SIZES_BYTES[-1], percentile
            )
            yield check_value_within_tolerance(
                f"{_format_link(link)}, {variant}, p{percentile}",
                measured_ms,
                expected_ms,
                high_ms - low_ms,
            )


def _build_variants(directory: Path) -> dict[str, dict[str, Any]]:
    """Variants that send the reference's byte counts, with chain sizes corrected by a trial run."""
    variants: dict[str, dict[str, Any]] = {
        variant_name: {
            "group": group,
            "signature": "ed25519",
            "hello_size": hello_bytes,
            "chain_size": flight_bytes,
        }
        for variant_name, (group, hello_bytes, flight_bytes) in REFERENCE_HANDSHAKES.items()
    }
    trial_samples = _run_sweeps(
        directory / "trial", variants, [FAST_LINK], sample_count=1
    ).samples.set_index("variant")
    for variant_name, sent_bytes in trial_samples["server_handshake_bytes"].items():
        variants[str(variant_name)]["chain_size"] -= (
            int(sent_bytes) - REFERENCE_HANDSHAKES[str(variant_name)][2]
        )
    return variants


def _run_sweeps(
    output_directory: Path, variants: object, sweeps: list[LinkSettings], sample_count: int
) -> pqlab.Results:
    experiment = {"samples": sample_count, "timeout": "60s", "variants": variants, "sweep": sweeps}
    return pqlab.run(experiment, output_directory, link="userspace", report=False)


def _get_percentile_ms(
    results: pqlab.Results, link: LinkSettings, variant: str, size_bytes: int, percentile: int
) -> float:
    row_filter = {
        "variant": variant,
        "size_bytes": size_bytes,
        "rtt_ms": float(link["rtt"].removesuffix("ms")),
        "initcwnd": link["initcwnd"],
        "loss_pct": float(link.get("loss", "0%").removesuffix("%")),
        "loss_unit": link.get("loss_unit", "packet"),
        "metric": "ttlb",
        "percentile": percentile,
    }
    return get_summary_value(results, **row_filter)


def _format_link(link: LinkSettings) -> str:
    return " ".join(str(value) for value in link.values())
