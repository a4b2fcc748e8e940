//! The hosts of a simulation, and the lookups of their names.

use std::net::IpAddr;
use std::sync::Arc;

use super::kernel::topology::{HostId, HostState, normalize};
use super::kernel::{self, Kernel};
use crate::context::Context;
use crate::net::{DnsError, Lookup, Mx, Ns, Result, Srv, ZonedIp};
use crate::runtime::sim::{self, Origin};
use crate::runtime::{JoinHandle, go};

/// A machine on the simulated network, with a name, addresses, ports and a loopback of its own.
///
/// A socket belongs to the host of the goroutine that opens it, and a goroutine starts on the host
/// of the one that spawns it. The first goroutine is on the host `main`, at 10.0.0.1 and fd00::1.
///
/// ```
/// use gonet::{io, net, sim};
///
/// sim::run(|| {
///     let server = sim::Host::new("server");
///     let listener = server.run(|| net::listen("tcp", ":7")).unwrap();
///     server.go(move || {
///         let conn = listener.accept()?;
///         io::copy(&conn, &conn)
///     });
///
///     let conn = net::dial("tcp", "server:7").unwrap();
///     assert_eq!(conn.remote_addr().to_string(), "10.0.0.2:7");
/// });
/// ```
///
/// # Panics
///
/// The constructors, and the methods that act on the network, panic outside the host's simulation.
#[derive(Clone, Debug)]
pub struct Host {
    origin: Origin,
    id: HostId,
    name: Arc<str>,
    addrs: Arc<[IpAddr]>,
}

impl Host {
    /// Adds a host with the next free address of 10.0.0.0/8.
    ///
    /// # Panics
    ///
    /// If `name` is empty, is an IP address or is taken.
    #[must_use]
    #[track_caller]
    pub fn new(name: &str) -> Self {
        Self::add(name, None)
    }

    /// Adds a host with these addresses, which a lookup of its name gives in this order.
    ///
    /// # Panics
    ///
    /// As for [`new`](Self::new). Also if there is no address, or one is taken or is a loopback,
    /// multicast, broadcast or unspecified address.
    #[must_use]
    #[track_caller]
    pub fn with_addrs(name: &str, addrs: impl IntoIterator<Item = IpAddr>) -> Self {
        let addrs = addrs.into_iter().map(|ip| ip.to_canonical());
        Self::add(name, Some(addrs.collect()))
    }

    #[track_caller]
    fn add(name: &str, addrs: Option<Vec<IpAddr>>) -> Self {
        match kernel::with(|kernel| kernel.topology.add_host(name, addrs)) {
            Ok(id) => Self::of(id),
            Err(reason) => panic!("cannot add the host {name:?}: {reason}"),
        }
    }

    /// The host that the caller is on.
    #[must_use]
    #[track_caller]
    pub fn current() -> Self {
        Self::of(sim::host())
    }

    fn of(id: HostId) -> Self {
        kernel::with(|kernel| {
            let HostState { name, addrs, .. } = &kernel.topology.hosts[id];
            Self {
                origin: Origin::here(),
                id,
                name: name.as_str().into(),
                addrs: addrs.as_slice().into(),
            }
        })
    }

    pub(super) fn id(&self) -> HostId {
        self.origin.check("host");
        self.id
    }

    /// Its name, in lower case.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its addresses, of which there is at least one.
    #[must_use]
    pub fn addrs(&self) -> &[IpAddr] {
        &self.addrs
    }

    /// Starts a goroutine on this host.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let _caller = sim::enter_host(self.id());
        go(f)
    }

    /// Moves the calling goroutine to this host while `f` runs.
    pub fn run<T>(&self, f: impl FnOnce() -> T) -> T {
        let _caller = sim::enter_host(self.id());
        f()
    }

    /// Takes it off the network, which is like a [partition](super::Link::partition) from every
    /// other host. Its goroutines and its loopback carry on.
    pub fn disconnect(&self) {
        self.set_connected(false);
    }

    /// Puts it back on the network. Partitions stay as they are.
    pub fn reconnect(&self) {
        self.set_connected(true);
    }

    fn set_connected(&self, is_connected: bool) {
        let id = self.id();
        kernel::with(|kernel| {
            kernel.topology.hosts[id].is_connected = is_connected;
            kernel.links_changed();
        });
    }

    /// Sets the size of the send buffer and of the receive buffer that its sockets start with from
    /// now on: 1 MiB each by default, and at least one byte.
    pub fn set_buffer_size(&self, bytes: usize) {
        let id = self.id();
        let bytes = bytes.clamp(1, i32::MAX as usize);
        kernel::with(|kernel| kernel.topology.hosts[id].buffer_size = bytes);
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.origin.is_with(other.origin) && self.id == other.id
    }
}

impl Eq for Host {}

/// The system resolver of a simulation, which answers at once, as a hosts file does.
pub(crate) struct HostTable;

impl Lookup for HostTable {
    fn lookup_ip(&self, _: &Context, _: &str, host: &str) -> Result<Vec<ZonedIp>> {
        let addrs = find(host, |kernel| kernel.topology.addrs_of(host))?;
        Ok(addrs.into_iter().map(ZonedIp::from).collect())
    }

    fn lookup_addr(&self, _: &Context, ZonedIp { ip, .. }: ZonedIp) -> Result<Vec<String>> {
        find(&ip.to_string(), |kernel| {
            Some(vec![format!("{}.", kernel.topology.name_of(ip)?)])
        })
    }

    fn lookup_cname(&self, _: &Context, host: &str) -> Result<String> {
        find(host, |kernel| kernel.topology.addrs_of(host))?;
        Ok(format!("{}.", normalize(host)))
    }

    fn lookup_mx(&self, _: &Context, _: &str) -> Result<Vec<Mx>> {
        Err(sim::not_simulated("MX lookups by the system resolver").into())
    }

    fn lookup_ns(&self, _: &Context, _: &str) -> Result<Vec<Ns>> {
        Err(sim::not_simulated("NS lookups by the system resolver").into())
    }

    fn lookup_srv(&self, _: &Context, _: &str) -> Result<(String, Vec<Srv>)> {
        Err(sim::not_simulated("SRV lookups by the system resolver").into())
    }

    fn lookup_txt(&self, _: &Context, _: &str) -> Result<Vec<String>> {
        Err(sim::not_simulated("TXT lookups by the system resolver").into())
    }
}

fn find<T>(name: &str, ask: impl FnOnce(&mut Kernel) -> Option<T>) -> Result<T> {
    kernel::with(ask).ok_or_else(|| DnsError::no_such_host(name).into())
}
