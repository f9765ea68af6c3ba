"""Synthetic studies, from a simple model of a fetch."""

import html
import io
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from pqlab_analysis import Study, VariantOrigin

DEFAULT_AXES = {
    "rtt_ms": 35.0,
    "bandwidth_mbit": 1000.0,
    "uplink_mbit": None,
    "loss_pct": 0.0,
    "loss_unit": "packet",
    "loss_burst": None,
    "jitter_ms": 0.0,
    "jitter_distribution": "normal",
    "queue_packets": 1000,
    "queue_ms": None,
    "initcwnd": 10,
    "client_initcwnd": None,
    "mtu": 1500,
    "congestion_control": "cubic",
    "offload": False,
    "size_bytes": 0,
    "request_bytes": 0,
    "network": None,
}
DEFAULT_VARIANTS = {"classical": {"chain_size": 2500}, "pq": {"chain_size": 16000}}


def expand_sweep(sweep, variants):
    levels_by_axis = {"variant": list(variants)} | sweep
    levels_by_axis = {
        key: value if isinstance(value, list) else [value] for key, value in levels_by_axis.items()
    }
    for axis_values in product(*levels_by_axis.values()):
        cell = (
            {"variant": None} | DEFAULT_AXES | dict(zip(levels_by_axis, axis_values, strict=True))
        )
        cell["uplink_mbit"] = cell["uplink_mbit"] or cell["bandwidth_mbit"]
        cell["client_initcwnd"] = cell["client_initcwnd"] or cell["initcwnd"]
        yield cell


def parse_origin(variant):
    if name_match := re.fullmatch(r"(\w+)\[(\w+)=(\w+)\]", variant):
        return VariantOrigin(name_match[1], {name_match[2]: name_match[3]})
    return VariantOrigin(variant)


def build_study(*sweeps, variants=DEFAULT_VARIANTS, sample_count=40, **study_fields):
    """Each sweep maps columns to a value or a list, as a `[[sweep]]` table does."""
    cells = pd.DataFrame(
        [cell for sweep in sweeps or [{}] for cell in expand_sweep(sweep, variants)]
    )
    samples = cells.loc[cells.index.repeat(sample_count)].reset_index(drop=True)
    rng = np.random.default_rng(7)
    chain_bytes = samples["variant"].map(
        {name: variant_keys.get("chain_size") or 700 for name, variant_keys in variants.items()}
    )

    def simulate_transfer(byte_count):
        round_trip_counts = np.ceil(np.log2(byte_count / (samples["initcwnd"] * 1448) + 1))
        loss_counts = rng.binomial((byte_count // 1448).astype(int), samples["loss_pct"] / 100)
        noise_ms = rng.exponential(0.02 + samples["jitter_ms"])
        serialization_ms = byte_count * 8 / samples["bandwidth_mbit"] / 1000
        return (round_trip_counts + loss_counts) * samples["rtt_ms"] + serialization_ms + noise_ms

    handshake_ms = samples["rtt_ms"] + simulate_transfer(chain_bytes)
    has_body = samples["size_bytes"] > 0
    samples = samples.assign(
        sample=np.tile(np.arange(sample_count), len(cells)),
        status="ok",
        handshake_ms=handshake_ms,
        server_handshake_ms=handshake_ms + samples["rtt_ms"] / 2,
        ttfb_ms=handshake_ms + samples["rtt_ms"] * has_body,
        ttlb_ms=handshake_ms + simulate_transfer(samples["size_bytes"]) * has_body,
        attempts=1,
        client_handshake_bytes=400,
        server_handshake_bytes=chain_bytes + 500,
        client_cpu_ms=0.1 + chain_bytes / 1e5,
        server_cpu_ms=0.05,
        negotiated_group="X25519",
    )
    study_fields.setdefault("variant_origins", {name: parse_origin(name) for name in variants})
    return Study(samples, variants, **study_fields)


@pytest.fixture(scope="session")
def make_study():
    return build_study


@pytest.fixture(scope="session")
def fail_samples():
    """Marks the samples that match a query as having reached no metric."""

    def mark_samples_failed(study, query, status="failed"):
        metric_columns = ["handshake_ms", "server_handshake_ms", "ttfb_ms", "ttlb_ms"]
        is_selected = study.samples.eval(query)
        study.samples.loc[is_selected, metric_columns] = np.nan
        study.samples.loc[is_selected, "status"] = status

    return mark_samples_failed


@pytest.fixture(scope="session")
def render_text():
    """What a rich renderable prints in an 80-column terminal."""

    def render_plain_text(renderable):
        console = Console(file=io.StringIO(), width=80)
        console.print(renderable)
        return console.file.getvalue()

    return render_plain_text


@pytest.fixture(scope="session")
def read_page():
    """The text of an HTML page, without tags."""

    def extract_text(path):
        body = path.read_text("utf-8").partition("<body>")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    return extract_text
