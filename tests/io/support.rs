//! Conns and data for the tests of this binary.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::net::{self, Conn, DynConn, UnixConn, UnixNetwork};
use gonet::runtime::JoinHandle;

use crate::common::{spawn, tcp, tcp_pair};

pub(crate) type Pair = (DynConn, DynConn);

pub(crate) const PIPES: [fn() -> Pair; 2] = [net::pipe, small_pipe];
/// Those that are spliced, and one that is not.
pub(crate) const STREAMS: [fn() -> Pair; 3] = [narrow_tcp_pair, unix_pair, small_pipe];

/// More than any of [`STREAMS`] buffers, with a kernel pipe between two of them.
pub(crate) const PLENTY: usize = 3 << 20;

pub(crate) fn small_pipe() -> Pair {
    net::buffered_pipe(8192)
}

pub(crate) fn unix_pair() -> Pair {
    let (a, b) = UnixConn::pair(UnixNetwork::Stream).unwrap();
    (a.into(), b.into())
}

/// A pair whose buffers do not grow.
pub(crate) fn narrow_tcp_pair() -> Pair {
    let (a, b) = tcp_pair();
    for end in [&a, &b] {
        tcp(end).set_write_buffer(128 << 10).unwrap();
        tcp(end).set_read_buffer(128 << 10).unwrap();
    }
    (a, b)
}

pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut data);
    data
}

pub(crate) fn file_of(data: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(data).unwrap();
    file.rewind().unwrap();
    file
}

/// Writes `len` bytes of [`noise`] beside the caller, and drops the conn.
pub(crate) fn produce(conn: DynConn, len: usize) -> JoinHandle<net::Result<usize>> {
    spawn(move || conn.write(&noise(len)))
}

pub(crate) fn read_to_end(mut conn: &DynConn) -> Vec<u8> {
    let mut data = Vec::new();
    conn.read_to_end(&mut data).unwrap();
    data
}

/// Reads to the end beside the caller.
pub(crate) fn consume(conn: DynConn) -> JoinHandle<Vec<u8>> {
    spawn(move || read_to_end(&conn))
}

/// `assert_eq!` would print megabytes.
#[track_caller]
pub(crate) fn assert_same(got: &[u8], expected: &[u8]) {
    assert_eq!(got.len(), expected.len(), "the lengths differ");
    assert!(got == expected, "the bytes differ");
}

/// Inverts every byte on its way in and out, and counts them.
pub(crate) struct Inverting {
    inner: DynConn,
    seen: Arc<AtomicUsize>,
}

impl Inverting {
    pub(crate) fn wrap(inner: DynConn) -> (DynConn, Arc<AtomicUsize>) {
        let seen = Arc::default();
        let conn = Self {
            inner,
            seen: Arc::clone(&seen),
        };
        (DynConn::new(conn), seen)
    }
}

pub(crate) fn inverted(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}

impl Conn for Inverting {
    gonet::embed!(Conn from self.inner, except read, write);

    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        let count = self.inner.read(buf)?;
        buf[..count].iter_mut().for_each(|byte| *byte = !*byte);
        self.seen.fetch_add(count, SeqCst);
        Ok(count)
    }

    fn write(&self, buf: &[u8]) -> net::Result<usize> {
        self.seen.fetch_add(buf.len(), SeqCst);
        self.inner.write(&inverted(buf))
    }
}
