//! The links between hosts, and their faults.

use std::fmt::Display;
use std::num::NonZero;
use std::time::Duration;

use super::kernel::topology::{LinkState, Route};
use super::{Host, kernel, scheduler, trace};
use crate::runtime::sim::Origin;

/// The path between two hosts, through which a test sets their faults.
///
/// Every host has a link to every other, and one to itself for loopback. A link starts with no
/// delay, no limit and no fault. A change applies to what is sent from then on, also on conns that
/// are open, and the seed decides whatever is left to chance.
///
/// ```
/// use gonet::sim::{self, Host, Link};
/// use gonet::{net, time};
/// use std::time::Duration;
///
/// sim::run(|| {
///     let server = Host::new("server");
///     let _listener = server.run(|| net::listen("tcp", ":80")).unwrap();
///     let link = Link::between(&Host::current(), &server);
///     link.set_latency(Duration::from_millis(40));
///
///     let start = time::now();
///     let conn = net::dial("tcp", "server:80").unwrap();
///     assert_eq!(time::since(start), Duration::from_millis(80));
///
///     link.reset();
///     let error = conn.read(&mut [0; 16]).unwrap_err();
///     assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
/// });
/// ```
///
/// # Panics
///
/// Every method panics outside the link's simulation. One that takes a probability panics unless
/// that is from 0 to 1.
#[derive(Clone, Debug)]
pub struct Link {
    origin: Origin,
    /// `None` is every route. One direction is there twice.
    routes: Option<[Route; 2]>,
}

impl Link {
    /// Both directions between `a` and `b`.
    #[must_use]
    pub fn between(a: &Host, b: &Host) -> Self {
        Self::of(Some([(a.id(), b.id()), (b.id(), a.id())]))
    }

    /// The direction from `from` to `to` alone.
    #[must_use]
    pub fn one_way(from: &Host, to: &Host) -> Self {
        Self::of(Some([(from.id(), to.id()); 2]))
    }

    /// Every link, including each host's loopback and the links of hosts that are added later.
    #[must_use]
    pub fn all() -> Self {
        Self::of(None)
    }

    fn of(routes: Option<[Route; 2]>) -> Self {
        let origin = Origin::here();
        Self { origin, routes }
    }

    /// Sets how long everything takes to arrive, each way. A dial takes twice that.
    pub fn set_latency(&self, latency: Duration) {
        self.change(format_args!("latency {latency:?}"), |link| {
            link.latency = latency
        });
    }

    /// Delays each packet by a further random time of up to `jitter`. TCP keeps its bytes in order,
    /// while datagrams can overtake each other.
    pub fn set_jitter(&self, jitter: Duration) {
        self.change(format_args!("jitter {jitter:?}"), |link| {
            link.jitter = jitter
        });
    }

    /// Sets the bytes a second that all conns and datagrams share, each way. Headers do not count.
    /// `None` removes the limit.
    ///
    /// # Panics
    ///
    /// If it is zero. To let nothing through, use [`partition`](Self::partition).
    #[track_caller]
    pub fn set_bandwidth(&self, bytes_per_second: impl Into<Option<u64>>) {
        let bandwidth = bytes_per_second.into();
        assert!(bandwidth != Some(0), "a bandwidth must be above zero");
        self.change(format_args!("bandwidth {bandwidth:?}"), |link| {
            link.bandwidth = bandwidth.and_then(NonZero::new)
        });
    }

    /// Sets the probability that a TCP read returns fewer bytes than it could.
    #[track_caller]
    pub fn set_short_reads(&self, probability: f64) {
        self.set_chance("short reads", probability, |link| &mut link.short_reads);
    }

    /// Sets the probability that a packet is lost.
    ///
    /// TCP sends a lost segment again after 200 ms plus a round trip, or a second during a dial, and
    /// waits twice as long after each further loss. To TCP, a probability of 1 is a
    /// [`partition`](Self::partition).
    #[track_caller]
    pub fn set_loss(&self, probability: f64) {
        self.set_chance("TCP loss", probability, |link| &mut link.tcp_loss);
        self.set_udp_loss(probability);
        kernel::with(kernel::Kernel::links_changed);
    }

    /// Sets the probability that a datagram is lost, and leaves TCP's as it is.
    #[track_caller]
    pub fn set_udp_loss(&self, probability: f64) {
        self.set_chance("UDP loss", probability, |link| &mut link.udp_loss);
    }

    /// Sets the probability that a datagram arrives twice.
    #[track_caller]
    pub fn set_duplication(&self, probability: f64) {
        self.set_chance("duplication", probability, |link| &mut link.duplication);
    }

    /// Sets the probability that a datagram is held back, so that later ones overtake it. It is held
    /// for a random time of up to 10 ms plus the latency.
    #[track_caller]
    pub fn set_reordering(&self, probability: f64) {
        self.set_chance("reordering", probability, |link| &mut link.reordering);
    }

    /// Lets nothing through, including what is on its way. Neither end is told.
    ///
    /// Datagrams are lost. TCP keeps its data for [`heal`](Self::heal), and gives up when Linux
    /// would: after 127 seconds for a dial, after about 15 minutes with data to send, and otherwise
    /// when its keep-alive probes have gone unanswered. A TCP user timeout applies too.
    pub fn partition(&self) {
        self.set_partitioned(true);
    }

    /// Ends a partition. TCP at once sends what it has kept.
    pub fn heal(&self) {
        self.set_partitioned(false);
    }

    /// Resets both ends of every TCP conn on this link, at once. New conns are not affected.
    pub fn reset(&self) {
        self.begin("reset");
        let is_chosen = |route| self.routes.is_none_or(|routes| routes.contains(&route));
        kernel::with(|kernel| kernel.reset_connections(is_chosen));
    }

    fn set_partitioned(&self, is_partitioned: bool) {
        let event = if is_partitioned { "partition" } else { "heal" };
        self.change(event, |link| link.is_partitioned = is_partitioned);
        kernel::with(kernel::Kernel::links_changed);
    }

    #[track_caller]
    fn set_chance(&self, fault: &str, probability: f64, field: fn(&mut LinkState) -> &mut f64) {
        assert!(
            (0.0..=1.0).contains(&probability),
            "a probability must be from 0 to 1, not {probability}"
        );
        self.change(format_args!("{fault} {probability}"), |link| {
            *field(link) = probability
        });
    }

    fn change(&self, event: impl Display, change: impl Fn(&mut LinkState)) {
        self.begin(event);
        kernel::with(|kernel| match self.routes {
            Some(routes) => {
                for route in routes {
                    change(kernel.topology.link(route));
                }
            }
            None => kernel.topology.change_all_links(change),
        });
    }

    /// Comes before anything is done to the link.
    fn begin(&self, event: impl Display) {
        self.origin.check("link");
        let name = |host: usize| scheduler::with(|scheduler| scheduler.machines[host].name.clone());
        trace::note(|| match self.routes {
            Some([(from, to), back]) => {
                let arrow = if back == (from, to) { ">" } else { "<>" };
                format!("link {} {arrow} {}: {event}", name(from), name(to))
            }
            None => format!("all links: {event}"),
        });
    }
}
