//! One dial, and its attempts on one address after another.

use std::io;
use std::time::{Duration, Instant};

use socket2::Protocol;

use super::budget::{earlier, end_of_share};
use crate::context::Context;
use crate::net::addr::Network;
use crate::net::fd::{NetFd, sys};
use crate::net::resolver::Target;
use crate::net::socket::{NewSocket, Options};
use crate::net::{Addr, Cause, Error, Result, UnixNetwork};
use crate::runtime::prepare_timers;
use crate::time;

/// How often an address is dialled while the port that the kernel picks is of no use.
const PORT_TRIES: usize = 3;

/// The winning socket, or every attempt's error in the order of their starts.
pub(super) type Outcome = std::result::Result<NetFd, Vec<Error>>;

/// What the attempts of one dial have in common. Its context is the one that the caller runs under.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dial<'a> {
    pub(super) options: &'a Options,
    /// The network as the caller spelled it.
    pub(super) name: &'a str,
    pub(super) network: Network,
    pub(super) protocol: Option<Protocol>,
    pub(super) local: &'a Addr,
    /// The dialer's own. The context's is left to the context, so that a caller who is told of a
    /// timeout finds the context done.
    pub(super) deadline: Option<Instant>,
}

impl Dial<'_> {
    /// Tries each of `targets` when the one before has failed. If `more_may_come`, it leaves a share
    /// of the time for them.
    #[doc(alias = "dialSerial")]
    pub(super) fn in_turn(self, targets: &[Target], more_may_come: bool) -> Outcome {
        let sharers = targets.len() + usize::from(more_may_come);
        let mut failures = Vec::new();
        for (tried, target) in targets.iter().enumerate() {
            match self.with_share(sharers - tried).connect(&target.addr) {
                Ok(fd) => return Ok(fd),
                Err(error) => failures.push(self.op_error(target, error)),
            }
            if self.check().is_err() {
                break;
            }
        }
        Err(failures)
    }

    /// The same dial, with only the time that is due to the first of so many `addresses`.
    pub(super) fn with_share(self, addresses: usize) -> Self {
        let end = earlier(self.deadline, Context::current().deadline());
        let share = end.and_then(|end| end_of_share(time::now(), end, addresses));
        Self {
            deadline: share.or(self.deadline),
            ..self
        }
    }

    /// Calls `f` with a context that ends when the dial must.
    pub(super) fn with_context<T>(self, f: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        if self.deadline.is_none() {
            return f(&Context::current());
        }
        prepare_timers()?;
        let (ctx, cancel) = Context::current().with_deadline(self.deadline);
        scopeguard::defer!(cancel.cancel());
        f(&ctx)
    }

    /// Fails once the dial is cancelled or out of time.
    pub(super) fn check(self) -> Result<()> {
        match Context::current().err() {
            Some(ended) => Err(ended.into()),
            None if self.deadline.is_some_and(|end| end <= time::now()) => Err(Error::timeout()),
            None => Ok(()),
        }
    }

    /// Connects to one address, and returns a bare cause if it cannot.
    #[doc(alias = "dialSingle")]
    pub(super) fn connect(self, remote: &Addr) -> Result<NetFd> {
        let connect = |protocol| match self.network {
            Network::Tcp(_) if self.kernel_picks_port() => {
                from_any_port(|| self.connect_once(protocol, remote))
            }
            _ => self.connect_once(protocol, remote),
        };
        self.options
            .try_protocols(self.network, self.protocol, connect)
    }

    fn kernel_picks_port(self) -> bool {
        self.local
            .socket_addr()
            .is_none_or(|local| local.port() == 0)
    }

    fn connect_once(self, protocol: Option<Protocol>, remote: &Addr) -> Result<NetFd> {
        self.check()?;
        // A Unix datagram socket that has a name of its own is of use without a peer.
        let can_stand_alone =
            self.network == Network::Unix(UnixNetwork::Datagram) && is_given(self.local);
        if !is_given(remote) && !can_stand_alone {
            return Err(Cause::MissingAddress.into());
        }
        let mut socket = NewSocket::for_dial(self.network, protocol, self.local, remote)?;
        if let Network::Tcp(_) = self.network {
            self.options.prepare_tcp(&socket)?;
            if is_given(self.local) && self.kernel_picks_port() {
                // A port that `bind` picks is kept from every other socket, while one that
                // `connect` picks serves many peers. Without the option the dial still works.
                _ = socket.set_option(sys::option::set_bind_address_no_port);
            }
        }
        if let Some(hook) = &self.options.control {
            self.with_context(|ctx| socket.control(hook, ctx, remote))?;
            self.check()?;
        }
        if is_given(self.local) {
            socket.bind(self.local)?;
        }
        if is_given(remote) {
            socket.connect(remote, self.deadline)
        } else {
            socket.unconnected()
        }
    }

    pub(super) fn op_error(self, target: &Target, error: Error) -> Error {
        error.with_op("dial", self.name, self.local.clone(), target.shown())
    }

    /// The error of the whole dial: that which ended it early, or else the first address's.
    pub(super) fn summarize(self, failures: Vec<Error>) -> Error {
        let early_end = self.check().err();
        let is_early_end = |failure: &&Error| match &early_end {
            Some(end) if end.is_canceled() => failure.is_canceled(),
            Some(_) => failure.is_deadline_exceeded(),
            None => false,
        };
        let chief = failures.iter().find(is_early_end).unwrap_or(&failures[0]);
        chief.clone().with_attempts(failures)
    }
}

/// Repeats a TCP `connect` for which the kernel picks the local port, if it picks one that it then
/// cannot use, or the very port being dialled, so that the socket connects to itself.
fn from_any_port(connect: impl Fn() -> Result<NetFd>) -> Result<NetFd> {
    let mut tries = 0;
    loop {
        let error = match connect() {
            Ok(fd) if fd.local_addr() == fd.remote_addr() => {
                // A reset leaves no `TIME_WAIT` behind to keep the real server from its port.
                fd.control("setsockopt", |socket| {
                    socket.set_linger(Some(Duration::ZERO))
                })?;
                // Nobody listens on a port that was free to be picked.
                Error::syscall("connect", io::Error::from_raw_os_error(libc::ECONNREFUSED))
            }
            Err(error) if error.raw_os_error() == Some(libc::EADDRNOTAVAIL) => error,
            settled => return settled,
        };
        tries += 1;
        if tries == PORT_TRIES {
            return Err(error);
        }
    }
}

fn is_given(addr: &Addr) -> bool {
    match addr {
        Addr::Nil => false,
        Addr::Unix(addr) => !addr.name.is_empty(),
        _ => true,
    }
}
