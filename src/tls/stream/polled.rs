//! Reading and writing a stream from a future.
//!
//! A poll holds the stream's locks only while it runs. One that is pending waits on the transport,
//! which also wakes it if another call takes the bytes that it was waiting for.

use std::io::{self, ErrorKind, IoSlice};
use std::panic::Location;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker, ready};

use super::deadline::Deadline;
use super::read::Incoming;
use super::write::Outgoing;
use super::{Link, Stream, is_resumable};
use crate::net::traits::{PollRead, PollWrite, Polled};
use crate::net::{Conn, Result};
use crate::runtime::netpoll::{WatchId, Watcher, Watchers};
use crate::runtime::{go_detached, no_yield};
use crate::sync::{Mutex, MutexGuard};

/// How many times one poll takes in bytes that give no data, before it lets other tasks run.
const MAX_RECEIVES: usize = 64;

/// A lock that a blocking call can hold for as long as it waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lock {
    Handshaking,
    Incoming,
    Outgoing,
}

impl Stream {
    /// A stream can be polled if its transport can be both ways, since a handshake needs both.
    pub(in crate::tls) fn polled(self: &Arc<Self>) -> Polled<'_> {
        let below = self.transport.__polled();
        match (below.read, below.write) {
            (Some(_), Some(_)) => Polled::both(self),
            _ => Polled::default(),
        }
    }

    /// Runs one poll, which must not switch goroutines: its caller may hold a lock of std's.
    fn poll_while_open<T>(
        &self,
        op: &'static str,
        poll: impl FnOnce() -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        self.check_open(op)?;
        no_yield(poll).map_err(|error| self.check_open(op).err().unwrap_or(error))
    }

    /// Takes `mutex`, which `lock` names. If another call has it, a goroutine queues in the place of
    /// the polls that want it, and wakes them. That call is bound by the same deadline and close.
    fn poll_lock<'a, T>(
        self: &Arc<Self>,
        lock: Lock,
        mutex: &'a Mutex<T>,
        watcher: Watcher<'_>,
    ) -> Poll<MutexGuard<'a, T>> {
        if let Some(guard) = mutex.try_lock() {
            return Poll::Ready(guard);
        }
        let entry = watcher.to_entry();
        let mut contenders = self.contenders.lock();
        let known = contenders.iter().position(|&(wanted, _)| wanted == lock);
        let at = known.unwrap_or_else(|| {
            contenders.push((lock, Watchers::default()));
            contenders.len() - 1
        });
        let _replaced = contenders[at].1.insert(entry);
        drop(contenders);
        if known.is_none() {
            let stream = Arc::clone(self);
            let wait = move || stream.wake_when_free(lock);
            go_detached(Some("tls lock"), Location::caller(), wait);
        }
        Poll::Pending
    }

    fn wake_when_free(&self, lock: Lock) {
        match lock {
            Lock::Handshaking => drop(self.handshaking.lock()),
            Lock::Incoming => drop(self.incoming.lock()),
            Lock::Outgoing => drop(self.outgoing.lock()),
        }
        let mut contenders = self.contenders.lock();
        let waiting = contenders
            .extract_if(.., |(wanted, _)| *wanted == lock)
            .next();
        drop(contenders);
        if let Some((_, watchers)) = waiting {
            watchers.wake();
        }
    }

    /// Completes the handshake for a read or a write, within that call's own deadline.
    fn poll_handshake(
        self: &Arc<Self>,
        op: &'static str,
        deadline: &Deadline,
        watcher: Watcher<'_>,
    ) -> Poll<Result<()>> {
        if self.state().is_some() {
            return Poll::Ready(Ok(()));
        }
        self.check_deadline(op, deadline)?;
        let polled =
            (self.poll_lock(Lock::Handshaking, &self.handshaking, watcher)).map(|mut hello| {
                Link::poll(&self.transport, watcher, |link| {
                    self.exchange_flights(link, &mut hello)
                })
            });
        if let Poll::Ready(done @ Poll::Ready(_)) = polled {
            deadline.unwatch(watcher.id);
            return done;
        }
        // The transport may be waiting in the other direction, under the other deadline.
        deadline.watch(watcher);
        Poll::Pending
    }

    /// Decrypts until `take` finds data or the end.
    fn poll_plaintext<T>(
        self: &Arc<Self>,
        watcher: Watcher<'_>,
        mut take: impl FnMut(&mut Incoming) -> io::Result<T>,
    ) -> Poll<Result<T>> {
        const OP: &str = "read";

        ready!(self.poll_handshake(OP, &self.read_deadline, watcher))?;
        self.check_deadline(OP, &self.read_deadline)?;
        let mut incoming = ready!(self.poll_lock(Lock::Incoming, &self.incoming, watcher));
        for _ in 0..MAX_RECEIVES {
            match take(&mut incoming) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map_err(|error| self.error(OP, error))),
            }
            incoming.check_intact()?;
            let receive = |link: &Link<'_>| self.receive_and_reply(link, &mut incoming);
            ready!(Link::poll(&self.transport, watcher, receive))?;
        }
        watcher.waker.wake_by_ref();
        Poll::Pending
    }

    /// Locks the writing side once all that is overdue has been sent.
    fn poll_sent(self: &Arc<Self>, watcher: Watcher<'_>) -> Poll<Result<MutexGuard<'_, Outgoing>>> {
        let mut outgoing = ready!(self.poll_lock(Lock::Outgoing, &self.outgoing, watcher));
        if self.overdue.load(SeqCst) {
            let flush = |link: &Link<'_>| self.flush(link, &mut outgoing);
            ready!(Link::poll(&self.transport, watcher, flush))?;
        }
        outgoing.check_intact()?;
        Poll::Ready(Ok(outgoing))
    }

    fn poll_batch(
        self: &Arc<Self>,
        watcher: Watcher<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        const OP: &str = "write";

        let bufs = &bufs[bufs.iter().take_while(|buf| buf.is_empty()).count()..];
        self.check_deadline(OP, &self.write_deadline)?;
        self.check_not_shut_down()?;
        if bufs.is_empty() {
            return Poll::Ready(Ok(0));
        }
        ready!(self.poll_handshake(OP, &self.write_deadline, watcher))?;
        let mut outgoing = ready!(self.poll_sent(watcher))?;
        self.check_not_shut_down()?;
        // The batch counts as written, so its rest must go out even if nobody polls again. Whoever
        // does poll takes this watcher's place.
        let flusher = || Arc::new(Flusher(Arc::downgrade(self))).into();
        let waker: &Waker = self.flusher.get_or_init(flusher);
        let link = Link::polled(&self.transport, Watcher { waker, ..watcher });
        let count = self.encrypt(bufs, &link, &mut outgoing)?;
        let _ = self.send(&link, &mut outgoing);
        Poll::Ready(outgoing.check_intact().map(|()| count))
    }

    fn unwatch(&self, id: WatchId, deadline: &Deadline) {
        let below = self.transport.__polled();
        below.reader().unwatch_read(id);
        below.writer().unwatch_write(id);
        deadline.unwatch(id);
        let mut contenders = self.contenders.lock();
        let _removed = Vec::from_iter(contenders.iter_mut().filter_map(|(_, all)| all.remove(id)));
        drop(contenders);
    }
}

impl PollRead for Arc<Stream> {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        self.poll_while_open("read", || {
            if buf.is_empty() {
                return Poll::Ready(Ok(0));
            }
            let read = |incoming: &mut Incoming| self.read_buffered(incoming, buf);
            let count = ready!(self.poll_plaintext(watcher, read))?;
            self.has_read.store(true, Relaxed);
            Poll::Ready(Ok(count))
        })
    }

    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()> {
        let first_chunk = |_: &mut Incoming| self.session().reader().into_first_chunk().map(drop);
        let peek = || self.poll_plaintext(watcher, first_chunk);
        // A socket reports a reset only once, so it is kept for the read.
        if let Err(error) = ready!(self.poll_while_open("read", peek))
            && !is_resumable(&error)
            && let Some(mut incoming) = self.incoming.try_lock()
        {
            incoming.fail(error);
        }
        Poll::Ready(())
    }

    fn is_costly(&self) -> bool {
        self.state().is_none()
    }

    fn unwatch_read(&self, id: WatchId) {
        self.unwatch(id, &self.read_deadline);
    }
}

impl PollWrite for Arc<Stream> {
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        self.poll_while_open("write", || self.poll_batch(watcher, bufs))
    }

    fn poll_flush(&self, watcher: Watcher<'_>) -> Poll<Result<()>> {
        self.poll_while_open("write", || {
            // Until then, what is waiting is the handshake's to send.
            if self.state().is_some() {
                drop(ready!(self.poll_sent(watcher))?);
            }
            self.transport.__polled().writer().poll_flush(watcher)
        })
    }

    fn poll_close_write(&self, watcher: Watcher<'_>) -> Poll<Result<()>> {
        self.poll_while_open("close", || {
            self.check_established()?;
            let mut outgoing = ready!(self.poll_lock(Lock::Outgoing, &self.outgoing, watcher));
            if !self.write_closed.load(SeqCst) {
                self.allow_time_for_close_notify();
            }
            let shut = |link: &Link<'_>| self.send_close_notify(link, &mut outgoing);
            ready!(Link::poll(&self.transport, watcher, shut))?;
            self.transport.__polled().writer().poll_flush(watcher)
        })
    }

    fn unwatch_write(&self, id: WatchId) {
        self.unwatch(id, &self.write_deadline);
        self.send_overdue();
    }
}

/// Has the rest of a batch sent when the transport has room.
struct Flusher(Weak<Stream>);

impl Wake for Flusher {
    fn wake(self: Arc<Self>) {
        // On a goroutine, since this may be a poller, which must not drop the last handle.
        go_detached(Some("tls sender"), Location::caller(), move || {
            self.0.upgrade().inspect(Stream::send_overdue);
        });
    }
}
