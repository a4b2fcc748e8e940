//! Measuring from inside a program.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How long a workload runs unmeasured before it is measured for `duration`.
pub fn warm_up_for(duration: Duration) -> Duration {
    duration / 5
}

/// The sample with `fraction` of the others below it, or `None` if there are no samples.
pub fn quantile<T: Copy + Ord>(samples: &mut [T], fraction: f64) -> Option<T> {
    let rank = samples.len().checked_sub(1)? as f64 * fraction;
    Some(*samples.select_nth_unstable(rank.round() as usize).1)
}

/// The delay of the `n`th timer that must not fire: between one and two hours.
pub fn far_delay(n: usize) -> Duration {
    const HOUR_IN_MS: u64 = 3_600_000;
    Duration::from_millis(HOUR_IN_MS + scatter(n, HOUR_IN_MS))
}

/// Spreads consecutive `n` evenly over `0..range`, in the same way for every contender.
fn scatter(n: usize, range: u64) -> u64 {
    const PRIME: u64 = 2_654_435_761;
    (n as u64).wrapping_mul(PRIME) % range
}

/// Times batches of operations, after a warm-up.
#[derive(Debug)]
pub struct Meter {
    duration: Duration,
    batch: usize,
    warm: bool,
    since: Instant,
    operations: usize,
}

impl Meter {
    /// Starts the warm-up of a loop whose body does `batch` operations.
    pub fn start(duration: Duration, batch: usize) -> Self {
        Self {
            duration,
            batch,
            warm: false,
            since: Instant::now(),
            operations: 0,
        }
    }

    /// Whether to run another batch. When time is up, prints the nanoseconds for each operation.
    pub fn wants_batch(&mut self) -> bool {
        let elapsed = self.since.elapsed();
        if self.warm && elapsed >= self.duration {
            println!("{}", elapsed.as_nanos() as f64 / self.operations as f64);
            return false;
        }
        if !self.warm && elapsed >= warm_up_for(self.duration) {
            (self.warm, self.since, self.operations) = (true, Instant::now(), 0);
        }
        self.operations += self.batch;
        true
    }
}

/// Collects how late deadlines expire.
#[derive(Debug)]
pub struct Lateness {
    end: Instant,
    samples: Vec<Duration>,
}

impl Lateness {
    /// Starts to hand out deadlines for `duration`.
    pub fn start(duration: Duration) -> Self {
        Self {
            end: Instant::now() + duration,
            samples: Vec::new(),
        }
    }

    /// A deadline 0.2 to 2.2 ms away, until time is up.
    pub fn next_deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let delay = Duration::from_micros(200 + scatter(self.samples.len(), 2000));
        (now < self.end).then_some(now + delay)
    }

    /// Notes that `deadline` has just expired, which is an error if it is still to come.
    pub fn record(&mut self, deadline: Instant) -> Result<()> {
        let late = Instant::now().checked_duration_since(deadline);
        self.samples.push(late.context("a deadline expired early")?);
        Ok(())
    }

    /// Prints the median, in nanoseconds.
    pub fn report(mut self) -> Result<()> {
        let median = quantile(&mut self.samples, 0.5).context("no deadline was set")?;
        println!("{}", median.as_nanos());
        Ok(())
    }
}
