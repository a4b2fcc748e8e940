//! `NetFd`: its life from open to close, its deadlines, and the loop that waits and tries again.

use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};
use std::time::Instant;
use std::{fmt, thread};

use socket2::Domain;

use super::fd_mutex::Guard;
use super::lease::Lease;
use super::sigpipe::without_sigpipe;
use super::socket::{Socket, as_simulated};
use super::sys;
use crate::net::error::failed;
use crate::net::network::Network;
use crate::net::sockaddr::to_addr;
use crate::net::{Addr, Error, Result, UnixNetwork};
use crate::runtime::netpoll::{Mode, Next, PollError, Registration};
use crate::runtime::sim::{self, Origin, SwitchPoint};
use crate::runtime::{self, Nanos, WaitReason, maybe_yield, maybe_yield_before_syscall};

/// How errors and [`dump`](runtime::dump) name a socket.
#[derive(Debug)]
pub(crate) struct Endpoints {
    pub(crate) network: Network,
    pub(crate) local: Addr,
    pub(crate) remote: Addr,
}

impl Endpoints {
    fn network_name(&self) -> &str {
        match &self.local {
            Addr::Custom { network, .. } => network,
            _ => self.network.name(),
        }
    }
}

impl fmt::Display for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.network_name(), self.local)?;
        match &self.remote {
            Addr::Nil => Ok(()),
            remote => write!(f, "->{remote}"),
        }
    }
}

/// A non-blocking socket, or another descriptor that can be polled, behind blocking calls.
///
/// Its methods return bare causes. The public method that calls one adds the operation and the
/// addresses, once, with [`op_error`](Self::op_error).
#[doc(alias("netFD", "poll.FD"))]
pub(crate) struct NetFd {
    pub(super) socket: Lease,
    pub(super) poll: Registration,
    pub(super) kind: FdKind,
    /// See [`expose`](Self::expose). `Relaxed`: it is set before the socket is handed out.
    exposed: AtomicBool,
    /// Shared by the calls that rely on `O_NONBLOCK`, and taken alone to set `exposed`.
    exposure: RwLock<()>,
    domain: Domain,
    endpoints: Arc<Endpoints>,
    pub(super) origin: Origin,
}

impl NetFd {
    /// Takes over `socket`, which is non-blocking.
    pub(crate) fn new(socket: Socket, domain: Domain, endpoints: Endpoints) -> Result<Self> {
        if let Some(simulated) = as_simulated(&socket) {
            let poll = Registration::open()?;
            simulated.register(poll.edges())?;
            let fd = Self::reserve_with(poll)?(socket, domain, endpoints);
            // Its reads can be short, and the kernel cannot splice it.
            fd.expose();
            return Ok(fd);
        }
        Ok(Self::reserve()?(socket, domain, endpoints))
    }

    /// Does the part of [`new`](Self::new) that can fail, before there is a socket to lose.
    pub(crate) fn reserve() -> Result<impl FnOnce(Socket, Domain, Endpoints) -> Self> {
        sim::refuse("file descriptors")?;
        Self::reserve_with(Registration::open()?)
    }

    fn reserve_with(poll: Registration) -> Result<impl FnOnce(Socket, Domain, Endpoints) -> Self> {
        let lease = Lease::reserve()?;
        Ok(|socket, domain, endpoints: Endpoints| {
            let fd = Self {
                poll,
                socket: lease(socket),
                kind: match endpoints.network {
                    Network::Tcp(_) => FdKind::Tcp,
                    _ => FdKind::Socket,
                },
                exposed: AtomicBool::new(false),
                exposure: RwLock::new(()),
                domain,
                endpoints: Arc::new(endpoints),
                origin: Origin::here(),
            };
            fd.poll.set_label(fd.endpoints.clone());
            fd
        })
    }

    /// Like [`reserve`](Self::reserve), for an [`FdConn`](crate::net::FdConn)'s descriptor and the
    /// address that names it. Its network is that of any local stream of bytes.
    pub(crate) fn reserve_file(kind: FdKind) -> Result<impl FnOnce(OwnedFd, Addr) -> Self> {
        let adopt = Self::reserve()?;
        Ok(move |fd: OwnedFd, name| {
            let endpoints = Endpoints {
                network: Network::Unix(UnixNetwork::Stream),
                local: name,
                remote: Addr::Nil,
            };
            let mut file = adopt(fd.into(), Domain::UNIX, endpoints);
            file.kind = kind;
            file.expose();
            file
        })
    }

    /// Records the addresses that the kernel chose.
    pub(crate) fn set_addrs(&mut self, local: Addr, remote: Addr) {
        self.endpoints = Arc::new(Endpoints {
            network: self.network(),
            local,
            remote,
        });
        self.poll.set_label(self.endpoints.clone());
    }

    pub(crate) fn domain(&self) -> Domain {
        self.domain
    }

    pub(crate) fn network(&self) -> Network {
        self.endpoints.network
    }

    pub(crate) fn local_addr(&self) -> &Addr {
        &self.endpoints.local
    }

    pub(crate) fn remote_addr(&self) -> &Addr {
        &self.endpoints.remote
    }

    /// Whether it came from [`reserve_file`](Self::reserve_file).
    pub(crate) fn is_file(&self) -> bool {
        matches!(self.local_addr(), Addr::Custom { .. })
    }

    /// Gives up the short cuts that hold only for a socket with gonet's own options and no
    /// duplicate: that a short read emptied it, that no call can block, that close is instant.
    pub(crate) fn expose(&self) {
        if !self.is_exposed() {
            let _alone = self.exposure.write();
            self.exposed.store(true, Relaxed);
        }
        self.poll.distrust_short_reads();
    }

    /// Makes a system call that has no `MSG_DONTWAIT`, unless a duplicate may have cleared
    /// `O_NONBLOCK`. None can be made while `call` runs, so it must not park.
    pub(super) fn unless_exposed<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let _shared = self.exposure.read();
        (!self.is_exposed()).then(call)
    }

    pub(crate) fn is_exposed(&self) -> bool {
        self.exposed.load(Relaxed)
    }

    /// Waits until no other call uses the direction.
    #[inline]
    pub(crate) fn lock(&self, intent: Intent) -> Result<LockedDirection<'_>> {
        self.origin.check("socket");
        let _yield = YieldAfterCall::new();
        let socket = self.socket.lock(intent.mode(), intent.reason(), &self.poll);
        Ok(LockedDirection {
            socket: socket.map_err(poll_error)?,
            poll: &self.poll,
            kind: self.kind,
            intent,
            _yield,
        })
    }

    /// Makes a system call that never waits, such as `setsockopt`.
    pub(crate) fn control<T>(
        &self,
        syscall: &'static str,
        call: impl FnOnce(&Socket) -> io::Result<T>,
    ) -> Result<T> {
        self.with_socket(call)?.map_err(failed(syscall))
    }

    /// Keeps the socket open while `call` runs, without excluding any other.
    pub(crate) fn with_socket<T>(&self, call: impl FnOnce(&Socket) -> T) -> Result<T> {
        self.origin.check("socket");
        let socket = self.socket.reference().map_err(poll_error)?;
        Ok(call(&socket))
    }

    /// Fails if the socket has no descriptor to hand out, which is so in a simulation.
    pub(crate) fn check_descriptor(&self) -> Result<()> {
        self.origin.check("socket");
        Ok(sim::refuse("file descriptors")?)
    }

    /// Another descriptor for the socket, which is close-on-exec.
    pub(crate) fn duplicate(&self) -> Result<OwnedFd> {
        self.expose();
        self.control("fcntl", Socket::try_clone).map(OwnedFd::from)
    }

    /// Sets an option. Unlike the rest, it names the operation, which is the same for all.
    pub(crate) fn set_option(&self, set: impl FnOnce(&Socket) -> io::Result<()>) -> Result<()> {
        let result = self.control("setsockopt", set);
        result.map_err(|error| self.op_error("set", error))
    }

    #[inline]
    pub(crate) fn set_deadline(&self, modes: &[Mode], deadline: Option<Instant>) -> Result<()> {
        self.origin.check("socket");
        if self.socket.is_closed() {
            return Err(Error::closed());
        }
        let deadline = Nanos::from(deadline);
        for &mode in modes {
            self.move_deadline(mode, deadline);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn move_deadline(&self, mode: Mode, deadline: Nanos) {
        if self.poll.set_deadline(mode, deadline) {
            self.socket.deadline_moved_earlier(mode, deadline);
        }
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> Result<()> {
        self.control("shutdown", |socket| socket.shutdown(how))
    }

    /// Fails the calls in progress, waits for them to leave, and closes the socket.
    pub(crate) fn close(&self) -> Result<()> {
        self.origin.check("socket");
        sim::switch_point(SwitchPoint::Close);
        // Only the socket of a crashed host has no address. Its calls in progress would never leave.
        if sim::is_active() && self.with_socket(|socket| socket.local_addr().is_err())? {
            return Ok(());
        }
        let closing = self.socket.close(&self.poll);
        let closing = closing.ok_or_else(Error::closed)?;
        self.poll.close(closing.as_fd());
        if self.lingers(&closing) {
            runtime::blocking(move || drop(closing));
        }
        Ok(())
    }

    /// Takes the socket out of the netpoller, unless it is closed.
    pub(crate) fn detach(&mut self) -> Option<Socket> {
        let socket = self.socket.take()?;
        self.poll.close(socket.as_fd());
        Some(socket)
    }

    /// Whether closing can block the thread, which `SO_LINGER` does even to a non-blocking socket.
    fn lingers(&self, socket: &Socket) -> bool {
        self.is_exposed() && matches!(socket.linger(), Ok(Some(time)) if !time.is_zero())
    }

    /// Names the operation and both addresses.
    #[cold]
    pub(crate) fn op_error(&self, op: &'static str, error: Error) -> Error {
        let (local, remote) = (self.local_addr().clone(), self.remote_addr().clone());
        error.with_op(op, self.endpoints.network_name(), local, remote)
    }

    /// Names the operation and the local address alone, as Go does for listeners and deadlines.
    #[cold]
    pub(crate) fn local_op_error(&self, op: &'static str, error: Error) -> Error {
        let local = self.local_addr().clone();
        error.with_op(op, self.endpoints.network_name(), Addr::Nil, local)
    }
}

impl AsFd for NetFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.expose();
        self.socket.lend()
    }
}

impl Drop for NetFd {
    fn drop(&mut self) {
        if let Some(socket) = self.detach()
            && self.lingers(&socket)
        {
            // With no thread to be had, the job is dropped, which closes the socket here.
            let _ = runtime::spawn_blocking(move || drop(socket));
        }
    }
}

impl fmt::Debug for NetFd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.endpoints)?;
        if self.socket.is_closed() {
            f.write_str(" (closed)")?;
        }
        Ok(())
    }
}

/// The address that `socket` is bound to.
pub(crate) fn local_addr(network: Network, socket: &Socket) -> Addr {
    socket
        .local_addr()
        .map_or(Addr::Nil, |raw| to_addr(network, &raw))
}

/// Fails with the error that is pending on `socket`, if there is one.
pub(crate) fn take_failure(socket: &Socket) -> io::Result<()> {
    match socket.take_error()? {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// What a call wants of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
    Accept,
    Connect,
}

impl Intent {
    #[inline]
    fn mode(self) -> Mode {
        match self {
            Self::Read | Self::Accept => Mode::Read,
            Self::Write | Self::Connect => Mode::Write,
        }
    }

    #[inline]
    fn reason(self) -> WaitReason {
        match self {
            Self::Read => WaitReason::Read,
            Self::Write => WaitReason::Write,
            Self::Accept => WaitReason::Accept,
            Self::Connect => WaitReason::Connect,
        }
    }
}

/// While it lasts the socket stays open, and no other call uses this direction.
pub(crate) struct LockedDirection<'a> {
    pub(super) socket: Guard<'a, Socket>,
    pub(super) poll: &'a Registration,
    pub(super) kind: FdKind,
    intent: Intent,
    /// It comes last, so that the lock has been released.
    _yield: YieldAfterCall,
}

/// Ends a call by yielding if the time slice is over. Were that to come first, a slow neighbour
/// could use up the deadline of a call that has no need to wait.
struct YieldAfterCall {
    /// A worker's goroutines share `thread::panicking`, so only a change means that the call unwinds.
    was_panicking: bool,
}

impl YieldAfterCall {
    #[inline]
    fn new() -> Self {
        Self {
            was_panicking: thread::panicking(),
        }
    }
}

impl Drop for YieldAfterCall {
    #[inline]
    fn drop(&mut self) {
        if self.was_panicking || !thread::panicking() {
            maybe_yield();
        }
    }
}

impl LockedDirection<'_> {
    /// Calls `attempt` until it gives anything but `WouldBlock` or `Interrupted`, and parks while
    /// the socket is not ready. A close, the deadline or the caller's context ends it, also before
    /// the first attempt.
    ///
    /// `syscall` names the attempt in an error.
    #[inline]
    pub(crate) fn retry<T>(
        &self,
        syscall: &'static str,
        mut attempt: impl FnMut(&Socket) -> io::Result<T>,
    ) -> Result<T> {
        let (mode, reason) = (self.intent.mode(), self.intent.reason());
        let mut next = self.poll.prepare(mode).map_err(poll_error)?;
        if next == Next::Try {
            maybe_yield_before_syscall();
        }
        let mut is_skipped = next == Next::Wait;
        loop {
            let mut failure = None;
            if next == Next::Wait
                && let Err(error) = self.poll.wait(mode, self.socket.as_fd(), reason)
            {
                if !(is_skipped && self.poll.may_have_missed_data()) {
                    return Err(poll_error(error));
                }
                failure = Some(error);
            }
            is_skipped = false;
            next = match attempt(&self.socket) {
                Ok(done) => {
                    if mode == Mode::Write {
                        sim::switch_point(SwitchPoint::Sent);
                    }
                    return Ok(done);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => Next::Wait,
                Err(error) if error.kind() == ErrorKind::Interrupted => self.start_over()?,
                Err(error) => return Err(Error::syscall(syscall, error)),
            };
            if let Some(error) = failure {
                return Err(poll_error(error));
            }
        }
    }

    /// An attempt that is interrupted every time must still yield and meet its deadline.
    #[cold]
    fn start_over(&self) -> Result<Next> {
        maybe_yield();
        self.poll.prepare(self.intent.mode()).map_err(poll_error)
    }

    /// Notes that a read found nothing more, so that the next one can wait without trying first.
    #[inline]
    pub(crate) fn note_drained(&self) {
        self.poll.note_drained();
    }
}

#[cold]
pub(super) fn poll_error(error: PollError) -> Error {
    match error {
        PollError::Closing => Error::closed(),
        PollError::Timeout => Error::timeout(),
        PollError::Interrupted(interrupt) => Error::interrupted(interrupt),
        PollError::NotPollable(error) => Error::syscall("epoll_ctl", error),
    }
}

/// Which system calls move a descriptor's bytes. Each of its methods is one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FdKind {
    /// A socket on which a read that does not fill its buffer has left nothing behind.
    Tcp,
    /// Any other socket. As on TCP, its calls never block, whatever `O_NONBLOCK` says.
    Socket,
    /// A pipe or a FIFO, whose writes can raise `SIGPIPE`.
    Pipe,
    /// A terminal, a device, an eventfd or the like.
    Other,
}

impl FdKind {
    #[inline]
    fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Socket)
    }

    #[inline]
    pub(super) fn read(self, fd: &Socket, buf: &mut [u8]) -> io::Result<usize> {
        if self.is_socket() {
            return sys::recv(fd, buf);
        }
        Ok(rustix::io::read(fd, buf)?)
    }

    #[inline]
    pub(super) fn write(self, fd: &Socket, buf: &[u8]) -> io::Result<usize> {
        if self.is_socket() {
            return sys::send(fd, buf);
        }
        self.write_file(buf.len(), || rustix::io::write(fd, buf))
    }

    /// Writes from as many of `bufs` as one call can take.
    pub(super) fn write_vectored(self, fd: &Socket, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        // A call that was given only empty ones would make no progress.
        let bufs = &bufs[bufs.iter().take_while(|buf| buf.is_empty()).count()..];
        if self.is_socket() {
            return sys::send_vectored(fd, bufs);
        }
        let len = bufs.iter().map(|buf| buf.len()).sum();
        self.write_file(len, || rustix::io::writev(fd, bufs))
    }

    fn write_file(
        self,
        len: usize,
        write: impl FnOnce() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let written = match self {
            Self::Pipe => without_sigpipe(len, || Ok(write()?))?,
            _ => write()?,
        };
        if written == 0 && len > 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        Ok(written)
    }
}
