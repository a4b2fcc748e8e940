//! TCP keep-alive settings.

use std::io;
use std::time::Duration;

use socket2::TcpKeepalive;

use crate::net::fd::{Socket, as_simulated, simulated};

const DEFAULT_PERIOD: Duration = Duration::from_secs(15);
const DEFAULT_COUNT: u32 = 9;
/// The kernel's limits.
const MAX_SECONDS: u64 = 32_767;
const MAX_COUNT: u64 = 127;

/// When the kernel probes a silent TCP peer, and when it gives up on one.
///
/// The default is Go's: a probe after 15 seconds of silence, then one every 15 seconds, and an
/// error after 9 go unanswered. Times are rounded up to whole seconds. As in Go, zero means that
/// default. `None`, where Go takes a negative number, leaves the socket's own value.
///
/// The kernel allows times of up to 32,767 seconds and a count of up to 127. With more, a TCP dial
/// or listen fails, where Go's carries on with the system's default.
///
/// ```
/// use gonet::net::KeepAliveConfig;
/// use std::time::Duration;
///
/// let patient = KeepAliveConfig::new().idle(Duration::from_secs(300)).count(None);
/// let off = KeepAliveConfig::new().enable(false);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct KeepAliveConfig {
    enable: bool,
    idle: Option<Duration>,
    interval: Option<Duration>,
    count: Option<u32>,
}

impl KeepAliveConfig {
    /// Switches probes on, and changes nothing else.
    pub(crate) const ENABLE_ONLY: Self = Self {
        enable: true,
        idle: None,
        interval: None,
        count: None,
    };

    /// Probes on, with Go's timing.
    pub const fn new() -> Self {
        Self {
            enable: true,
            idle: Some(DEFAULT_PERIOD),
            interval: Some(DEFAULT_PERIOD),
            count: Some(DEFAULT_COUNT),
        }
    }

    /// Whether probes are sent at all.
    pub fn enable(self, enable: bool) -> Self {
        Self { enable, ..self }
    }

    /// How long the conn is silent before the first probe.
    pub fn idle(self, idle: impl Into<Option<Duration>>) -> Self {
        let idle = idle.into().map(whole_seconds);
        Self { idle, ..self }
    }

    /// The time from one probe to the next.
    pub fn interval(self, interval: impl Into<Option<Duration>>) -> Self {
        let interval = interval.into().map(whole_seconds);
        Self { interval, ..self }
    }

    /// How many probes may go unanswered.
    pub fn count(self, count: impl Into<Option<u32>>) -> Self {
        let count = count.into().map(|n| if n == 0 { DEFAULT_COUNT } else { n });
        Self { count, ..self }
    }

    pub(crate) fn is_enabled(self) -> bool {
        self.enable
    }

    /// Fails if the kernel would refuse a value.
    pub(super) fn check(self) -> io::Result<()> {
        let seconds = |time: Option<Duration>| time.unwrap_or_default().as_secs();
        if self.enable {
            at_most("keep-alive idle time", seconds(self.idle), MAX_SECONDS, "s")?;
            at_most(
                "keep-alive interval",
                seconds(self.interval),
                MAX_SECONDS,
                "s",
            )?;
            at_most(
                "keep-alive count",
                self.count.unwrap_or(0).into(),
                MAX_COUNT,
                "probes",
            )?;
        }
        Ok(())
    }

    pub(crate) fn apply(self, socket: &Socket) -> io::Result<()> {
        if let Some(socket) = as_simulated(socket) {
            return self.simulate(socket);
        }
        let mut timing = TcpKeepalive::new();
        if let Some(idle) = self.idle {
            timing = timing.with_time(idle);
        }
        if let Some(interval) = self.interval {
            timing = timing.with_interval(interval);
        }
        if let Some(count) = self.count {
            timing = timing.with_retries(count);
        }
        // This switches probes on as well.
        socket.set_tcp_keepalive(&timing)?;
        if !self.enable {
            socket.set_keepalive(false)?;
        }
        Ok(())
    }

    fn simulate(self, socket: &dyn simulated::SimulatedSocket) -> io::Result<()> {
        (self.enable(true).check()).map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
        socket.set_options(&|options| {
            options.keep_alive = self.enable;
            options.keep_alive_idle = self.idle.unwrap_or(options.keep_alive_idle);
            options.keep_alive_interval = self.interval.unwrap_or(options.keep_alive_interval);
            options.keep_alive_count = self.count.unwrap_or(options.keep_alive_count);
        })
    }

    /// Sets the timing on a socket that is about to listen, whose conns inherit it, and returns
    /// what is left to do for each of them. That saves three system calls an accept.
    pub(crate) fn pass_down(self, listener: &Socket) -> Self {
        if self.enable && self.enable(false).apply(listener).is_ok() {
            Self::ENABLE_ONLY
        } else {
            self
        }
    }
}

impl Default for KeepAliveConfig {
    fn default() -> Self {
        Self::new()
    }
}

fn whole_seconds(time: Duration) -> Duration {
    match time
        .as_secs()
        .saturating_add((time.subsec_nanos() > 0).into())
    {
        0 => DEFAULT_PERIOD,
        seconds => Duration::from_secs(seconds),
    }
}

/// The kernel's own error would not say which setting is wrong.
pub(super) fn at_most(setting: &str, value: u64, limit: u64, unit: &str) -> io::Result<()> {
    if value > limit {
        let reason = format!("{setting} of {value} {unit} is above the limit of {limit} {unit}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    Ok(())
}
