//! A simulated socket, and the system calls on it.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};

use rustix::event::PollFlags;
use socket2::{Domain, SockAddr, Type};

use super::tcp::EndId;
use super::topology::HostId;
use super::udp::Inbox;
use super::{Kernel, errno};
use crate::net::fd::simulated::{Options, SimulatedSocket};
use crate::runtime::netpoll::{Edges, Mode};
use crate::runtime::sim::{self, Origin};
use crate::sim::scheduler;

/// Linux's default for `net.core.somaxconn`.
const MAX_BACKLOG: usize = 4096;

/// A key of [`Kernel::sockets`].
pub(super) type SocketId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Transport {
    Tcp,
    Udp,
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
    /// Its host has crashed, and something still has its handle.
    Lost,
}

/// What the kernel keeps for a socket.
pub(super) struct SocketState {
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
        let host = scheduler::current_boot().host;
        let id = super::with(|kernel| {
            if kernel.topology.hosts[host].is_down {
                return Err(host_crashed());
            }
            Ok(kernel.sockets.insert(SocketState {
                host,
                transport,
                local: SocketAddr::new(any, 0),
                options: Options::new(kernel.topology.hosts[host].buffer_size),
                edges: None,
                role,
            }))
        })?;
        Ok(Self::own(id))
    }

    fn own(id: SocketId) -> Self {
        let origin = Origin::here();
        Self { origin, id }
    }

    fn call<T>(&self, call: impl FnOnce(&mut Kernel, SocketId) -> io::Result<T>) -> io::Result<T> {
        if !self.origin.is_here() {
            return Err(io::Error::other("the socket is outside its simulation"));
        }
        super::with(|kernel| match kernel.sockets[self.id].role {
            Role::Lost => Err(host_crashed()),
            _ => call(kernel, self.id),
        })
    }
}

impl SimulatedSocket for Socket {
    fn register(&self, edges: Edges) -> io::Result<()> {
        self.call(|kernel, id| {
            kernel.sockets[id].edges = Some(edges);
            Ok(())
        })
    }

    fn options(&self) -> io::Result<Options> {
        self.call(|kernel, id| Ok(kernel.sockets[id].options))
    }

    fn set_options(&self, change: &dyn Fn(&mut Options)) -> io::Result<()> {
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

    fn bind(&self, addr: &SockAddr) -> io::Result<()> {
        self.call(|kernel, id| kernel.bind(id, inet(addr)?))
    }

    fn listen(&self, backlog: i32) -> io::Result<()> {
        self.call(|kernel, id| {
            kernel.sockets[id].role = Role::Listener(Listener {
                backlog: usize::try_from(backlog).map_or(MAX_BACKLOG, |n| n.min(MAX_BACKLOG)),
                queue: VecDeque::new(),
            });
            Ok(())
        })
    }

    fn accept(&self) -> io::Result<(Box<dyn SimulatedSocket>, SockAddr)> {
        let (id, peer) = self.call(Kernel::accept)?;
        Ok((Box::new(Self::own(id)), peer.into()))
    }

    fn connect(&self, addr: &SockAddr) -> io::Result<()> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Unconnected => kernel.connect_stream(id, inet(addr)?),
            Role::Datagrams(_) => kernel.connect_datagrams(id, inet(addr)?),
            _ => errno(libc::EISCONN),
        })
    }

    fn local_addr(&self) -> io::Result<SockAddr> {
        self.call(|kernel, id| Ok(kernel.sockets[id].local.into()))
    }

    fn peer_addr(&self) -> io::Result<SockAddr> {
        self.call(|kernel, id| {
            let peer = match &kernel.sockets[id].role {
                Role::Stream(end) => kernel.stream_peer(*end),
                Role::Datagrams(inbox) => inbox.peer,
                _ => None,
            };
            peer.map_or_else(|| errno(libc::ENOTCONN), |peer| Ok(peer.into()))
        })
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.call(|kernel, id| {
            let error = match &mut kernel.sockets[id].role {
                &mut Role::Stream(end) => kernel.end(end).error.take(),
                Role::Datagrams(inbox) => inbox.error.take(),
                _ => None,
            };
            Ok(error.map(io::Error::from_raw_os_error))
        })
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.shutdown(end, how),
            _ => errno(libc::ENOTCONN),
        })
    }

    fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.read(end, buf),
            _ => kernel.recv_from(id, buf).map(|(len, _)| len.min(buf.len())),
        })
    }

    fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.call(|kernel, id| kernel.recv_from(id, buf))
    }

    fn send(&self, bufs: &[IoSlice<'_>], to: Option<&SockAddr>) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => kernel.write(end, bufs),
            _ => kernel.send_to(id, bufs, to.map(inet).transpose()?),
        })
    }

    fn read_events(&self) -> io::Result<PollFlags> {
        self.call(|kernel, id| {
            Ok(match &kernel.sockets[id].role {
                &Role::Stream(end) => kernel.end(end).read_events(),
                Role::Datagrams(inbox) => inbox.read_events(),
                Role::Listener(listener) if listener.queue.is_empty() => PollFlags::empty(),
                Role::Listener(_) => PollFlags::IN,
                Role::Unconnected | Role::Lost => PollFlags::HUP,
            })
        })
    }

    fn unacknowledged(&self) -> io::Result<usize> {
        self.call(|kernel, id| match kernel.sockets[id].role {
            Role::Stream(end) => Ok(kernel.end(end).outstanding()),
            _ => Ok(0),
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Outside its simulation there is no kernel to tell.
        if self.origin.is_here() {
            super::with(|kernel| kernel.close(self.id));
        }
    }
}

impl Kernel {
    fn close(&mut self, id: SocketId) {
        self.unbind(id);
        match self.sockets.remove(id).role {
            Role::Stream(end) => self.close_stream(end),
            Role::Listener(listener) => {
                for end in listener.queue {
                    self.discard_unaccepted(end);
                }
            }
            Role::Unconnected | Role::Datagrams(_) | Role::Lost => {}
        }
    }

    /// Frees the ports of a host that has crashed, and fails the calls on its sockets.
    pub(super) fn lose_sockets(&mut self, host: HostId) {
        let own = self
            .sockets
            .iter()
            .filter(|(_, socket)| socket.host == host);
        for id in Vec::from_iter(own.map(|(id, _)| id)) {
            self.unbind(id);
            self.raise(id, Mode::Read);
            self.raise(id, Mode::Write);
            let socket = &mut self.sockets[id];
            socket.role = Role::Lost;
            socket.edges = None;
        }
    }
}

fn host_crashed() -> io::Error {
    io::Error::other("the socket's host has crashed")
}

/// The kernel has one spelling for an IPv4 address, and no zones.
fn inet(addr: &SockAddr) -> io::Result<SocketAddr> {
    match addr.as_socket() {
        Some(addr) => Ok(SocketAddr::new(addr.ip().to_canonical(), addr.port())),
        None => errno(libc::EAFNOSUPPORT),
    }
}
