"""The userspace link and netem give the same results."""

import numpy as np
import pandas as pd
import pytest
from bench.two_sample import MAX_RELATIVE_SHIFT, compute_p_value

from pqlab.config.sweep import AXIS_COLUMNS

LINKS = ["netem", "userspace"]
FAMILY_WISE_LEVEL = 0.001
# Only the userspace link has `offload`.
AXES = [axis for axis in AXIS_COLUMNS if axis not in ("network", "offload")]


def read_cells(measurements, link, experiment):
    """Each cell's samples, keyed by its axis values."""
    samples = measurements.read_samples(link, experiment)
    assert set(samples.status) <= {"ok", "timeout"}
    keys = samples[AXES].apply(lambda axes: repr(axes.dropna().to_dict()), axis=1)
    return dict(list(samples.groupby(keys.to_numpy())))


def get_sorted_times(samples, column="ttlb_ms"):
    return np.sort(samples[column].to_numpy(float, na_value=np.inf))


def has_tail_loss(samples):
    """Such a cell's recovery varies between samples on one link: it waits for rounded timers, and
    ACK-clocked retransmissions reach a two-frame queue just as a transmission ends.
    """
    return (samples.size_bytes == 12_000).all()


def test_experiments_cover_multiple_values_of_every_axis(measurements):
    experiment_names = ["deterministic", "queues", "stochastic"]
    samples = pd.concat([measurements.read_samples("netem", name) for name in experiment_names])
    assert len(samples[AXES].drop_duplicates()) >= 12
    assert [axis for axis in AXES if samples[axis].nunique(dropna=False) < 2] == []
    assert set(samples.congestion_control) == {"cubic", "reno", "bbr"}
    assert samples[samples.jitter_ms > 0].jitter_distribution.nunique() == 4


@pytest.mark.parametrize("experiment_name", ["deterministic", "queues"])
@pytest.mark.parametrize("metric_column", ["handshake_ms", "ttlb_ms"])
def test_medians_match_across_links_without_loss_or_jitter(
    measurements, experiment_name, metric_column
):
    netem_medians_ms, userspace_medians_ms = (
        {
            cell_key: np.median(get_sorted_times(samples, metric_column))
            for cell_key, samples in read_cells(measurements, link, experiment_name).items()
            if not (metric_column == "ttlb_ms" and has_tail_loss(samples))
        }
        for link in LINKS
    )
    assert np.isfinite(list(netem_medians_ms.values())).all()
    assert userspace_medians_ms == pytest.approx(netem_medians_ms, rel=MAX_RELATIVE_SHIFT)


def test_best_outcomes_match_across_links_where_arrivals_race_with_departures(measurements):
    netem_minima, userspace_minima = (
        measurements.read_samples(link, "queue_race")[["ttlb_ms", "server_retransmits"]].min()
        for link in LINKS
    )
    assert userspace_minima.server_retransmits == netem_minima.server_retransmits > 0
    assert userspace_minima.ttlb_ms == pytest.approx(netem_minima.ttlb_ms, rel=MAX_RELATIVE_SHIFT)


@pytest.mark.parametrize("retransmit_column", ["client_retransmits", "server_retransmits"])
def test_retransmission_counts_match_across_links_with_shallow_queues(
    measurements, retransmit_column
):
    netem_retransmit_counts, userspace_retransmit_counts = (
        {
            cell_key: samples[retransmit_column].median()
            for cell_key, samples in read_cells(measurements, link, "queues").items()
            if not has_tail_loss(samples)
        }
        for link in LINKS
    )
    assert max(netem_retransmit_counts.values()) > 0
    assert userspace_retransmit_counts == netem_retransmit_counts


def test_distributions_match_across_links_with_loss_or_jitter(measurements):
    netem_samples_by_cell, userspace_samples_by_cell = (
        read_cells(measurements, link, "stochastic") for link in LINKS
    )
    assert netem_samples_by_cell.keys() == userspace_samples_by_cell.keys()
    p_values = {
        cell_key: compute_p_value(
            get_sorted_times(netem_samples_by_cell[cell_key]),
            get_sorted_times(userspace_samples_by_cell[cell_key]),
        )
        for cell_key in netem_samples_by_cell
    }
    assert {
        cell_key: p_value
        for cell_key, p_value in p_values.items()
        if p_value < FAMILY_WISE_LEVEL / len(p_values)
    } == {}


@pytest.mark.parametrize(("packet_link", "batch_link"), [LINKS, LINKS[::-1]])
def test_p_value_distinguishes_packet_loss_from_batch_loss(measurements, packet_link, batch_link):
    def read_times(link, loss_unit):
        samples = measurements.read_samples(link, "stochastic")
        return get_sorted_times(samples.query("loss_pct == 5 and loss_unit == @loss_unit"))

    p_value = compute_p_value(read_times(packet_link, "packet"), read_times(batch_link, "batch"))
    assert p_value < FAMILY_WISE_LEVEL / len(read_cells(measurements, packet_link, "stochastic"))


def test_p_value_tolerates_a_shift_of_at_most_half_a_percent():
    times_ms = np.full(400, 100.0)
    assert (
        compute_p_value(times_ms, times_ms * 1.004)
        == compute_p_value(times_ms * 1.004, times_ms)
        == 1
    )
    assert compute_p_value(times_ms, times_ms * 1.006) < 1e-9
    assert compute_p_value(times_ms * 1.006, times_ms) < 1e-9
