//! A stream: a `Conn` made of channels.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use gonet::context::Context;
use gonet::net::{self, Addr, Conn, Deadline};
use gonet::select;
use gonet::sync::Chan;

use super::frame::{Frame, MAX_DATA, StreamId};
use super::link::{Flow, Link};

pub(super) struct Stream {
    link: Arc<Link>,
    id: StreamId,
    flow: Flow,
    /// Its turn comes with what is left of the last frame.
    reading: Direction<VecDeque<u8>>,
    writing: Direction<()>,
    closed: AtomicBool,
}

struct Direction<T> {
    deadline: Deadline,
    /// A lock that `select!` can wait for: whoever has taken the one value has the turn.
    turn: Chan<T>,
}

impl<T: Send + Default> Direction<T> {
    fn new() -> Self {
        let (deadline, turn) = (Deadline::new(), Chan::new(1));
        let _ = turn.send(T::default());
        Self { deadline, turn }
    }
}

impl Stream {
    pub(super) fn new(link: &Arc<Link>, id: StreamId) -> net::Result<Self> {
        Ok(Self {
            flow: link.add(id)?,
            link: Arc::clone(link),
            id,
            reading: Direction::new(),
            writing: Direction::new(),
            closed: AtomicBool::new(false),
        })
    }

    fn check_open(&self) -> net::Result<()> {
        if self.closed.load(SeqCst) {
            return Err(net::Error::closed());
        }
        Ok(())
    }

    /// Receives from `chan`. A close, the deadline and the caller's context come first, in that
    /// order, even if a value is waiting.
    fn wait<T: Send>(&self, chan: &Chan<T>, deadline: &Deadline) -> net::Result<Option<T>> {
        let ctx = Context::current();
        loop {
            self.check_open()?;
            deadline.check()?;
            ctx.err().map_or(Ok(()), Err)?;
            select! {
                recv(chan) -> value => return Ok(value),
                recv(deadline.chan()) => {}
                recv(ctx.done()) => {}
            }
        }
    }

    fn in_turn<T: Send>(
        &self,
        direction: &Direction<T>,
        call: impl FnOnce(&mut T) -> net::Result<usize>,
    ) -> net::Result<usize> {
        let turn = self.wait(&direction.turn, &direction.deadline)?;
        let mut state = turn.expect("a turn is never closed");
        let result = call(&mut state);
        let _ = direction.turn.send(state);
        result
    }

    fn write_frame(&self, data: &[u8]) -> net::Result<()> {
        // If the credits have been closed, `send` says why.
        self.wait(&self.flow.credits, &self.writing.deadline)?;
        self.link.send(self.id, Frame::Data(data.to_vec()))
    }

    fn addr_on(&self, conn_addr: &Addr) -> Addr {
        Addr::Custom {
            network: "mux".into(),
            address: format!("{conn_addr}#{}", self.id),
        }
    }

    fn in_op(&self, op: &'static str) -> impl Fn(net::Error) -> net::Error {
        move |error| error.with_op(op, "mux", self.local_addr(), self.remote_addr())
    }
}

impl Conn for Stream {
    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        let read = self.in_turn(&self.reading, |unread| {
            if unread.is_empty() && !buf.is_empty() {
                let Some(data) = self.wait(&self.flow.inbound, &self.reading.deadline)? else {
                    return self.link.ending(self.id).map(|()| 0);
                };
                *unread = data.into();
                // What has arrived is worth reading even if the link has failed since.
                let _ = self.link.send(self.id, Frame::Credit);
            }
            Ok(unread.read(buf)?)
        });
        read.map_err(self.in_op("read"))
    }

    fn write(&self, buf: &[u8]) -> net::Result<usize> {
        let written = self.in_turn(&self.writing, |()| {
            buf.chunks(MAX_DATA).try_fold(0, |count, data| {
                let sent = self.write_frame(data);
                sent.map_err(|error| error.with_bytes_transferred(count))?;
                Ok(count + data.len())
            })
        });
        written.map_err(self.in_op("write"))
    }

    fn close(&self) -> net::Result<()> {
        self.closed.store(true, SeqCst);
        let sent = self.link.send(self.id, Frame::Close);
        sent.map_err(self.in_op("close"))
    }

    fn close_write(&self) -> net::Result<()> {
        let sent = self.link.send(self.id, Frame::Finish);
        sent.map_err(self.in_op("close"))
    }

    fn local_addr(&self) -> Addr {
        self.addr_on(&self.link.conn.local_addr())
    }

    fn remote_addr(&self) -> Addr {
        self.addr_on(&self.link.conn.remote_addr())
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> net::Result<()> {
        self.check_open().map(|()| self.reading.deadline.set(t))
    }

    fn set_write_deadline(&self, t: Option<Instant>) -> net::Result<()> {
        self.check_open().map(|()| self.writing.deadline.set(t))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
