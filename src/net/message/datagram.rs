//! `Datagram`: one entry of a batch.

use std::net::SocketAddr;

/// No UDP datagram is longer.
const LONGEST: usize = u16::MAX as usize;

/// A UDP datagram and its peer, for [`read_batch`](crate::net::UdpConn::read_batch) and
/// [`write_batch`](crate::net::UdpConn::write_batch). Its buffer is used again by each read.
#[doc(alias("Message", "mmsghdr"))]
#[derive(Clone, Debug)]
pub struct Datagram {
    pub(in crate::net) data: Vec<u8>,
    /// The most that a read puts in `data`, whose own capacity a clone would not keep.
    pub(in crate::net) capacity: usize,
    pub(in crate::net) addr: Option<SocketAddr>,
    pub(in crate::net) truncated: bool,
}

impl Datagram {
    /// One to send to `addr`, or with `None` to the peer of a connected socket. A read into it
    /// takes as many bytes as `data` has.
    pub fn new(data: impl Into<Vec<u8>>, addr: impl Into<Option<SocketAddr>>) -> Self {
        let data = data.into();
        Self {
            capacity: data.len(),
            data,
            addr: addr.into(),
            truncated: false,
        }
    }

    /// An empty one, into which a read puts up to `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        let capacity = bytes.min(LONGEST);
        Self {
            capacity,
            ..Self::new(Vec::with_capacity(capacity), None)
        }
    }

    /// What was received, or is to be sent.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The data, to turn a request into its reply in place.
    pub fn data_mut(&mut self) -> &mut Vec<u8> {
        &mut self.data
    }

    /// The sender after a read, and the destination of a write.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }

    /// Sets the destination.
    pub fn set_addr(&mut self, addr: impl Into<Option<SocketAddr>>) {
        self.addr = addr.into();
    }

    /// Whether the last read lost the end of the datagram, because the buffer was too small.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
