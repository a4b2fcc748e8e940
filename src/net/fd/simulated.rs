//! What a simulation provides in place of the kernel's network.
#![cfg_attr(not(feature = "sim"), allow(dead_code))]

use std::fmt::Debug;
use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;
use std::time::Duration;

use ipnet::IpNet;
use once_cell::sync::OnceCell;
use rustix::event::PollFlags;
use socket2::{Domain, SockAddr, Type};

use crate::runtime::netpoll::Edges;
use crate::runtime::sim::{is_active, not_simulated};

/// The network of the caller's simulation, as the caller's host sees it.
pub(crate) trait SimulatedNetwork: Sync {
    fn socket(&self, domain: Domain, kind: Type) -> io::Result<Box<dyn SimulatedSocket>>;
    fn interface_addrs(&self) -> Vec<IpNet>;
}

/// The first simulation sets it.
pub(crate) static NETWORK: OnceLock<&dyn SimulatedNetwork> = OnceLock::new();

/// `None` outside a simulation.
#[inline]
pub(crate) fn network() -> Option<&'static dyn SimulatedNetwork> {
    if !is_active() {
        return None;
    }
    NETWORK.get().copied()
}

/// The system calls on a simulated socket, none of which blocks. Dropping it closes it.
pub(crate) trait SimulatedSocket: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Has the socket wake its waiters through `edges`.
    fn register(&self, edges: Edges) -> io::Result<()>;
    fn options(&self) -> io::Result<Options>;
    fn set_options(&self, change: &dyn Fn(&mut Options)) -> io::Result<()>;
    fn bind(&self, addr: &SockAddr) -> io::Result<()>;
    fn listen(&self, backlog: i32) -> io::Result<()>;
    fn accept(&self) -> io::Result<(Box<dyn SimulatedSocket>, SockAddr)>;
    fn connect(&self, addr: &SockAddr) -> io::Result<()>;
    fn local_addr(&self) -> io::Result<SockAddr>;
    fn peer_addr(&self) -> io::Result<SockAddr>;
    fn take_error(&self) -> io::Result<Option<io::Error>>;
    fn shutdown(&self, how: Shutdown) -> io::Result<()>;
    fn recv(&self, buf: &mut [u8]) -> io::Result<usize>;
    /// Returns the whole length of the datagram, of which `buf` may hold only the start.
    fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)>;
    fn send(&self, bufs: &[IoSlice<'_>], to: Option<&SockAddr>) -> io::Result<usize>;
    /// What `poll` would report for a read.
    fn read_events(&self) -> io::Result<PollFlags>;
    /// `SIOCOUTQ`.
    fn unacknowledged(&self) -> io::Result<usize>;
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
    pub(crate) fn new(buffer_size: usize) -> Self {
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

pub(super) fn no_descriptor() -> io::Error {
    not_simulated("file descriptors")
}

pub(super) fn no_option() -> io::Error {
    not_simulated("multicast and packet information options")
}

/// Says why a user's call on the placeholder, which a simulated socket lends, has failed.
pub(crate) fn explain(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::ENOTSOCK) if is_active() => no_descriptor(),
        _ => error,
    }
}

/// The reading end of a pipe with no writer: at its end at once, and no socket.
static PLACEHOLDER: OnceCell<OwnedFd> = OnceCell::new();

/// The descriptor that a simulated socket lends, as a closed one does.
pub(super) fn placeholder() -> io::Result<BorrowedFd<'static>> {
    let opened = PLACEHOLDER.get_or_try_init(|| io::pipe().map(|(end, _)| end.into()));
    opened.map(AsFd::as_fd)
}
