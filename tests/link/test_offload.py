"""The sweep key `offload`, and links that are too fast for the host."""

import pytest

import pqlab

TOO_FAST_FLAGS = ("compare", "classical", "--bandwidth=100Gbit", "--size=1GiB", "--out=run")


def test_offload_keeps_the_rate_and_counts_every_segment_header(tmp_path):
    experiment = pqlab.comparison(
        "classical",
        rtt="200ms",
        bandwidth="4Mbit",
        initcwnd=100,
        size="140kB",
        offload=[False, True],
        samples=3,
    )
    samples = pqlab.run(experiment, tmp_path / "run", report=False, progress=False).samples
    wire_ms = 140_000 * 1514 / 1448 * 8 / 4000
    for has_offload in False, True:
        ttlb_ms = samples.ttlb_ms[samples.offload == has_offload]
        assert ttlb_ms.min() > 3 * 200 + wire_ms
        assert set(ttlb_ms // 200) == {4}


def test_receiver_acknowledges_whole_batches_with_offload(tmp_path):
    def count_client_packets(has_offload):
        link = {
            "rtt": "100ms",
            "initcwnd": 100,
            "size": "1MB",
            "bandwidth": "100Mbit",
            "loss_unit": "batch",
        }
        out = tmp_path / str(has_offload)
        packets = pqlab.trace("classical", **link, offload=has_offload, out=out).packets
        return (packets["sender"] == "client").sum()

    assert count_client_packets(True) < 0.8 * count_client_packets(False)


def test_offload_with_packet_loss_is_rejected():
    with pytest.raises(pqlab.InputError, match="set loss_unit to batch"):
        pqlab.estimate(pqlab.comparison("classical", offload=True, loss="1%"))


def test_dry_run_warns_only_of_a_link_that_is_too_fast(cli):
    assert "lower the bandwidth to" in cli(*TOO_FAST_FLAGS, "--dry-run").stdout
    assert pqlab.estimate(pqlab.comparison("classical", size="100kB")).warning is None


def test_link_that_is_too_fast_is_refused_with_a_sustainable_rate(cli):
    with pytest.raises(pqlab.MachineError, match=r"lower the bandwidth to \d+Mbit, or set offload"):
        pqlab.compare(
            "classical", bandwidth="100Gbit", size="1GiB", samples=1, out=cli.directory / "run"
        )
