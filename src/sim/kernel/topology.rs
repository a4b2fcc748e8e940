//! The hosts of the simulated network, and the links between them.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZero;
use std::time::Duration;

use super::{Kernel, errno};
use crate::runtime::{Nanos, sim};

const DEFAULT_BUFFER_SIZE: usize = 1 << 20;
const MAIN_V4: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const MAIN_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1);

/// An index into [`Topology::hosts`].
pub(crate) type HostId = usize;

/// One direction of a link: from which host, and to which.
pub(crate) type Route = (HostId, HostId);

pub(crate) struct HostState {
    pub(crate) name: String,
    pub(crate) addrs: Vec<IpAddr>,
    pub(crate) is_connected: bool,
    /// Whether it has crashed and has not been restarted.
    pub(crate) is_down: bool,
    pub(crate) buffer_size: usize,
}

/// The settings of one direction of a link, and the traffic on it.
#[derive(Clone, Copy, Default)]
pub(crate) struct LinkState {
    pub(crate) is_partitioned: bool,
    pub(crate) latency: Duration,
    pub(crate) jitter: Duration,
    /// In bytes a second.
    pub(crate) bandwidth: Option<NonZero<u64>>,
    pub(crate) short_reads: f64,
    pub(crate) tcp_loss: f64,
    pub(crate) udp_loss: f64,
    pub(crate) duplication: f64,
    pub(crate) reordering: f64,
    /// When it will have sent all that it has been given.
    busy_until: Nanos,
    /// The memory that the datagrams on it take.
    pub(super) datagram_bytes: usize,
}

pub(crate) struct Topology {
    pub(crate) hosts: Vec<HostState>,
    owners: BTreeMap<IpAddr, HostId>,
    /// By sender and then receiver, as far as they have been used. The others are like `new_link`.
    links: Vec<Vec<LinkState>>,
    new_link: LinkState,
}

impl Topology {
    pub(super) fn new() -> Self {
        let mut topology = Self {
            hosts: Vec::new(),
            owners: BTreeMap::new(),
            links: Vec::new(),
            new_link: LinkState::default(),
        };
        let addrs = vec![MAIN_V4.into(), MAIN_V6.into()];
        (topology.add_host("main", Some(addrs))).expect("nothing is taken yet");
        topology
    }

    /// With no `addrs`, it gets an IPv4 address that is free.
    pub(crate) fn add_host(
        &mut self,
        name: &str,
        addrs: Option<Vec<IpAddr>>,
    ) -> Result<HostId, String> {
        let name = normalize(name);
        if name.is_empty() || name.parse::<IpAddr>().is_ok() {
            return Err("that is not a host name".to_owned());
        }
        if is_localhost(&name) || self.find(&name).is_some() {
            return Err("the name is taken".to_owned());
        }
        let addrs = addrs.unwrap_or_else(|| vec![self.free_addr()]);
        if addrs.is_empty() {
            return Err("it has no address".to_owned());
        }
        for ip in &addrs {
            if ip.is_loopback() || ip.is_unspecified() || is_for_many(*ip) {
                return Err(format!("{ip} cannot be the address of one host"));
            }
            if let Some(&owner) = self.owners.get(ip) {
                return Err(format!("{ip} belongs to {}", self.hosts[owner].name));
            }
        }
        let id = self.hosts.len();
        self.links.push(Vec::new());
        self.owners.extend(addrs.iter().map(|&ip| (ip, id)));
        self.hosts.push(HostState {
            name,
            addrs,
            is_connected: true,
            is_down: false,
            buffer_size: DEFAULT_BUFFER_SIZE,
        });
        Ok(id)
    }

    fn free_addr(&self) -> IpAddr {
        let first = MAIN_V4.to_bits() + self.hosts.len() as u32;
        let mut addrs = (first..).map(|bits| Ipv4Addr::from_bits(bits).into());
        let free = addrs.find(|ip| !self.owners.contains_key(ip));
        free.expect("memory runs out before addresses do")
    }

    fn find(&self, name: &str) -> Option<&HostState> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub(crate) fn addrs_of(&self, name: &str) -> Option<Vec<IpAddr>> {
        let name = normalize(name);
        if is_localhost(&name) {
            return Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        Some(self.find(&name)?.addrs.clone())
    }

    pub(crate) fn name_of(&self, ip: IpAddr) -> Option<&str> {
        if ip.is_loopback() {
            return Some("localhost");
        }
        Some(&self.hosts[*self.owners.get(&ip)?].name)
    }

    pub(super) fn has_addr(&self, host: HostId, ip: IpAddr) -> bool {
        ip.is_loopback() || self.owners.get(&ip) == Some(&host)
    }

    /// The host that a packet from `from` to `to` goes to, the address that it comes from unless its
    /// socket is bound to one, and `to` with loopback in place of a wildcard.
    pub(super) fn route(
        &self,
        from: HostId,
        mut to: SocketAddr,
    ) -> io::Result<(HostId, IpAddr, SocketAddr)> {
        let loopback: IpAddr = match to {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        if to.ip().is_unspecified() {
            to.set_ip(loopback);
        }
        if to.ip().is_loopback() {
            return Ok((from, loopback, to));
        }
        if is_for_many(to.ip()) {
            return Err(sim::not_simulated("multicast and broadcast"));
        }
        let mut own = self.hosts[from].addrs.iter();
        let Some(&source) = own.find(|ip| ip.is_ipv6() == to.is_ipv6()) else {
            return errno(libc::ENETUNREACH);
        };
        match self.owners.get(&to.ip()) {
            Some(&host) => Ok((host, source, to)),
            None => errno(libc::EHOSTUNREACH),
        }
    }

    #[inline(always)]
    pub(crate) fn link(&mut self, (from, to): Route) -> &mut LinkState {
        let links = &mut self.links[from];
        if to >= links.len() {
            links.resize(to + 1, self.new_link);
        }
        &mut links[to]
    }

    pub(crate) fn change_all_links(&mut self, change: impl Fn(&mut LinkState)) {
        let used = self.links.iter_mut().flatten();
        used.chain([&mut self.new_link]).for_each(change);
    }

    /// Marks a host as down. What it had queued on its links no longer keeps them busy.
    pub(super) fn shut_down(&mut self, host: HostId) {
        self.hosts[host].is_down = true;
        for link in &mut self.links[host] {
            link.busy_until = Nanos::now();
        }
    }

    #[inline]
    fn settings(&self, (from, to): Route) -> &LinkState {
        self.links[from].get(to).unwrap_or(&self.new_link)
    }

    /// Whether nothing gets through.
    #[inline]
    pub(super) fn is_cut(&self, (from, to): Route) -> bool {
        let (sender, receiver) = (&self.hosts[from], &self.hosts[to]);
        let are_connected = from == to || (sender.is_connected && receiver.is_connected);
        self.settings((from, to)).is_partitioned || receiver.is_down || !are_connected
    }

    /// To TCP, a link that loses everything is the same as a partition.
    #[inline]
    pub(super) fn is_cut_for_tcp(&self, route: Route) -> bool {
        self.is_cut(route) || self.settings(route).tcp_loss == 1.0
    }

    /// How the trace shows a packet's sender and receiver.
    pub(super) fn describe(&self, route: Route, from: SocketAddr, to: SocketAddr) -> String {
        let (sender, receiver) = (&self.hosts[route.0].name, &self.hosts[route.1].name);
        format!("{sender}:{} > {receiver}:{}", from.port(), to.port())
    }
}

impl Kernel {
    /// Puts `len` bytes on a link, and returns when they have left their host and when they arrive.
    #[inline]
    pub(super) fn transmit(&mut self, route: Route, len: usize) -> (Nanos, Nanos) {
        let link = self.topology.link(route);
        let mut sent = Nanos::now();
        if let Some(bandwidth) = link.bandwidth.filter(|_| len > 0) {
            let nanos = (len as u64 * 1_000_000_000).div_ceil(bandwidth.get());
            sent = sent.max(link.busy_until) + Duration::from_nanos(nanos);
            link.busy_until = sent;
        }
        let (latency, jitter) = (link.latency, link.jitter);
        (sent, sent + latency + self.up_to(jitter))
    }

    pub(super) fn up_to(&mut self, longest: Duration) -> Duration {
        if longest.is_zero() {
            return longest;
        }
        let nanos = u64::try_from(longest.as_nanos()).unwrap_or(u64::MAX);
        Duration::from_nanos(self.random.u64(..=nanos))
    }
}

pub(crate) fn normalize(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

fn is_for_many(ip: IpAddr) -> bool {
    ip.is_multicast() || ip == Ipv4Addr::BROADCAST
}
