//! The event loop on a simulated platform, where every time follows from arithmetic.

mod correction;
mod simulation;

use std::sync::Arc;
use std::time::Duration;

use pqlab_netns::{LinkKind, Network};
use pqlab_tls::Profile;

use self::simulation::{BODY_BYTES, Faults, SERVER_FLIGHT_PACKET, SYN_ACK_PACKET, Simulation};
use super::Shard;
use crate::error::Error;
use crate::protocol::{Assignment, CellPlan, Plan, Row, Status, VariantPlan};
use crate::sweep::cell::build_cells;
use crate::sweep::resources::Resources;
use crate::sweep::setup::Sweep;
use crate::sweep::workload::Workload;
use crate::variant::Variant;

/// Each metric at a 50 ms round trip: 25 ms and one 0.1 ms step for each packet so far.
const EXPECTED_TIMES_MS: [Option<f64>; 4] = [Some(50.2), Some(100.4), Some(125.5), Some(150.6)];

const fn from_us(microseconds: u64) -> Duration {
    Duration::from_micros(microseconds)
}

/// Each cell is `(round trip in ms, comparison group)`. Its samples are not corrected.
fn build_sweep(cells: &[(f64, u64)]) -> Sweep {
    build_sweep_with_correction(cells, false)
}

fn build_sweep_with_correction(cells: &[(f64, u64)], is_corrected: bool) -> Sweep {
    let networks: Vec<_> =
        cells.iter().map(|&(rtt_ms, _)| Network { rtt_ms, ..Network::default() }).collect();
    let to_cell_plan = |(network, &(_, comparison_group)): (&Network, _)| CellPlan {
        variant: 0,
        seed: 7,
        size_bytes: BODY_BYTES,
        request_bytes: 0,
        network: network.clone(),
        comparison_group,
    };
    let plan = Plan {
        seed: 1,
        link: LinkKind::Userspace,
        serial: !is_corrected,
        timeout_s: None,
        lag_limit_ms: None,
        variants: vec![VariantPlan {
            name: "classical".into(),
            tls: Profile::new("X25519", "ed25519"),
            server_command: None,
            client_command: None,
        }],
        cells: networks.iter().zip(cells).map(to_cell_plan).collect(),
        trace: None,
    };
    let mut variant = Variant::prepare(&plan, 0).unwrap();
    variant.handshake_cost.cpu_times = [2 * simulation::STEP_CPU_TIME; 2];
    let variants = vec![Arc::new(variant)];
    Sweep {
        seed: plan.seed,
        link: plan.link,
        is_serial: false,
        trace: None,
        cells: build_cells(&plan, &variants, &Vec::from_iter(0..cells.len()), from_us(14)).unwrap(),
        variants,
        networks,
        resources: Resources {
            shard_cpus: vec![0],
            external_cpus: Vec::new(),
            cpu_quota: None,
            lanes_per_shard: 1000,
            socket_memory_bytes: 1 << 30,
        },
    }
}

/// Returns the rows, and the peak number of open connections.
fn run_shard(
    sweep: &Sweep,
    sample_count: u32,
    simulation: &mut Simulation,
) -> Result<(Vec<Row>, usize), Error> {
    let assignment = Assignment { samples: vec![vec![(0, sample_count)]; sweep.cells.len()] };
    let (workload, mut rows) = (Workload::new(sweep, &assignment)?, Vec::new());
    Shard::new(&workload, 0, simulation)?.run(|new_rows| rows.extend(new_rows))?;
    Ok((rows, workload.get_peak_open_count()))
}

/// One sample at a 50 ms round trip, with `faults` in every attempt.
fn run_one_sample(faults: Faults) -> Result<Row, Error> {
    let sweep = build_sweep(&[(50.0, 0)]);
    let (mut rows, _) =
        run_shard(&sweep, 1, &mut Simulation::new(&sweep.networks, move |_| faults))?;
    Ok(rows.remove(0))
}

fn get_times_ms(row: &Row) -> [Option<f64>; 4] {
    [row.connect_ms, row.handshake_ms, row.server_handshake_ms, row.ttlb_ms]
}

/// With `faults` in its first attempt, a sample is retried with the same seed and has exact times.
/// With them in every attempt, the run stops with `expected_reason`.
#[track_caller]
fn assert_invalid(faults: Faults, expected_reason: &str) {
    let sweep = build_sweep(&[(50.0, 0)]);
    let get_faults = move |index| if index == 0 { faults } else { Faults::default() };
    let mut simulation = Simulation::new(&sweep.networks, get_faults);
    let (rows, _) = run_shard(&sweep, 1, &mut simulation).unwrap();
    assert_eq!((rows.len(), rows[0].attempts, rows[0].lag_ms), (1, 2, 0.0));
    assert_eq!(get_times_ms(&rows[0]), EXPECTED_TIMES_MS);
    let seeds: Vec<_> = simulation.state.lock().lanes.iter().map(|lane| lane.seed).collect();
    assert_eq!(seeds, [7, 7]);

    let error = run_one_sample(faults).unwrap_err();
    assert_eq!((error.exit_code, error.variant.as_deref()), (3, Some("classical")));
    assert!(error.message.contains(expected_reason), "{}", error.message);
}

#[test]
fn metrics_equal_link_delay_plus_cpu_time() {
    let row = run_one_sample(Faults::default()).unwrap();
    assert_eq!(get_times_ms(&row), EXPECTED_TIMES_MS);
    assert_eq!((row.client_cpu_ms, row.server_cpu_ms), (Some(0.2), Some(0.3)));
    assert_eq!((row.status, row.attempts, row.lag_ms), (Status::Ok, 1, 0.0));
}

#[test]
fn cpu_times_under_netem_are_reported_only_in_a_serial_run() {
    let mut sweep = Sweep { link: LinkKind::Netem, ..build_sweep(&[(50.0, 0)]) };
    for (is_serial, expected_cpu_times_ms) in
        [(false, (None, None)), (true, (Some(0.2), Some(0.3)))]
    {
        sweep.is_serial = is_serial;
        let mut simulation = Simulation::new(&sweep.networks, |_| Faults::default());
        let (rows, _) = run_shard(&sweep, 1, &mut simulation).unwrap();
        assert_eq!((rows[0].client_cpu_ms, rows[0].server_cpu_ms), expected_cpu_times_ms);
    }
}

#[test]
fn lag_within_the_limit_is_reported() {
    let stall_at_delivery = Some((SERVER_FLIGHT_PACKET, from_us(400)));
    let row = run_one_sample(Faults { stall_at_delivery, ..Faults::default() }).unwrap();
    assert_eq!((row.handshake_ms, row.lag_ms, row.attempts), (Some(100.8), 0.4, 1));
}

#[test]
fn metric_lag_above_limit_is_invalid() {
    let faults = Faults {
        stall_at_delivery: Some((SERVER_FLIGHT_PACKET, from_us(600))),
        ..Faults::default()
    };
    assert_invalid(faults, "the host delayed a metric by 600.00µs; the limit is 505.00µs");
}

#[test]
fn step_lag_above_timeout_limit_is_invalid() {
    let faults =
        Faults { stall_at_delivery: Some((SYN_ACK_PACKET, from_us(400_000))), ..Faults::default() };
    let sweep = build_sweep(&[(50.0, 0)]);
    let mut simulation = Simulation::new(&sweep.networks, move |_| faults);
    let error = run_shard(&sweep, 1, &mut simulation).unwrap_err();
    // These attempts run to completion for the CPU profile, so the handshake is late too.
    assert!(error.message.contains("by 400.00ms"), "{}", error.message);
    // Without a handshake, only the step shows the lag.
    let faults = Faults { lost_packet_number: Some(SERVER_FLIGHT_PACKET), ..faults };
    assert_invalid(faults, "the host delayed the client by 400.00ms; the limit is 300.00ms");
}

#[test]
fn late_connect_is_invalid_even_if_no_later_metric_is_reached() {
    let faults = Faults {
        stall_at_delivery: Some((SYN_ACK_PACKET, from_us(1500))),
        lost_packet_number: Some(SERVER_FLIGHT_PACKET),
        ..Faults::default()
    };
    assert_invalid(faults, "the host delayed a metric by 1.50ms; the limit is 1.00ms");
}

#[test]
fn late_packet_is_invalid_even_if_a_queue_absorbed_the_lag() {
    let faults = Faults { absorbed_lag: from_us(1500), ..Faults::default() };
    assert_invalid(faults, "the host delayed a packet by 1.50ms; the limit is 1.00ms");
}

#[test]
fn host_stall_that_delays_no_packet_is_invalid_only_with_retransmits() {
    let faults = Faults { stall_in_flight: from_us(20_120), ..Faults::default() };
    assert_eq!(get_times_ms(&run_one_sample(faults).unwrap()), EXPECTED_TIMES_MS);
    assert_invalid(Faults { retransmit_count: 1, ..faults }, "retransmission timer by 10.00ms");
}

#[test]
fn host_drop_is_invalid() {
    let faults = Faults { has_host_drop: true, ..Faults::default() };
    assert_invalid(faults, "kernel drop counters increased during the sample (TCPBacklogDrop +1)");
}

#[test]
fn host_drop_invalidates_every_open_attempt() {
    let sweep = build_sweep(&[(50.0, 0)]);
    let get_faults = |index| Faults { has_host_drop: index == 0, ..Faults::default() };
    let (rows, _) =
        run_shard(&sweep, 5, &mut Simulation::new(&sweep.networks, get_faults)).unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.attempts)), [2; 5]);
}

#[test]
fn buffer_limited_transfer_is_invalid() {
    let faults = Faults { buffer_limited_time: from_us(4000), ..Faults::default() };
    assert_invalid(faults, "a socket buffer limited the transfer for 4.00ms; the limit is 1.00ms");
}

#[test]
fn external_cpu_wait_is_invalid() {
    let faults = Faults { server_cpu_wait: from_us(3000), ..Faults::default() };
    assert_invalid(
        faults,
        "waited for a CPU for 3.00ms; the limit is 1.00ms. The command competes",
    );
}

#[test]
fn unobserved_cpu_waits_are_valid_only_in_an_exclusive_attempt() {
    let faults = Faults { has_unobserved_waits: true, ..Faults::default() };
    assert_eq!(run_one_sample(faults).unwrap().attempts, 1);
    let sweep = build_sweep(&[(50.0, 0)]);
    let (rows, _) =
        run_shard(&sweep, 2, &mut Simulation::new(&sweep.networks, move |_| faults)).unwrap();
    assert!(rows.iter().all(|row| row.attempts > 1), "{rows:?}");
}

#[test]
fn timed_out_sample_produces_row_with_timeout_status() {
    let row = run_one_sample(Faults {
        lost_packet_number: Some(SERVER_FLIGHT_PACKET),
        ..Faults::default()
    })
    .unwrap();
    assert_eq!((row.status, row.timeout_s), (Status::Timeout, 60.0));
    assert_eq!(get_times_ms(&row), [Some(50.2), None, None, None]);
}

#[test]
fn endpoint_is_stepped_at_its_deadline() {
    let row =
        run_one_sample(Faults { client_timer_delay: from_us(7000), ..Faults::default() }).unwrap();
    assert_eq!((row.handshake_ms, row.lag_ms), (Some(107.4), 0.0));
}

#[test]
fn drop_check_does_not_delay_packets_that_are_in_phase_with_it() {
    // With its step, each packet takes 0.05 ms more than the check's period of 100 ms.
    let sweep = build_sweep(&[(199.9, 0)]);
    let mut simulation = Simulation::new(&sweep.networks, |_| Faults::default());
    simulation.state.lock().drop_check_duration = from_us(500);
    let (rows, _) = run_shard(&sweep, 1, &mut simulation).unwrap();
    assert_eq!((rows[0].attempts, rows[0].lag_ms), (1, 0.0));
}

#[test]
fn concurrent_samples_stay_within_the_lag_limit() {
    let sweep = build_sweep(&[(50.0, 0)]);
    let mut simulation = Simulation::new(&sweep.networks, |_| Faults::default());
    let (rows, peak_open_count) = run_shard(&sweep, 500, &mut simulation).unwrap();
    let mut sample_indices = Vec::from_iter(rows.iter().map(|row| row.sample));
    sample_indices.sort();
    assert_eq!(sample_indices, Vec::from_iter(0..500));
    assert!(peak_open_count > 20, "{peak_open_count}");
    assert!(rows.iter().all(|row| (100.4..=100.4 * 1.0051).contains(&row.handshake_ms.unwrap())));
}

#[test]
fn peak_open_count_is_exact_between_drop_checks() {
    let mut sweep = build_sweep(&[(20.0, 0)]);
    for (is_serial, expected_count) in [(false, 3), (true, 1)] {
        sweep.is_serial = is_serial;
        let mut simulation = Simulation::new(&sweep.networks, |_| Faults::default());
        assert_eq!(run_shard(&sweep, 3, &mut simulation).unwrap().1, expected_count);
    }
}

#[test]
fn cells_of_a_comparison_group_are_interleaved() {
    let count_early_attempts_of_first_cell = |groups: [u64; 2]| {
        let sweep = build_sweep(&[(20.0, groups[0]), (2000.0, groups[1])]);
        let assignment = Assignment { samples: vec![vec![(0, 10)]; 2] };
        let workload = Workload::new(&sweep, &assignment).unwrap();
        let mut schedule = workload.schedule.lock();
        (0..10).filter(|_| schedule.pop_attempt().unwrap().cell_index == 0).count()
    };
    assert_eq!([[0, 0], [0, 1]].map(count_early_attempts_of_first_cell), [5, 0]);
}

#[test]
fn automatic_timeout_does_not_depend_on_other_cells() {
    let sweep = build_sweep(&[(50.0, 0), (10_000.0, 0)]);
    assert_eq!(Vec::from_iter(sweep.cells.iter().map(|cell| cell.timeout.as_secs())), [60, 480]);
}
