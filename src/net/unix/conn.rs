//! `UnixConn`.

use socket2::{Domain, Socket};

use crate::net::fd::{Endpoints, NetFd};
use crate::net::network::Network;
use crate::net::socket_methods::{conn_methods, packet_conn_methods};
use crate::net::std_io::impl_std_io;
use crate::net::{Addr, Error, Result, UnixAddr, UnixNetwork};

/// A Unix socket on `"unix"`, `"unixgram"` or `"unixpacket"`.
///
/// On the last two a write is one message, and a read takes one and loses what does not fit. On
/// `"unixpacket"` an empty message cannot be told from the end of the stream.
#[doc(alias("UnixStream", "UnixDatagram"))]
pub struct UnixConn {
    pub(crate) fd: NetFd,
}

conn_methods!(UnixConn, close_read => Read, close_write => Write);
packet_conn_methods!(UnixConn, UnixAddr, Self::read_from_unix);
impl_std_io!(UnixConn, &UnixConn);

impl UnixConn {
    pub(crate) fn new(fd: NetFd) -> Self {
        Self { fd }
    }

    /// Two nameless conns that are connected to each other.
    ///
    /// ```
    /// use gonet::net::{UnixConn, UnixNetwork};
    ///
    /// let (a, b) = UnixConn::pair(UnixNetwork::Stream)?;
    /// a.write(b"ping")?;
    /// assert_eq!(b.read(&mut [0; 16])?, 4);
    /// # Ok::<(), gonet::net::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The process has no descriptors to spare.
    #[doc(alias("Socketpair", "socketpair"))]
    pub fn pair(network: UnixNetwork) -> Result<(Self, Self)> {
        let nameless = || {
            Addr::Unix(UnixAddr {
                name: "@".into(),
                network,
            })
        };
        let network = Network::Unix(network);
        let adopt = |socket| {
            let endpoints = Endpoints {
                network,
                local: nameless(),
                remote: nameless(),
            };
            NetFd::new(socket, Domain::UNIX, endpoints).map(Self::new)
        };
        let (a, b) = Socket::pair(Domain::UNIX, network.socket_type().nonblocking(), None)
            .map_err(|error| Error::syscall("socketpair", error))?;
        Ok((adopt(a)?, adopt(b)?))
    }

    /// Like [`read_from`](Self::read_from), but returns the concrete address, or `None` for a
    /// sender that has no name.
    ///
    /// # Errors
    ///
    /// Those of [`PacketConn::read_from`](crate::net::PacketConn::read_from).
    #[doc(alias("ReadFromUnix", "recv_from"))]
    pub fn read_from_unix(&self, buf: &mut [u8]) -> Result<(usize, Option<UnixAddr>)> {
        self.fd.read_from::<UnixAddr>(buf)
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    ///
    /// # Errors
    ///
    /// Those of [`PacketConn::write_to`](crate::net::PacketConn::write_to).
    #[doc(alias("WriteToUnix", "send_to"))]
    pub fn write_to_unix(&self, buf: &[u8], addr: &UnixAddr) -> Result<usize> {
        self.fd.write_to(buf, addr)
    }
}
