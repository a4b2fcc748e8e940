//! A real `NetFd`, whose reads and writes go to the model's kernel.

use std::sync::Arc;

use socket2::{Domain, Type};

use crate::net::addr::{Family, Network};
use crate::net::fd::Socket;
use crate::net::fd::{Endpoints, Intent, NetFd};
use crate::net::{Addr, Result};
use crate::runtime::Nanos;
use crate::runtime::loom::kernel::Wire;
use crate::runtime::netpoll::Mode;

#[derive(Clone)]
pub(super) struct Conn {
    pub(super) fd: Arc<NetFd>,
    pub(super) wire: Wire,
}

/// A descriptor to own and to close. Nothing passes through it.
pub(super) fn idle_socket() -> Socket {
    Socket::new(Domain::UNIX, Type::DGRAM, None).unwrap()
}

impl Conn {
    pub(super) fn open() -> Self {
        let socket = idle_socket();
        let wire = Wire::of(&socket);
        let endpoints = Endpoints {
            network: Network::Tcp(Family::Any),
            local: Addr::Nil,
            remote: Addr::Nil,
        };
        let fd = Arc::new(NetFd::new(socket, Domain::UNIX, endpoints).unwrap());
        Self { fd, wire }
    }

    /// Every read is short, so a goroutine's next one waits without trying first.
    pub(super) fn read(&self) -> Result<usize> {
        let locked = self.fd.lock(Intent::Read)?;
        let count = locked.retry("read", |_| self.wire.read())?;
        self.fd.poll.note_drained();
        Ok(count)
    }

    pub(super) fn write(&self) -> Result<()> {
        let locked = self.fd.lock(Intent::Write)?;
        locked.retry("write", |_| self.wire.write())
    }

    pub(super) fn set_read_deadline(&self, deadline: Nanos) {
        self.fd.move_deadline(Mode::Read, deadline);
    }

    /// `f` with a clone of this conn, for another thread to run.
    pub(super) fn call<T>(&self, f: fn(&Self) -> T) -> impl FnOnce() -> T + use<T> {
        let conn = self.clone();
        move || f(&conn)
    }
}
