//! A simulated socket, and the system calls on it.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::time::Duration;

use rustix::event::PollFlags;
use socket2::{Domain, SockAddr, Type};

use super::tcp::EndId;
use super::topology::HostId;
use super::udp::Inbox;
use super::{Kernel, errno};
use crate::runtime::netpoll::Edges;
use crate::runtime::sim::{self, Origin};

/// Linux's default for `net.core.somaxconn`.
const MAX_BACKLOG: usize = 4096;

/// A key of [`Kernel::sockets`].
pub(super) type SocketId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Transport {
    Tcp,
    Udp,
}

/// The socket options that make a difference in a simulation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) only_v6: bool,
    pub(crate) reuse_address: bool,
    pub(crate) reuse_port: bool,
    pub(crate) send_buffer: usize,
    pub(crate) receive_buffer: usize,
    /// Whether `SO_LINGER` is zero.
    pub(crate) resets_on_close: bool,
    pub(crate) keep_alive: bool,
    pub(crate) keep_alive_idle: Duration,
    pub(crate) keep_alive_interval: Duration,
    pub(crate) keep_alive_count: u32,
    pub(crate) user_timeout: Option<Duration>,
}

impl Options {
    /// Linux's defaults.
    fn new(buffer_size: usize) -> Self {
        Self {
            only_v6: false,
            reuse_address: false,
            reuse_port: false,
            send_buffer: buffer_size,
            receive_buffer: buffer_size,
            resets_on_close: false,
            keep_alive: false,
            keep_alive_idle: Duration::from_secs(7200),
            keep_alive_interval: Duration::from_secs(75),
            keep_alive_count: 9,
            user_timeout: None,
        }
    }
}

pub(super) struct Listener {
    pub(super) backlog: usize,
    pub(super) queue: VecDeque<EndId>,
}

pub(super) enum Role {
    /// TCP that neither listens nor has begun to connect.
    Unconnected,
    Listener(Listener),
    Stream(EndId),
    Datagrams(Inbox),
}

/// What the kernel keeps for a socket.
pub(super) struct Entry {
    pub(super) host: HostId,
    pub(super) transport: Transport,
    /// Its port is zero until it is bound.
    pub(super) local: SocketAddr,
    pub(super) options: Options,
    pub(super) edges: Option<Edges>,
    pub(super) role: Role,
}

/// The owner of a socket in the kernel of one simulation. Dropping it closes the socket.
#[derive(Debug)]
pub(crate) struct Socket {
    origin: Origin,
    id: SocketId,
}

impl Socket {
    /// Opens one on the caller's host.
    pub(crate) fn new(domain: Domain, kind: Type) -> io::Result<Self> {
        let any: IpAddr = match domain {
            Domain::IPV4 => Ipv4Addr::UNSPECIFIED.into(),
            Domain::IPV6 => Ipv6Addr::UNSPECIFIED.into(),
            _ => return Err(sim::not_simulated("Unix sockets")),
        };
        let (transport, role) = match i32::from(kind) & !libc::SOCK_NONBLOCK {
            libc::SOCK_STREAM => (Transport::Tcp, Role::Unconnected),
            libc::SOCK_DGRAM => (Transport::Udp, Role::Datagrams(Inbox::default())),
            _ => return Err(sim::not_simulated("raw IP sockets")),
        };
        let host = sim::host();
        Ok(Self::own(super::with(|kernel| {
            kernel.sockets.insert(Entry {
                host,
                transport,
                local: SocketAddr::new(any, 0),
                options: Options::new(kernel.topology.hosts[host].buffer_size),
                edges: None,
                role,
            })
        })))
    }

    fn own(id: SocketId) -> Self {
        let origin = Origin::here();
        Self { origin, id }
    }

    fn call<T>(&self, call: impl FnOnce(&mut Kernel, SocketId) -> io::Result<T>) -> io::Result<T> {
        if !self.origin.is_here() {
            return Err(io::Error::other("the socket is outside its simulation"));
        }
        super::with(|kernel| call(kernel, self.id))
    }

    /// Has the socket wake its waiters through `edges`.
    pub(crate) fn register(&self, edges: Edges) {
        super::with(|kernel| kernel.sockets[self.id].edges = Some(edges));
    }

    pub(crate) fn options(&self) -> io::Result<Options> {
        self.call(|kernel, id| Ok(kernel.sockets[id].options))
    }

    pub(crate) fn set_options(&self, change: impl FnOnce(&mut Options)) -> io::Result<()> {
        self.call(|kernel, id| {
            let entry = &mut kernel.sockets[id];
            change(&mut entry.options);
            if let (Role::Stream(end), options) = (&entry.role, entry.options) {
                let end = *end;
                kernel.set_stream_options(end, options);
            }
            Ok(())
        })
    }

    pub(crate) fn bind(&self, addr: &SockAddr) -> io::Result<()> {
        self.call(|kernel, id| kernel.bind(id, inet(addr)?))
    }

    pub(crate) fn listen(&self, backlog: i32) -> io::Result<()> {
        self.call(|kernel, id| {
            kernel.sockets[id].role = Role::Listener(Listener {
                backlog: usize::try_from(backlog).map_or(MAX_BACKLOG, |n| n.min(MAX_BACKLOG)),
                queue: VecDeque::new(),
            });
            Ok(())
        })
    }

    pub(crate) fn accept(&self) -> io::Result<(Self, SockAddr)> {
        let (id, peer) = self.call(Kernel::accept)?;
        Ok((Self::own(id), peer.into()))
    }

    pub(crate) fn connect(&self, addr: &SockAddr) -> io::Result<()> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Unconnected => kernel.connect_stream(id, inet(addr)?),
            Role::Datagrams(_) => kernel.connect_datagrams(id, inet(addr)?),
            Role::Listener(_) | Role::Stream(_) => errno(libc::EISCONN),
        })
    }

    pub(crate) fn local_addr(&self) -> io::Result<SockAddr> {
        self.call(|kernel, id| Ok(kernel.sockets[id].local.into()))
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SockAddr> {
        self.call(|kernel, id| {
            let peer = match &kernel.sockets[id].role {
                Role::Stream(end) => kernel.stream_peer(*end),
                Role::Datagrams(inbox) => inbox.peer,
                Role::Unconnected | Role::Listener(_) => None,
            };
            peer.map_or_else(|| errno(libc::ENOTCONN), |peer| Ok(peer.into()))
        })
    }

    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.call(|kernel, id| {
            let error = match &mut kernel.sockets[id].role {
                &mut Role::Stream(end) => kernel.end(end).error.take(),
                Role::Datagrams(inbox) => inbox.error.take(),
                Role::Unconnected | Role::Listener(_) => None,
            };
            Ok(error.map(io::Error::from_raw_os_error))
        })
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.shutdown(end, how),
            _ => errno(libc::ENOTCONN),
        })
    }

    pub(crate) fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.read(end, buf),
            _ => kernel.recv_from(id, buf).map(|(len, _)| len.min(buf.len())),
        })
    }

    /// Returns the whole length of the datagram, of which `buf` may hold only the start.
    pub(crate) fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.call(|kernel, id| kernel.recv_from(id, buf))
    }

    pub(crate) fn send(&self, bufs: &[IoSlice<'_>], to: Option<&SockAddr>) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.write(end, bufs),
            _ => kernel.send_to(id, bufs, to.map(inet).transpose()?),
        })
    }

    /// What `poll` would report for a read.
    pub(crate) fn read_events(&self) -> io::Result<PollFlags> {
        self.call(|kernel, id| {
            Ok(match &kernel.sockets[id].role {
                &Role::Stream(end) => kernel.end(end).read_events(),
                Role::Datagrams(inbox) => inbox.read_events(),
                Role::Listener(listener) if listener.queue.is_empty() => PollFlags::empty(),
                Role::Listener(_) => PollFlags::IN,
                Role::Unconnected => PollFlags::HUP,
            })
        })
    }

    /// `SIOCOUTQ`.
    pub(crate) fn unacknowledged(&self) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => Ok(kernel.end(end).outstanding()),
            _ => Ok(0),
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Outside its simulation there is no kernel to tell.
        _ = self.call(|kernel, id| {
            kernel.unbind(id);
            match kernel.sockets.remove(id).role {
                Role::Stream(end) => kernel.close_stream(end),
                Role::Listener(listener) => {
                    (listener.queue.into_iter()).for_each(|end| kernel.discard_unaccepted(end));
                }
                Role::Unconnected | Role::Datagrams(_) => {}
            }
            Ok(())
        });
    }
}

/// The kernel has one spelling for an IPv4 address, and no zones.
fn inet(addr: &SockAddr) -> io::Result<SocketAddr> {
    match addr.as_socket() {
        Some(addr) => Ok(SocketAddr::new(addr.ip().to_canonical(), addr.port())),
        None => errno(libc::EAFNOSUPPORT),
    }
}
