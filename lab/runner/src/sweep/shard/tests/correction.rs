//! Corrected samples, whose times are read from the endpoints' clocks.

use super::simulation::{Faults, SERVER_FLIGHT_PACKET, STEP_CPU_TIME, Simulation};
use super::{EXPECTED_TIMES_MS, build_sweep_with_correction, from_us, get_times_ms, run_shard};
use crate::host::Clock;
use crate::protocol::Row;

/// A client is connected at the start of its step, one step earlier than in `EXPECTED_TIMES_MS`.
const CORRECTED_TIMES_MS: [Option<f64>; 4] =
    [Some(50.1), EXPECTED_TIMES_MS[1], EXPECTED_TIMES_MS[2], EXPECTED_TIMES_MS[3]];

fn run_samples(
    sample_count: u32,
    get_faults: impl Fn(usize) -> Faults + Send + 'static,
) -> Vec<Row> {
    let sweep = build_sweep_with_correction(&[(50.0, 0)], true);
    run_shard(&sweep, sample_count, &mut Simulation::new(&sweep.networks, get_faults)).unwrap().0
}

#[test]
fn stall_at_any_delivery_changes_only_the_lag() {
    for packet_number in 1..=6 {
        let stall_at_delivery = Some((packet_number, from_us(3000)));
        let row =
            run_samples(1, move |_| Faults { stall_at_delivery, ..Faults::default() }).remove(0);
        assert_eq!(get_times_ms(&row), CORRECTED_TIMES_MS, "packet {packet_number}");
        assert_eq!((row.attempts, row.residual_lag_ms), (1, 0.0));
        assert!((3.0..3.5).contains(&row.lag_ms), "{}", row.lag_ms);
    }
}

#[test]
fn stall_during_each_step_changes_no_time() {
    let row =
        run_samples(1, |_| Faults { stall_in_step: from_us(2000), ..Faults::default() }).remove(0);
    assert_eq!(get_times_ms(&row), CORRECTED_TIMES_MS);
    assert_eq!((row.client_cpu_ms, row.server_cpu_ms, row.attempts), (Some(0.2), Some(0.3), 1));
}

#[test]
fn stalls_of_other_samples_change_no_time() {
    let rows = run_samples(2000, |index| Faults {
        stall_at_delivery: (index % 97 == 0).then_some((index as u32 % 6 + 1, from_us(2500))),
        stall_in_step: from_us(index as u64 % 13),
        ..Faults::default()
    });
    assert_eq!(rows.len(), 2000);
    assert!(rows.iter().all(|row| get_times_ms(row) == CORRECTED_TIMES_MS));
    assert!(rows.iter().filter(|row| row.lag_ms > 1.0).count() > 100);
}

#[test]
fn lag_above_the_correctable_limit_is_invalid() {
    let stall_at_delivery = Some((SERVER_FLIGHT_PACKET, from_us(20_000)));
    let row = run_samples(1, move |index| Faults {
        stall_at_delivery: stall_at_delivery.filter(|_| index == 0),
        ..Faults::default()
    })
    .remove(0);
    assert_eq!((row.attempts, get_times_ms(&row)), (2, CORRECTED_TIMES_MS));
}

#[test]
fn endpoint_deadline_is_on_its_own_clock() {
    let faults = Faults { client_timer_delay: from_us(7000), ..Faults::default() };
    let row = run_samples(1, move |_| faults).remove(0);
    let wakeup_slack_ms = row.handshake_ms.unwrap() - 107.4;
    assert!((0.0..0.5).contains(&wakeup_slack_ms), "{wakeup_slack_ms}");
}

#[test]
fn utilization_stays_high_with_frequent_stalls() {
    const SAMPLE_COUNT: u32 = 20_000;
    let sweep = build_sweep_with_correction(&[(50.0, 0)], true);
    let get_faults = |index| Faults {
        stall_at_delivery: (index % 200 == 0).then_some((SERVER_FLIGHT_PACKET, from_us(2000))),
        ..Faults::default()
    };
    let mut simulation = Simulation::new(&sweep.networks, get_faults);
    let start_time = simulation.now();
    run_shard(&sweep, SAMPLE_COUNT, &mut simulation).unwrap();
    let useful_cpu_time = STEP_CPU_TIME * 6 * SAMPLE_COUNT;
    let utilization = useful_cpu_time.div_duration_f64(simulation.now() - start_time);
    assert!((0.7..0.95).contains(&utilization), "{utilization}");
}
