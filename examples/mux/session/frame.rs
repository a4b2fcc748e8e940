//! What goes over the conn: a kind in 1 byte, a stream in 8, a length in 2, and that much data.

use std::io::{self, ErrorKind, Read, Write};

use gonet::io::BufReader;
use gonet::net;

pub(super) const MAX_DATA: usize = 16 << 10;

pub(super) type StreamId = u64;

pub(super) enum Frame {
    Open,
    /// It is never empty, and costs a credit.
    Data(Vec<u8>),
    /// The sender has room for one more `Data`.
    Credit,
    /// The sender will write no more.
    Finish,
    /// The sender will neither write nor read. The stream is over when both ends have said so.
    Close,
}

impl Frame {
    pub(super) fn write(&self, id: StreamId, out: &mut impl Write) -> io::Result<()> {
        let (kind, data): (u8, &[u8]) = match self {
            Self::Open => (b'O', &[]),
            Self::Data(data) => (b'D', data),
            Self::Credit => (b'+', &[]),
            Self::Finish => (b'F', &[]),
            Self::Close => (b'C', &[]),
        };
        out.write_all(&[kind])?;
        out.write_all(&id.to_be_bytes())?;
        out.write_all(&(data.len() as u16).to_be_bytes())?;
        out.write_all(data)
    }

    pub(super) fn read(reader: &mut BufReader) -> net::Result<(StreamId, Self)> {
        let mut header = [0; 11];
        reader.read_exact(&mut header)?;
        let [kind, id @ .., high, low] = header;
        let frame = match (kind, u16::from_be_bytes([high, low]).into()) {
            (b'O', 0) => Self::Open,
            (b'D', len @ 1..=MAX_DATA) => {
                let mut data = vec![0; len];
                reader.read_exact(&mut data)?;
                Self::Data(data)
            }
            (b'+', 0) => Self::Credit,
            (b'F', 0) => Self::Finish,
            (b'C', 0) => Self::Close,
            _ => return Err(breach("sent a malformed frame")),
        };
        Ok((StreamId::from_be_bytes(id), frame))
    }
}

/// The error for a peer that has broken the protocol.
pub(super) fn breach(what: &str) -> net::Error {
    io::Error::new(ErrorKind::InvalidData, format!("mux: the peer {what}")).into()
}
