//! Prints the time to create and to renew one netem lane, for pools of several sizes.
//!
//! Under `tools/guest/run`, a millisecond is a million instructions.

use std::thread;
use std::time::{Duration, Instant};

use pqlab_netns::{Error, Hosts, Lane, Link, LinkKind, Network, acquire_namespace_capabilities};

const POOL_SIZES: [usize; 4] = [64, 256, 1024, 4000];
const RENEWAL_COUNT: usize = 64;

fn main() -> Result<(), Error> {
    acquire_namespace_capabilities()?;
    let (hosts, max_lanes) = (Hosts::new()?, POOL_SIZES[POOL_SIZES.len() - 1]);
    let mut link =
        LinkKind::Netem.resolve()?.create_link(&hosts, &[Network::default()], max_lanes)?;
    let mut lanes = Vec::new();
    println!("lanes  create_ms  renew_ms");
    for pool_size in POOL_SIZES {
        let create_ms = measure_open_time(link.as_mut(), pool_size - lanes.len(), &mut lanes)?;
        // The kernel finishes bringing up new devices asynchronously.
        thread::sleep(Duration::from_secs(2));
        for lane in lanes.drain(..RENEWAL_COUNT) {
            link.close(lane);
        }
        let renew_ms = measure_open_time(link.as_mut(), RENEWAL_COUNT, &mut lanes)?;
        println!("{pool_size:5}  {create_ms:9.2}  {renew_ms:8.2}");
    }
    Ok(())
}

/// Appends `lane_count` lanes to `lanes`, and returns the milliseconds per lane until all are ready.
fn measure_open_time(
    link: &mut dyn Link,
    lane_count: usize,
    lanes: &mut Vec<Lane>,
) -> Result<f64, Error> {
    let start_time = Instant::now();
    for _ in 0..lane_count {
        lanes.push(link.open(0, 1)?.expect("the pool has a free lane"));
    }
    while !link.start(lanes[lanes.len() - 1]) {
        thread::sleep(Duration::from_millis(1));
        link.poll()?;
    }
    Ok(start_time.elapsed().as_secs_f64() * 1e3 / lane_count as f64)
}
