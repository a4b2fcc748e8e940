//! The two ends of a session, and the goroutines that move its frames.

use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gonet::io::BufReader;
use gonet::net::{self, Addr, DynConn, Listener};
use gonet::sync::Chan;
use gonet::{go, time};

use super::frame::{Frame, MAX_DATA, breach};
use super::link::{Link, MAX_STREAMS};
use super::stream::Stream;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// The end that starts streams. The session lasts until its conn is closed or fails.
pub(crate) struct Opener {
    link: Arc<Link>,
    next_id: AtomicU64,
}

impl Opener {
    pub(crate) fn new(conn: DynConn) -> Self {
        let nobody_accepts = Chan::new(0);
        Self {
            link: start(conn, nobody_accepts),
            next_id: AtomicU64::new(1),
        }
    }

    /// Starts a stream without waiting. Too many give an error of the kind `QuotaExceeded`.
    pub(crate) fn open(&self) -> net::Result<DynConn> {
        let id = self.next_id.fetch_add(1, SeqCst);
        let stream = Stream::new(&self.link, id)?;
        self.link.send(id, Frame::Open)?;
        Ok(DynConn::new(stream))
    }
}

/// The end that takes streams. Closing it ends the session, and so all of them.
pub(crate) struct Acceptor {
    link: Arc<Link>,
    incoming: Chan<Stream>,
}

impl Acceptor {
    pub(crate) fn new(conn: DynConn) -> Self {
        let incoming = Chan::new(MAX_STREAMS);
        let link = start(conn, incoming.clone());
        Self { link, incoming }
    }
}

impl Listener for Acceptor {
    fn accept(&self) -> net::Result<DynConn> {
        let stream = self.incoming.recv();
        self.link.check()?;
        stream.map(DynConn::new).ok_or_else(net::Error::closed)
    }

    fn close(&self) -> net::Result<()> {
        self.link.check()?;
        self.link.fail(net::Error::closed());
        Ok(())
    }

    fn addr(&self) -> Addr {
        self.link.conn.local_addr()
    }
}

fn start(conn: DynConn, incoming: Chan<Stream>) -> Arc<Link> {
    let link = Arc::new(Link::new(conn));
    go!([link] write_frames(&link).map_err(|error| link.fail(error)));
    go!([link] {
        let _ = read_frames(&link, &incoming).map_err(|error| link.fail(error));
        link.wake_all();
        incoming.close();
    });
    link
}

fn write_frames(link: &Link) -> net::Result<()> {
    let mut writer = BufWriter::with_capacity(4 * MAX_DATA, &link.conn);
    for (id, frame) in &link.outgoing {
        link.conn
            .set_write_deadline(time::from_now(WRITE_TIMEOUT))?;
        frame.write(id, &mut writer)?;
        if link.outgoing.is_empty() {
            writer.flush()?;
        }
    }
    Ok(())
}

/// Returns only with an error: to streams that are still open, even a clean end is one.
fn read_frames(link: &Arc<Link>, incoming: &Chan<Stream>) -> net::Result<()> {
    let mut reader = BufReader::new(link.conn.clone());
    loop {
        match Frame::read(&mut reader)? {
            (id, Frame::Open) => {
                let queued = incoming.try_send(Stream::new(link, id)?);
                queued.map_err(|_| breach("opened a stream at the end that accepts none"))?;
            }
            (id, frame) => link.receive(id, frame)?,
        }
    }
}
