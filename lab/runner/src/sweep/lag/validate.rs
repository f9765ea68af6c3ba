//! Decides whether an attempt is valid, from nothing but what was observed.

use std::fmt;
use std::time::Duration;

use pqlab_netns::{CorrectedLags, DropCounters};

use super::limits::{CorrectionLimits, max_lag, max_packet_lag};

/// TCP's timers have this granularity at CONFIG_HZ=100.
const TIMER_TICK: Duration = Duration::from_millis(10);

/// A metric's value, and the delay that the host contributed to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricLag {
    pub time: Duration,
    pub lag: Duration,
}

/// Fields that are not yet known keep their defaults, which are valid. So an attempt that is invalid
/// while it runs stays invalid.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub timeout: Duration,
    /// `None` for an uncorrected sample.
    pub correction_limits: Option<CorrectionLimits>,
    /// For each metric of a builtin endpoint, the lag that is in its value.
    pub metric_lags: Vec<MetricLag>,
    /// The lag that is in the `connect_ms` of an uncorrected sample.
    pub connect_lag: Option<MetricLag>,
    /// The maximum over the client's steps that ended no metric, or over all of a corrected sample's.
    pub max_step_lag: Duration,
    /// For each metric of the client, how long external programs had waited for a CPU.
    pub cpu_waits: Vec<MetricLag>,
    pub has_unobserved_cpu_waits: bool,
    /// Whether no other sample was open on the shard at any time.
    pub ran_exclusively: bool,
    /// The time to the last byte, or until the attempt ended without it.
    pub duration: Duration,
    /// The handshake time of an external client, whose metrics have no entry in `metric_lags`.
    pub external_handshake_time: Option<Duration>,
    pub max_packet_lag: Duration,
    pub corrected_lags: CorrectedLags,
    /// The longest time for which the shard's thread was not scheduled.
    pub max_host_stall: Duration,
    pub has_retransmits: bool,
    /// How long a send buffer or a receive window limited a sender.
    pub buffer_limited_time: Duration,
    /// The increase of the host's drop counters while the attempt was open.
    pub host_drops: Option<DropCounters>,
}

impl Observations {
    /// The value of the column `lag_ms`.
    pub fn get_lag(&self) -> Duration {
        match self.correction_limits {
            Some(_) => self.max_packet_lag.max(self.max_step_lag),
            None => self.get_residual_lag(),
        }
    }

    /// The lag that is in the metrics, which is the value of the column `residual_lag_ms`.
    pub fn get_residual_lag(&self) -> Duration {
        let get_max_lag =
            |lags: &[MetricLag]| lags.iter().map(|entry| entry.lag).max().unwrap_or_default();
        let external_client_lag = self.external_handshake_time.map(|_| self.max_packet_lag);
        (get_max_lag(&self.metric_lags) + get_max_lag(&self.cpu_waits))
            .max(external_client_lag.unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InvalidReason {
    HostDrops(DropCounters),
    /// An external program with unobservable CPU waits ran concurrently with other samples.
    UnobservedCpuWaits,
    InterruptedAckTrain,
    Lag {
        source: LagSource,
        lag: Duration,
        limit: Duration,
    },
    BufferLimited {
        time: Duration,
        limit: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LagSource {
    Metric,
    Step,
    Flight,
    CpuWait,
    Packet,
    Timer,
}

pub fn validate(observations: &Observations) -> Result<(), InvalidReason> {
    if let Some(counters) = &observations.host_drops {
        return Err(InvalidReason::HostDrops(counters.clone()));
    }
    if observations.has_unobserved_cpu_waits && !observations.ran_exclusively {
        return Err(InvalidReason::UnobservedCpuWaits);
    }
    let check_lag = |source, lag, limit| match lag > limit {
        true => Err(InvalidReason::Lag { source, lag, limit }),
        false => Ok(()),
    };
    for &MetricLag { time, lag } in &observations.metric_lags {
        check_lag(LagSource::Metric, lag, max_lag(time))?;
    }
    let correction_limits = observations.correction_limits.unwrap_or_default();
    check_lag(LagSource::Packet, observations.corrected_lags.slow_start, correction_limits.packet)?;
    check_lag(LagSource::Flight, observations.corrected_lags.flight, correction_limits.flight)?;
    // No later metric could be within its limit with this much lag.
    let step_limit = max_lag(observations.timeout).max(correction_limits.flight);
    check_lag(LagSource::Step, observations.max_step_lag, step_limit)?;
    if let Some(MetricLag { time, lag }) = observations.connect_lag {
        check_lag(LagSource::Metric, lag, max_packet_lag(time))?;
    }
    for &MetricLag { time, lag } in &observations.cpu_waits {
        check_lag(LagSource::CpuWait, lag, max_packet_lag(time))?;
    }

    // Any packet's lag may be in an external client's handshake time.
    let limit = observations
        .external_handshake_time
        .map_or(max_packet_lag(observations.duration), max_lag)
        .max(correction_limits.packet);
    check_lag(LagSource::Packet, observations.max_packet_lag, limit)?;
    if observations.corrected_lags.has_interrupted_ack_train {
        return Err(InvalidReason::InterruptedAckTrain);
    }
    // A retransmission timer that fires late during a stall delays no packet on the link.
    if observations.has_retransmits {
        check_lag(LagSource::Timer, observations.max_host_stall.saturating_sub(TIMER_TICK), limit)?;
    }
    match observations.buffer_limited_time {
        time if time > limit => Err(InvalidReason::BufferLimited { time, limit }),
        _ => Ok(()),
    }
}

impl InvalidReason {
    /// Whether the limit was exceeded by more than scheduling noise explains.
    pub fn is_severe(&self) -> bool {
        match *self {
            InvalidReason::Lag { lag, limit, .. } => lag > limit + Duration::from_millis(1),
            InvalidReason::HostDrops(_) | InvalidReason::BufferLimited { .. } => true,
            InvalidReason::UnobservedCpuWaits | InvalidReason::InterruptedAckTrain => false,
        }
    }
}

impl fmt::Display for InvalidReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            InvalidReason::HostDrops(counters) => {
                write!(formatter, "kernel drop counters increased during the sample ({counters})")
            }
            InvalidReason::UnobservedCpuWaits => formatter
                .write_str("an external program ran in threads whose CPU waits cannot be read"),
            InvalidReason::InterruptedAckTrain => {
                formatter.write_str("the host delayed ACKs enough to change the end of slow start")
            }
            InvalidReason::Lag { source, lag, limit } => {
                let cause = match source {
                    LagSource::Metric => "the host delayed a metric by",
                    LagSource::Step => "the host delayed the client by",
                    LagSource::Flight => "the host delayed a flight by",
                    LagSource::CpuWait => "an external program waited for a CPU for",
                    LagSource::Packet => "the host delayed a packet by",
                    LagSource::Timer => "the host may have delayed a retransmission timer by",
                };
                write!(formatter, "{cause} {lag:.2?}; the limit is {limit:.2?}")
            }
            InvalidReason::BufferLimited { time, limit } => write!(
                formatter,
                "a socket buffer limited the transfer for {time:.2?}; the limit is {limit:.2?}"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn from_us(microseconds: u64) -> Duration {
        Duration::from_micros(microseconds)
    }

    #[test]
    fn corrected_sample_has_its_own_limit_in_slow_start_and_the_larger_limit_later() {
        for (duration_ms, limit_us) in [(100, 2000), (1000, 5000)] {
            let set_limits = |observations: &mut Observations| {
                observations.correction_limits =
                    Some(CorrectionLimits { packet: from_us(2000), flight: from_us(9000) });
                observations.duration = Duration::from_millis(duration_ms);
            };
            assert_limit(LagSource::Packet, 2000, |observations, lag| {
                set_limits(observations);
                observations.corrected_lags.slow_start = lag;
            });
            assert_limit(LagSource::Flight, 9000, |observations, lag| {
                set_limits(observations);
                observations.corrected_lags.flight = lag;
            });
            assert_limit(LagSource::Packet, limit_us, |observations, lag| {
                set_limits(observations);
                observations.max_packet_lag = lag;
            });
        }
    }

    #[test]
    fn interrupted_ack_train_is_invalid() {
        let mut observations = Observations::default();
        observations.corrected_lags.has_interrupted_ack_train = true;
        assert_eq!(validate(&observations), Err(InvalidReason::InterruptedAckTrain));
    }

    /// Checks that `set_lag` gives a valid attempt at `limit_us`, and `source` just above it.
    fn assert_limit(
        source: LagSource,
        limit_us: u64,
        set_lag: impl Fn(&mut Observations, Duration),
    ) {
        let validate_with_lag = |lag| {
            let mut observations =
                Observations { timeout: Duration::from_secs(60), ..Observations::default() };
            set_lag(&mut observations, lag);
            validate(&observations)
        };
        let (lag, limit) = (from_us(limit_us + 1), from_us(limit_us));
        assert_eq!(validate_with_lag(limit), Ok(()));
        assert_eq!(validate_with_lag(lag), Err(InvalidReason::Lag { source, lag, limit }));
    }

    #[test]
    fn metric_limit_is_half_a_per_cent_or_100_us() {
        for (time_us, limit_us) in [(1000, 100), (70_000, 350)] {
            assert_limit(LagSource::Metric, limit_us, |observations, lag| {
                observations.metric_lags.push(MetricLag { time: from_us(time_us), lag })
            });
        }
    }

    #[test]
    fn step_lag_limit_is_derived_from_timeout() {
        assert_limit(LagSource::Step, 300_000, |observations, lag| observations.max_step_lag = lag);
    }

    #[test]
    fn packet_connect_and_cpu_wait_limits_are_half_a_per_cent_or_1_ms() {
        for (time_us, limit_us) in [(70_000, 1000), (1_000_000, 5000)] {
            assert_limit(LagSource::Packet, limit_us, |observations, lag| {
                (observations.duration, observations.max_packet_lag) = (from_us(time_us), lag)
            });
            assert_limit(LagSource::Metric, limit_us, |observations, lag| {
                observations.connect_lag = Some(MetricLag { time: from_us(time_us), lag })
            });
            assert_limit(LagSource::CpuWait, limit_us, |observations, lag| {
                observations.cpu_waits.push(MetricLag { time: from_us(time_us), lag })
            });
        }
    }

    #[test]
    fn external_client_packet_lag_limit_is_derived_from_handshake_time() {
        assert_limit(LagSource::Packet, 350, |observations, lag| {
            observations.duration = from_us(1_000_000);
            observations.external_handshake_time = Some(from_us(70_000));
            observations.max_packet_lag = lag;
        });
    }

    #[test]
    fn host_stall_over_one_tick_is_invalid_only_with_retransmits() {
        assert_limit(LagSource::Timer, 1000, |observations, lag| {
            (observations.has_retransmits, observations.max_host_stall) =
                (true, from_us(10_000) + lag)
        });
        let observations =
            Observations { max_host_stall: from_us(1_000_000), ..Default::default() };
        assert_eq!(validate(&observations), Ok(()));
    }
}
