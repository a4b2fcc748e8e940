//! With the `sim` feature, `Socket` is either the kernel's or a simulation's. It has the methods of
//! socket2's type, which takes its place without the feature.

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use socket2::{Domain, InterfaceIndexOrAddress, Protocol, SockAddr, TcpKeepalive, Type};

use super::simulated::{self, SimulatedSocket, no_descriptor, no_option, placeholder};
use crate::runtime::sim::{not_simulated, refuse};

#[derive(Debug)]
pub(crate) enum Socket {
    Real(socket2::Socket),
    Simulated(Box<dyn SimulatedSocket>),
}

/// The simulated socket that `socket` is, if it is one.
#[inline]
pub(crate) fn as_simulated(socket: &Socket) -> Option<&dyn SimulatedSocket> {
    match socket {
        Socket::Real(_) => None,
        Socket::Simulated(socket) => Some(&**socket),
    }
}

/// Declares methods of socket2's, each with what it does on a simulated socket.
macro_rules! methods {
    ($(
        fn $name:ident($simulated:pat $(, $argument:ident: $type:ty)*) -> $output:ty = $body:expr;
    )*) => {$(
        #[inline]
        #[allow(unused_variables, reason = "a simulation has no use for some options")]
        pub(crate) fn $name(&self $(, $argument: $type)*) -> io::Result<$output> {
            match self {
                Self::Real(socket) => socket.$name($($argument),*),
                Self::Simulated($simulated) => $body,
            }
        }
    )*};
}

impl Socket {
    pub(crate) fn new(domain: Domain, kind: Type, protocol: Option<Protocol>) -> io::Result<Self> {
        let Some(network) = simulated::network() else {
            return socket2::Socket::new(domain, kind, protocol).map(Self::Real);
        };
        if protocol == Some(Protocol::MPTCP) {
            return Err(not_simulated("Multipath TCP sockets"));
        }
        placeholder()?;
        network.socket(domain, kind).map(Self::Simulated)
    }

    pub(crate) fn pair(
        domain: Domain,
        kind: Type,
        protocol: Option<Protocol>,
    ) -> io::Result<(Self, Self)> {
        refuse("Unix sockets")?;
        let (a, b) = socket2::Socket::pair(domain, kind, protocol)?;
        Ok((Self::Real(a), Self::Real(b)))
    }

    pub(crate) fn accept4(&self, flags: i32) -> io::Result<(Self, SockAddr)> {
        match self {
            Self::Real(socket) => (socket.accept4(flags)).map(|(s, peer)| (Self::Real(s), peer)),
            Self::Simulated(socket) => socket.accept().map(|(s, peer)| (Self::Simulated(s), peer)),
        }
    }

    methods! {
        fn bind(socket, addr: &SockAddr) -> () = socket.bind(addr);
        fn connect(socket, addr: &SockAddr) -> () = socket.connect(addr);
        fn listen(socket, backlog: i32) -> () = socket.listen(backlog);
        fn local_addr(socket) -> SockAddr = socket.local_addr();
        fn peer_addr(socket) -> SockAddr = socket.peer_addr();
        fn shutdown(socket, how: Shutdown) -> () = socket.shutdown(how);
        fn take_error(socket) -> Option<io::Error> = socket.take_error();
        fn send_vectored_with_flags(socket, bufs: &[IoSlice<'_>], flags: i32) -> usize =
            socket.send(bufs, None);
        fn try_clone(_) -> socket2::Socket = Err(no_descriptor());

        fn keepalive(socket) -> bool = Ok(socket.options()?.keep_alive);
        fn set_keepalive(socket, on: bool) -> () = socket.set_options(&|o| o.keep_alive = on);
        fn set_only_v6(socket, on: bool) -> () = socket.set_options(&|o| o.only_v6 = on);
        fn set_reuse_address(socket, on: bool) -> () = socket.set_options(&|o| o.reuse_address = on);
        fn set_reuse_port(socket, on: bool) -> () = socket.set_options(&|o| o.reuse_port = on);
        fn set_recv_buffer_size(socket, bytes: usize) -> () =
            socket.set_options(&|o| o.receive_buffer = bytes.max(1));
        fn set_send_buffer_size(socket, bytes: usize) -> () =
            socket.set_options(&|o| o.send_buffer = bytes.max(1));
        fn set_tcp_user_timeout(socket, timeout: Option<Duration>) -> () =
            socket.set_options(&|o| o.user_timeout = timeout);
        fn set_linger(socket, time: Option<Duration>) -> () =
            socket.set_options(&|o| o.resets_on_close = time == Some(Duration::ZERO));
        // A close never waits in a simulation.
        fn linger(_) -> Option<Duration> = Ok(None);

        fn set_broadcast(_, on: bool) -> () = Ok(());
        fn set_nonblocking(_, on: bool) -> () = Ok(());
        fn set_tcp_nodelay(_, on: bool) -> () = Ok(());

        // Its values cannot be read back, so `KeepAliveConfig` sets them itself.
        fn set_tcp_keepalive(_, timing: &TcpKeepalive) -> () = Err(no_option());
        fn set_passcred(_, on: bool) -> () = Err(no_option());
        fn join_multicast_v4_n(_, ip: &Ipv4Addr, at: &InterfaceIndexOrAddress) -> () = no_groups();
        fn leave_multicast_v4_n(_, ip: &Ipv4Addr, at: &InterfaceIndexOrAddress) -> () = no_groups();
        fn join_multicast_v6(_, ip: &Ipv6Addr, index: u32) -> () = no_groups();
        fn leave_multicast_v6(_, ip: &Ipv6Addr, index: u32) -> () = no_groups();
        fn set_multicast_all_v4(_, on: bool) -> () = no_groups();
        fn set_multicast_all_v6(_, on: bool) -> () = no_groups();
        fn set_multicast_hops_v6(_, hops: u32) -> () = no_groups();
        fn set_multicast_if_v6(_, index: u32) -> () = no_groups();
        fn set_multicast_loop_v4(_, on: bool) -> () = no_groups();
        fn set_multicast_loop_v6(_, on: bool) -> () = no_groups();
        fn set_multicast_ttl_v4(_, ttl: u32) -> () = no_groups();
    }
}

fn no_groups() -> io::Result<()> {
    Err(not_simulated("multicast and broadcast"))
}

/// A simulated socket lends the placeholder, on which every socket call fails.
impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Real(socket) => socket.as_fd(),
            Self::Simulated(_) => placeholder().expect("it was opened before the socket"),
        }
    }
}

impl AsRawFd for Socket {
    #[inline]
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl From<OwnedFd> for Socket {
    fn from(fd: OwnedFd) -> Self {
        Self::Real(fd.into())
    }
}

impl From<Socket> for OwnedFd {
    fn from(socket: Socket) -> Self {
        match socket {
            Socket::Real(socket) => socket.into(),
            Socket::Simulated(_) => unreachable!("callers ask `NetFd::check_descriptor` first"),
        }
    }
}
