import pytest

import pqlab


@pytest.fixture
def trace_variants(tmp_path):
    """`pqlab.trace` on a link slow enough that a busy machine still gives valid samples."""

    def run_trace(*variants, **trace_options):
        return pqlab.trace(
            *variants, **{"out": tmp_path / "trace", "rtt": "200ms", **trace_options}
        )

    return run_trace
