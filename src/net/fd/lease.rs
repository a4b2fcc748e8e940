//! `Lease`: a socket whose descriptor number can be lent past its close.
//!
//! `AsFd` promises that a number stays open for as long as it is borrowed, yet `close` takes
//! `&self`. So closing a socket whose number was ever lent puts an inert placeholder under that
//! number, and the number is given back only when the owner is dropped.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::{DupFlags, dup3};
use socket2::SockRef;

use super::fd_mutex::FdMutex;
use super::simulated::placeholder;
use super::socket::{Socket, as_simulated};
use crate::runtime::netpoll::Registration;
use crate::runtime::primitives::AtomicBool;

pub(super) struct Lease {
    socket: FdMutex<Socket>,
    placeholder: BorrowedFd<'static>,
    /// `Relaxed`: it is set by a user of `socket` and read by its closer, which that lock orders.
    lent: AtomicBool,
    /// The lent number, from the close to the drop.
    number: OnceLock<OwnedFd>,
}

impl Lease {
    /// Opens the placeholder now, so that neither lending nor closing can fail.
    pub(super) fn reserve() -> io::Result<impl FnOnce(Socket) -> Self> {
        let placeholder = placeholder()?;
        Ok(move |socket| Self {
            socket: FdMutex::new(socket),
            placeholder,
            lent: AtomicBool::new(false),
            number: OnceLock::new(),
        })
    }

    pub(super) fn lend(&self) -> BorrowedFd<'_> {
        let Ok(socket) = self.socket.reference() else {
            return self.number.get().map_or(self.placeholder, AsFd::as_fd);
        };
        if as_simulated(&socket).is_some() {
            return self.placeholder;
        }
        self.lent.store(true, Relaxed);
        // SAFETY: with `lent` set, `close` keeps the number open in `self.number`, and `take`
        // cannot be called until this borrow of `self` ends.
        unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) }
    }

    /// Waits for the socket's users to leave, as [`FdMutex::close`] does. Dropping the result closes
    /// the socket.
    pub(super) fn close(
        &self,
        poll: &Registration,
    ) -> Option<impl Deref<Target = Socket> + Send + use<'_>> {
        // SAFETY: `retire` keeps the number open if it has been lent.
        let socket = unsafe { self.socket.close(poll) }?;
        Some(scopeguard::guard(socket, |socket| self.retire(socket)))
    }

    fn retire(&self, socket: Socket) {
        if !self.lent.load(Relaxed) {
            return;
        }
        let mut number = OwnedFd::from(socket);
        if dup3(self.placeholder, &mut number, DupFlags::CLOEXEC).is_err() {
            // The descriptor limit has been lowered below this number. The peer is told at least.
            let _ = SockRef::from(&number).shutdown(std::net::Shutdown::Both);
        }
        self.number.get_or_init(|| number);
    }

    pub(super) fn take(&mut self) -> Option<Socket> {
        self.socket.take()
    }
}

impl Deref for Lease {
    type Target = FdMutex<Socket>;

    #[inline]
    fn deref(&self) -> &FdMutex<Socket> {
        &self.socket
    }
}
