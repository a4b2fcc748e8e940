//! The hosts of a simulation, their faults, and the lookups of their names.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::SystemTime;

use socket2::{Domain, Type};

use super::kernel::topology::{HostId, HostState, normalize};
use super::kernel::{self, Kernel};
use super::{interpose, scheduler, trace};
use crate::context::Context;
use crate::net::fd::simulated::{SimulatedNetwork, SimulatedSocket};
use crate::net::{DnsError, IpNet, Lookup, Mx, Ns, Result, Srv, ZonedIp};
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
            Ok(id) => {
                let host = Self::of(id);
                scheduler::with(|scheduler| scheduler.add_machine(Arc::clone(&host.name)));
                host
            }
            Err(reason) => panic!("cannot add the host {name:?}: {reason}"),
        }
    }

    /// The host that the caller is on.
    #[must_use]
    #[track_caller]
    pub fn current() -> Self {
        Self::of(scheduler::current_boot().host)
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
    ///
    /// # Panics
    ///
    /// If it has crashed and has not been restarted.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let _caller = self.enter();
        go(f)
    }

    /// Moves the calling goroutine to this host while `f` runs. A crash or a pause of this host
    /// does not stop the caller, which still belongs to its own.
    ///
    /// # Panics
    ///
    /// As for [`go`](Self::go).
    #[track_caller]
    pub fn run<T>(&self, f: impl FnOnce() -> T) -> T {
        let _caller = self.enter();
        f()
    }

    #[track_caller]
    fn enter(&self) -> impl Sized {
        assert!(
            !self.is_down(),
            "the host {} has crashed: restart it first",
            self.name
        );
        sim::enter_host(scheduler::boot_of(self.id))
    }

    fn is_down(&self) -> bool {
        let id = self.id();
        kernel::with(|kernel| kernel.topology.hosts[id].is_down)
    }

    /// Comes before anything is done to the host.
    fn begin(&self, event: &str) -> HostId {
        let id = self.id();
        trace::note(|| format!("host {}: {event}", self.name));
        id
    }

    /// Cuts its power.
    ///
    /// Its goroutines never run again, not even their destructors, so a `join` of one never returns,
    /// a lock that one holds stays locked, and their memory is not freed. They do not count as a
    /// leak. Its sockets are gone, with all that they had not yet put on the wire, and its peers hear
    /// nothing, as in a [partition](super::Link::partition). Whatever should survive, as a disk
    /// would, is for the test to keep.
    ///
    /// ```
    /// use gonet::{net, sim};
    ///
    /// sim::run(|| {
    ///     let server = sim::Host::new("server");
    ///     let serve = || {
    ///         let listener = server.run(|| net::listen("tcp", ":80")).unwrap();
    ///         server.go(move || listener.accept().and_then(|conn| conn.read(&mut [0])));
    ///     };
    ///     serve();
    ///     let conn = net::dial("tcp", "server:80").unwrap();
    ///
    ///     server.crash();
    ///     server.restart();
    ///     serve();
    ///     conn.write(b"still there?").unwrap();
    ///     let error = conn.read(&mut [0]).unwrap_err();
    ///     assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    ///     server.crash();
    /// });
    /// ```
    ///
    /// A goroutine that crashes its own host does not return from this call.
    ///
    /// # Panics
    ///
    /// If it is the host `main`, which runs the test.
    #[doc(alias("kill", "power_off"))]
    #[track_caller]
    pub fn crash(&self) {
        self.power_off();
        scheduler::stop_if_frozen();
    }

    /// Starts it again after a [crash](Self::crash), with its addresses and with no sockets,
    /// goroutines or [`host_local`](super::host_local) values. An old peer gets a reset when it next
    /// sends data or a keep-alive probe. A host that is running is crashed first.
    ///
    /// # Panics
    ///
    /// As for `crash`.
    #[doc(alias("bounce", "reboot"))]
    #[track_caller]
    pub fn restart(&self) {
        self.power_off();
        let id = self.begin("restart");
        scheduler::with(|scheduler| scheduler.restart(id));
        kernel::with(|kernel| {
            kernel.topology.hosts[id].is_down = false;
            kernel.links_changed();
        });
        scheduler::stop_if_frozen();
    }

    #[track_caller]
    fn power_off(&self) {
        assert!(
            self.id() != 0,
            "the host main runs the test, so it cannot crash"
        );
        if !self.is_down() {
            let id = self.begin("crash");
            let withdrawals = scheduler::with(|scheduler| scheduler.crash(id));
            kernel::with(|kernel| kernel.crash(id));
            for withdraw in withdrawals {
                withdraw();
            }
        }
    }

    /// Stops its goroutines, and the functions of its timers, as `SIGSTOP` would. Its kernel still
    /// accepts conns, and queues and acknowledges data. It has no effect on a host that is down.
    pub fn pause(&self) {
        let id = self.begin("pause");
        scheduler::with(|scheduler| scheduler.pause(id));
        scheduler::stop_if_frozen();
    }

    /// Ends a [pause](Self::pause). Its clocks have gone on, so whatever fell due happens now.
    pub fn resume(&self) {
        let id = self.begin("resume");
        scheduler::with(|scheduler| scheduler.resume(id));
    }

    /// Steps its wall clock, forwards or back, so that `SystemTime::now` gives `now` there. The
    /// offset from the other hosts outlasts a crash. Timers and deadlines are not affected.
    ///
    /// # Panics
    ///
    /// If the binary lacks [`virtual_std_clocks!`](super::virtual_std_clocks), without which the wall
    /// clock is the real one.
    #[doc(alias("set_clock_offset", "skew"))]
    #[track_caller]
    pub fn set_wall_clock(&self, now: SystemTime) {
        assert!(
            interpose::is_installed(),
            "a host's wall clock needs gonet::sim::virtual_std_clocks!() in the test binary"
        );
        let since_1970 = now
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let id = self.begin(&format!("wall clock {since_1970:?}"));
        scheduler::with(|scheduler| scheduler.set_wall_clock(id, since_1970));
    }

    /// Takes it off the network, which is like a [partition](super::Link::partition) from every
    /// other host. Its goroutines and its loopback carry on.
    pub fn disconnect(&self) {
        self.set_connected("disconnect", false);
    }

    /// Puts it back on the network. Partitions stay as they are.
    pub fn reconnect(&self) {
        self.set_connected("reconnect", true);
    }

    fn set_connected(&self, event: &str, is_connected: bool) {
        let id = self.begin(event);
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

/// What `net` sees of a simulation. It is also the system resolver, which answers at once, as a
/// hosts file does.
pub(super) struct HostTable;

impl SimulatedNetwork for HostTable {
    fn socket(&self, domain: Domain, kind: Type) -> io::Result<Box<dyn SimulatedSocket>> {
        Ok(Box::new(kernel::Socket::new(domain, kind)?))
    }

    /// In Linux's order: IPv4 before IPv6, and in each the loopback first.
    fn interface_addrs(&self) -> Vec<IpNet> {
        let mut addrs = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        addrs.extend(Host::current().addrs());
        addrs.sort_by_key(IpAddr::is_ipv6);
        let with_prefix = |ip: IpAddr| {
            let prefix_len = match ip {
                IpAddr::V4(ip) if matches!(ip.octets()[0], 10 | 127) => 8,
                IpAddr::V4(_) => 24,
                IpAddr::V6(Ipv6Addr::LOCALHOST) => 128,
                IpAddr::V6(_) => 64,
            };
            IpNet::new_assert(ip, prefix_len)
        };
        addrs.into_iter().map(with_prefix).collect()
    }
}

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
