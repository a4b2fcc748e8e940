//! Either end of an HTTP/2 conn, scripted frame by frame.

use std::io::Read;

use gonet::io::BufReader;
use gonet::net::DynConn;

pub(crate) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const RST_STREAM: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
pub(crate) const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;
pub(crate) const WINDOW_UPDATE: u8 = 8;

pub(crate) const ACK: u8 = 1;
pub(crate) const END_STREAM: u8 = 1;
pub(crate) const END_HEADERS: u8 = 4;

pub(crate) const NO_ERROR: u32 = 0;
pub(crate) const PROTOCOL_ERROR: u32 = 1;
pub(crate) const INTERNAL_ERROR: u32 = 2;
pub(crate) const REFUSED_STREAM: u32 = 7;
pub(crate) const CANCEL: u32 = 8;
pub(crate) const ENHANCE_YOUR_CALM: u32 = 11;

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) stream: u32,
    pub(crate) payload: Vec<u8>,
}

impl Frame {
    /// The error code of a `RST_STREAM` or a `GOAWAY`.
    pub(crate) fn code(&self) -> u32 {
        let start = if self.kind == GOAWAY { 4 } else { 0 };
        u32::from_be_bytes(self.payload[start..][..4].try_into().unwrap())
    }
}

pub(crate) fn encode(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub(crate) struct Frames {
    pub(crate) conn: DynConn,
    reader: DynConn,
}

impl Frames {
    pub(crate) fn new(conn: DynConn) -> Self {
        let reader = BufReader::new(conn.clone()).into_conn();
        Self { conn, reader }
    }

    /// A peer that has had enough may close at any frame, so only a read tells of a failure.
    pub(crate) fn write(&self, frames: &[u8]) {
        let _ = self.conn.write(frames);
    }

    pub(crate) fn send(&self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.write(&encode(kind, flags, stream, payload));
    }

    pub(crate) fn reset(&self, stream: u32, code: u32) {
        self.send(RST_STREAM, 0, stream, &code.to_be_bytes());
    }

    pub(crate) fn take(&self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        (&self.reader).read_exact(&mut bytes).unwrap();
        bytes
    }

    pub(crate) fn read(&self) -> Frame {
        let head = self.take(9);
        Frame {
            kind: head[3],
            flags: head[4],
            stream: u32::from_be_bytes(head[5..].try_into().unwrap()),
            payload: self.take(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize),
        }
    }

    /// Skips to the next frame of that kind. A `GOAWAY` with an error is not skipped.
    pub(crate) fn next(&self, kind: u8) -> Frame {
        loop {
            let frame = self.read();
            if frame.kind == kind {
                return frame;
            }
            assert!(
                frame.kind != GOAWAY || frame.code() == NO_ERROR,
                "{frame:?}"
            );
        }
    }

    /// Waits until the peer has read all that was sent.
    pub(crate) fn ping(&self) {
        self.send(PING, 0, 0, &[0; 8]);
        assert_eq!(self.next(PING).flags, ACK);
    }

    /// Discards what comes until the peer closes or resets the conn.
    pub(crate) fn await_close(&self) {
        let _ = (&self.reader).read_to_end(&mut Vec::new());
    }
}
