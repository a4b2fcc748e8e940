//! A conn that is made of any reader and any writer.
//!
//! Neither knows of deadlines or of a close, so each is called by a goroutine of its own, and the
//! conn is one end of a buffered pipe whose other end those two share.

use std::io::{self, ErrorKind, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::context::{Cancel, Context};
use crate::net::{self, Addr, Cause, Conn, DynConn, Error, Result};
use crate::runtime::Builder;
use crate::sync::Chan;
use crate::{select, time};

/// The size of the pipe's buffers, and of each goroutine's.
const CAPACITY: usize = 32 << 10;
/// How long a closed conn waits for the writer to take what was written before.
const LINGER: Duration = Duration::from_secs(5);

/// Makes one conn of a reader and a writer, such as a child's standard output and input.
///
/// The conn keeps all the [rules of deadlines](Conn#deadlines), even if the two have no deadlines.
/// Each is called on a thread of its own, so it may block. [`Join`] has the options.
///
/// ```
/// use gonet::io;
/// use std::process::{Command, Stdio};
///
/// let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// let conn = io::join(cat.stdout.take().unwrap(), cat.stdin.take().unwrap())?;
/// conn.write(b"hello")?;
/// conn.close_write()?;
/// assert_eq!(std::io::read_to_string(conn)?, "hello");
/// cat.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// - Like a socket, it buffers: up to 64 KiB each way. The reader is read ahead, and the writer is
///   flushed after each write.
/// - The reader's error is returned after the data that came before it. The writer's is returned by
///   a later write, or by the close. A panic in either counts as an error.
/// - `close_write` drops the writer once it has had all the data.
/// - `close` waits up to five seconds for that, and fails if data was lost. A drop and an abort do
///   not wait. The writer is dropped in each case, so it cannot tell an abort from the end.
/// - A close interrupts a read that is waiting in gonet. Nothing can interrupt one that is blocked
///   in the kernel, so that reader and its thread stay until the read returns.
///
/// # Errors
///
/// A thread cannot be started.
#[doc(alias("ReadWriteCloser", "duplex", "stdio"))]
pub fn join(
    reader: impl Read + Send + 'static,
    writer: impl Write + Send + 'static,
) -> Result<DynConn> {
    Join::new().conn(reader, writer)
}

/// Options for [`join`].
///
/// ```
/// use gonet::io::{self, Join};
///
/// let (reader, writer) = io::pipe();
/// let loopback = Join::new().own_threads(false).conn(reader, writer)?;
/// loopback.write(b"x")?;
/// assert_eq!(loopback.read(&mut [0; 8])?, 1);
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is joined until `conn`"]
pub struct Join {
    own_threads: bool,
    local: Addr,
    remote: Addr,
}

impl Join {
    /// Starts with the options of [`join`].
    pub fn new() -> Self {
        Self {
            own_threads: true,
            local: Addr::Nil,
            remote: Addr::Nil,
        }
    }

    /// Whether the reader and the writer each get a thread, which is the default.
    ///
    /// Pass `false` if both wait only in gonet, as a [`pipe`](super::pipe) or an HTTP body does.
    /// They then run on ordinary goroutines.
    pub fn own_threads(mut self, own_threads: bool) -> Self {
        self.own_threads = own_threads;
        self
    }

    /// What the conn gives as its own address. The default is [`Addr::Nil`].
    pub fn local_addr(mut self, addr: Addr) -> Self {
        self.local = addr;
        self
    }

    /// What the conn gives as its peer's address. The default is [`Addr::Nil`].
    pub fn remote_addr(mut self, addr: Addr) -> Self {
        self.remote = addr;
        self
    }

    /// Makes the conn, as [`join`] does.
    ///
    /// # Errors
    ///
    /// A goroutine or a thread cannot be started.
    pub fn conn(
        &self,
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
    ) -> Result<DynConn> {
        let (near, far) = net::buffered_pipe(CAPACITY);
        let conn = JoinedStreams {
            near,
            reading: Pump::new(),
            writing: Pump::new(),
            has_reported_loss: AtomicBool::new(false),
            local: self.local.clone(),
            remote: self.remote.clone(),
        };
        let builder = |name| match self.own_threads {
            true => Builder::new().name(name).own_thread(),
            false => Builder::new().name(name),
        };
        let read = |far: &_| read_all(reader, far);
        let write = |far: &_| write_all(far, writer);
        let (reading, writing) = (&conn.reading, &conn.writing);
        writing.start(
            builder("join writer"),
            far.clone(),
            write,
            DynConn::close_read,
        )?;
        reading.start(builder("join reader"), far, read, DynConn::close_write)?;
        Ok(DynConn::new(conn))
    }
}

impl Default for Join {
    fn default() -> Self {
        Self::new()
    }
}

/// The goroutine that calls the reader, or the one that calls the writer.
struct Pump {
    ctx: Context,
    cancel: Cancel,
    /// Set before the goroutine shuts its side of the pipe.
    error: OnceLock<Error>,
    /// Closed once it has done so.
    finished: Chan<()>,
}

impl Pump {
    fn new() -> Arc<Self> {
        let (ctx, cancel) = Context::background().with_cancel();
        Arc::new(Self {
            ctx,
            cancel,
            error: OnceLock::new(),
            finished: Chan::new(0),
        })
    }

    fn start(
        self: &Arc<Self>,
        builder: Builder,
        far: DynConn,
        copy: impl FnOnce(&DynConn) -> io::Result<()> + Send + 'static,
        shut: fn(&DynConn) -> Result<()>,
    ) -> Result<()> {
        let pump = Arc::clone(self);
        builder.go(move || {
            let copied = panic::catch_unwind(AssertUnwindSafe(|| pump.ctx.run(|| copy(&far))));
            let copied =
                copied.unwrap_or_else(|_| Err(io::Error::other("a joined stream panicked")));
            if let Err(error) = copied {
                pump.error.get_or_init(|| error.into());
            }
            let _ = shut(&far);
            pump.finished.close();
        })?;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        match self.error.get() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

fn read_all(mut reader: impl Read, far: &DynConn) -> io::Result<()> {
    let mut buf = vec![0; CAPACITY];
    loop {
        match reader.read(&mut buf) {
            Ok(0) => return Ok(()),
            Ok(count) => {
                if far.write(&buf[..count]).is_err() {
                    // The conn has stopped reading.
                    return Ok(());
                }
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn write_all(far: &DynConn, mut writer: impl Write) -> io::Result<()> {
    let mut buf = vec![0; CAPACITY];
    while let count @ 1.. = far.read(&mut buf)? {
        writer.write_all(&buf[..count])?;
        writer.flush()?;
    }
    Ok(())
}

struct JoinedStreams {
    near: DynConn,
    reading: Arc<Pump>,
    writing: Arc<Pump>,
    /// A write has returned the writer's error, so the close need not.
    has_reported_loss: AtomicBool,
    local: Addr,
    remote: Addr,
}

impl Conn for JoinedStreams {
    crate::embed!(Conn from self.near, except read, write, close, abort, close_write, local_addr, remote_addr);

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        match self.near.read(buf)? {
            0 if !buf.is_empty() => self.reading.check().map(|()| 0),
            count => Ok(count),
        }
    }

    fn write(&self, buf: &[u8]) -> Result<usize> {
        self.near
            .write(buf)
            .map_err(|error| match (error.cause(), self.writing.check()) {
                (Cause::ClosedPipe, Err(failure)) => {
                    self.has_reported_loss.store(true, SeqCst);
                    failure.with_bytes_transferred(error.bytes_transferred())
                }
                _ => error,
            })
    }

    fn close(&self) -> Result<()> {
        self.near.close()?;
        self.reading.cancel.cancel();
        scopeguard::defer! { self.writing.cancel.cancel() }
        select! {
            recv(self.writing.finished) => {}
            recv(time::after(LINGER)) => return Err(Error::timeout()),
        }
        match self.has_reported_loss.load(SeqCst) {
            true => Ok(()),
            false => self.writing.check(),
        }
    }

    fn abort(&self) -> Result<()> {
        let aborted = self.near.abort();
        self.reading.cancel.cancel();
        self.writing.cancel.cancel();
        aborted
    }

    /// Being listed above also keeps a relay from taking the pipe's state for the streams'.
    fn close_write(&self) -> Result<()> {
        self.near.close_write()
    }

    fn local_addr(&self) -> Addr {
        self.local.clone()
    }

    fn remote_addr(&self) -> Addr {
        self.remote.clone()
    }
}

impl Drop for JoinedStreams {
    fn drop(&mut self) {
        self.reading.cancel.cancel();
        if self.near.close().is_ok() {
            let writing = Arc::clone(&self.writing);
            // If it cannot start, the writer has no time limit.
            let _ = Builder::new().name("join close").go(move || {
                select! {
                    recv(writing.finished) => {}
                    recv(time::after(LINGER)) => writing.cancel.cancel(),
                }
            });
        }
    }
}
