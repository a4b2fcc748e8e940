//! What a session's streams share: the conn, the table of streams and the queue of frames.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::OnceLock;

use gonet::net::{self, DynConn};
use gonet::sync::{Chan, Mutex, TrySendError};

use super::frame::{Frame, StreamId, breach};

pub(super) const MAX_STREAMS: usize = 256;
const WINDOW: usize = 8;
/// A stream can have a window of data, a window of credits and three more frames queued, behind
/// those of the last stream in its place. Only a peer that cheats can fill this.
const MAX_QUEUED: usize = MAX_STREAMS * 2 * (2 * WINDOW + 3);

/// What a stream waits for. Each channel is closed once there is no more point in waiting.
#[derive(Clone)]
pub(super) struct Flow {
    pub(super) inbound: Chan<Vec<u8>>,
    pub(super) credits: Chan<()>,
}

/// How far one end of a stream has gone.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Open,
    Finished,
    Closed,
}

struct Entry {
    flow: Flow,
    ours: Stage,
    theirs: Stage,
}

pub(super) struct Link {
    pub(super) conn: DynConn,
    /// Frames are queued under this lock, so the peer sees the table change in the same order.
    streams: Mutex<HashMap<StreamId, Entry>>,
    pub(super) outgoing: Chan<(StreamId, Frame)>,
    failure: OnceLock<net::Error>,
}

impl Link {
    pub(super) fn new(conn: DynConn) -> Self {
        Self {
            conn,
            streams: Mutex::default(),
            outgoing: Chan::new(MAX_QUEUED),
            failure: OnceLock::new(),
        }
    }

    /// Ends the link, unless it has ended, and returns the error that did.
    pub(super) fn fail(&self, error: net::Error) -> net::Error {
        let first = self.failure.get_or_init(|| error);
        self.outgoing.close();
        let _ = self.conn.close();
        first.clone()
    }

    pub(super) fn check(&self) -> net::Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Enters a new stream in the table, with a full window of credits.
    pub(super) fn add(&self, id: StreamId) -> net::Result<Flow> {
        let mut streams = self.streams.lock();
        self.check()?;
        if streams.contains_key(&id) {
            return Err(breach("opened a stream twice"));
        }
        if streams.len() == MAX_STREAMS {
            let reason = format!("mux: a session is limited to {MAX_STREAMS} streams");
            return Err(io::Error::new(ErrorKind::QuotaExceeded, reason).into());
        }
        let flow = Flow {
            inbound: Chan::new(WINDOW),
            credits: Chan::new(WINDOW),
        };
        while flow.credits.try_send(()).is_ok() {}
        let entry = Entry {
            flow: flow.clone(),
            ours: Stage::Open,
            theirs: Stage::Open,
        };
        streams.insert(id, entry);
        Ok(flow)
    }

    /// Queues a frame without waiting for the peer, if the stream's state allows it.
    pub(super) fn send(&self, id: StreamId, frame: Frame) -> net::Result<()> {
        let mut streams = self.streams.lock();
        let entry = streams.get_mut(&id).filter(|it| it.ours < Stage::Closed);
        let entry = entry.ok_or_else(net::Error::closed)?;
        match frame {
            Frame::Data(_) if entry.ours > Stage::Open || entry.theirs == Stage::Closed => {
                return Err(io::Error::from(ErrorKind::BrokenPipe).into());
            }
            Frame::Finish if entry.ours == Stage::Finished => return Ok(()),
            Frame::Finish => entry.ours = Stage::Finished,
            Frame::Close => entry.ours = Stage::Closed,
            Frame::Open | Frame::Data(_) | Frame::Credit => {}
        }
        if entry.settle() {
            streams.remove(&id);
        }
        // A queue that is closed belongs to a link that has failed, and the first error stands.
        let queued = self.outgoing.try_send((id, frame));
        queued.map_err(|_| self.fail(breach("sends faster than it reads")))
    }

    /// Says why a stream's `inbound` was closed: `Ok` means that the peer has written all.
    pub(super) fn ending(&self, id: StreamId) -> net::Result<()> {
        match self.streams.lock().get(&id) {
            Some(entry) if entry.ours < Stage::Closed && entry.theirs > Stage::Open => Ok(()),
            Some(entry) if entry.ours < Stage::Closed => self.check(),
            _ => Err(net::Error::closed()),
        }
    }

    /// Wakes the calls of every stream, once the link has failed.
    pub(super) fn wake_all(&self) {
        for entry in self.streams.lock().values() {
            entry.flow.inbound.close();
            entry.flow.credits.close();
        }
    }

    /// Applies a frame to its stream, without waiting for the stream's user.
    pub(super) fn receive(&self, id: StreamId, frame: Frame) -> net::Result<()> {
        let mut streams = self.streams.lock();
        let entry = streams.get_mut(&id).filter(|it| it.theirs < Stage::Closed);
        let entry = entry.ok_or_else(|| breach("used a stream that is not open"))?;
        // What finds its channel closed crossed with our `Finish` or `Close`, and is let go.
        match frame {
            Frame::Data(data) => {
                if let Err(TrySendError::Full(_)) = entry.flow.inbound.try_send(data) {
                    return Err(breach("sent data without credit"));
                }
            }
            Frame::Credit => {
                if let Err(TrySendError::Full(())) = entry.flow.credits.try_send(()) {
                    return Err(breach("gave credit for data that it never had"));
                }
            }
            Frame::Finish => entry.theirs = Stage::Finished,
            Frame::Close => entry.theirs = Stage::Closed,
            Frame::Open => {}
        }
        if entry.settle() {
            streams.remove(&id);
        }
        Ok(())
    }
}

impl Entry {
    /// Wakes the calls that the stages leave nothing to wait for. Returns whether all is over.
    fn settle(&self) -> bool {
        if self.theirs > Stage::Open || self.ours == Stage::Closed {
            self.flow.inbound.close();
        }
        if self.ours > Stage::Open || self.theirs == Stage::Closed {
            self.flow.credits.close();
        }
        (self.ours, self.theirs) == (Stage::Closed, Stage::Closed)
    }
}
