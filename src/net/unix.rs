//! Unix conns and listeners, of all three kinds.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use socket2::{Domain, SockAddr};

use super::error::failed;
use super::fd::{Endpoints, NetFd, Socket, sys};
use super::network::Network;
use super::sockaddr::to_addr;
use super::socket::{listener_methods, packet_conn_methods, socket_conn_methods};
use super::traits::impl_std_io;
use super::{Addr, ControlMessage, Credentials, Received, Result, UnixAddr, UnixNetwork};

/// A Unix socket on `"unix"`, `"unixgram"` or `"unixpacket"`.
///
/// On the last two a write is one message, and a read takes one and loses what does not fit. On
/// `"unixpacket"` an empty message cannot be told from the end of the stream.
#[doc(alias("UnixStream", "UnixDatagram"))]
pub struct UnixConn {
    pub(crate) fd: NetFd,
}

socket_conn_methods!(UnixConn, close_read => Read, close_write => Write);
packet_conn_methods!(UnixConn, Self::read_from_unix, addr_or_nil);
impl_std_io!(UnixConn, &UnixConn);

/// Reads fail as [`read`](super::Conn::read) does, and writes to an address as
/// [`write_to`](super::PacketConn::write_to) does. Setting an option fails if the conn is closed.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl UnixConn {
    /// Two unnamed conns that are connected to each other.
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
            .map_err(failed("socketpair"))?;
        Ok((adopt(a)?, adopt(b)?))
    }

    /// Like [`read_from`](Self::read_from), but returns the concrete address, or `None` for a
    /// sender that has no name.
    #[doc(alias("ReadFromUnix", "recv_from"))]
    pub fn read_from_unix(&self, buf: &mut [u8]) -> Result<(usize, Option<UnixAddr>)> {
        let (count, from) = self.fd.read_from(buf)?;
        Ok((count, self.sender(&from)))
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    #[doc(alias("WriteToUnix", "send_to"))]
    pub fn write_to_unix(&self, buf: &[u8], addr: &UnixAddr) -> Result<usize> {
        self.fd.write_to(buf, &Addr::Unix(addr.clone()))
    }

    /// Reads data into `buf`, and the descriptors and other control messages that came with it
    /// into `control`. Any other read closes the descriptors that arrive with its data.
    ///
    /// With an empty `buf` it still takes a byte from a stream, and reports that as truncation.
    /// That byte is the filler of a [`write_msg`](Self::write_msg) without data.
    ///
    /// ```
    /// use gonet::net::{ControlMessage, UnixConn, UnixNetwork};
    /// use std::os::fd::AsFd;
    ///
    /// let (a, b) = UnixConn::pair(UnixNetwork::Stream)?;
    /// let file = std::fs::File::open("/dev/null")?;
    /// a.write_msg(b"here", &[ControlMessage::Rights(&[file.as_fd()])], None)?;
    ///
    /// let mut control = [0; ControlMessage::space_for_fds(1)];
    /// let got = b.read_msg(&mut [0; 16], &mut control)?;
    /// assert_eq!((got.len, got.fds.len()), (4, 1));
    /// # Ok::<(), gonet::net::Error>(())
    /// ```
    #[doc(alias("ReadMsgUnix", "recvmsg"))]
    pub fn read_msg<'a>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, Option<UnixAddr>>> {
        self.fd.read_msg(buf, control, |raw| self.sender(raw))
    }

    /// Writes all of `buf` to `addr`, or with `None` to the connected peer. The control messages
    /// go once, with the first bytes.
    ///
    /// If there is no data for them to go with, the peer reads one zero byte, as from Go, except
    /// on `"unixgram"`, where it gets an empty datagram.
    ///
    /// # Errors
    ///
    /// The errors of [`Conn::write`](crate::net::Conn::write) and of
    /// [`UdpConn::write_msg`](crate::net::UdpConn::write_msg). The control messages have gone if
    /// and only if [`bytes_transferred`](super::Error::bytes_transferred) is not 0.
    #[doc(alias("WriteMsgUnix", "sendmsg"))]
    pub fn write_msg(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        addr: Option<&UnixAddr>,
    ) -> Result<usize> {
        self.fd
            .write_msg(buf, control, addr.cloned().map(Addr::Unix))
    }

    /// Who the peer was when it dialled, listened or made the pair.
    ///
    /// # Errors
    ///
    /// The conn is closed, or is on `"unixgram"` and not one of a pair.
    #[doc(alias("SO_PEERCRED", "peer_cred", "GetsockoptUcred"))]
    pub fn peer_credentials(&self) -> Result<Credentials> {
        let credentials = self.fd.control("getsockopt", sys::peer_credentials);
        credentials.map_err(|error| self.fd.op_error("get", error))
    }

    /// Whether [`read_msg`](Self::read_msg) gets the sender's [`Credentials`] with each message
    /// that is sent from now on. They take 32 bytes of the control buffer, ahead of descriptors.
    #[doc(alias("SO_PASSCRED", "set_passcred"))]
    pub fn set_receive_credentials(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| socket.set_passcred(enable))
    }

    fn sender(&self, raw: &SockAddr) -> Option<UnixAddr> {
        match to_addr(self.fd.network(), raw) {
            Addr::Unix(addr) => Some(addr),
            _ => None,
        }
    }
}

fn addr_or_nil(sender: Option<UnixAddr>) -> Addr {
    sender.map_or(Addr::Nil, Addr::Unix)
}

/// A socket that accepts connections on `"unix"` or `"unixpacket"`.
///
/// Closing or dropping it removes the file that listening made. Converting it to a descriptor or to
/// std's listener does not.
pub struct UnixListener {
    /// Before `fd`, so that it is dropped while the socket is open.
    file: Option<SocketFile>,
    pub(crate) fd: NetFd,
}

listener_methods!(UnixListener, Self::accept_unix, Self::unlink_and_close);

impl UnixListener {
    /// Takes over a socket that this process has just bound, and its file with it.
    pub(crate) fn new(fd: NetFd) -> Self {
        let file = SocketFile::at(fd.local_addr());
        Self { file, fd }
    }

    /// Takes over a socket whose file is somebody else's.
    pub(crate) fn imported(fd: NetFd) -> Self {
        let listener = Self::new(fd);
        listener.set_unlink_on_close(false);
        listener
    }

    /// Like [`accept`](Self::accept), but returns the concrete type.
    ///
    /// # Errors
    ///
    /// The errors of [`Listener::accept`](crate::net::Listener::accept).
    #[doc(alias = "AcceptUnix")]
    pub fn accept_unix(&self) -> Result<UnixConn> {
        let accepted = self.fd.accept().map(UnixConn::new);
        accepted.map_err(|error| self.fd.local_op_error("accept", error))
    }

    /// Whether a close or a drop removes the socket's file.
    ///
    /// It does by default if gonet made the socket, and not if that was imported. A file that has
    /// taken the socket's place, such as a successor's, is never removed.
    #[doc(alias = "SetUnlinkOnClose")]
    pub fn set_unlink_on_close(&self, unlink: bool) {
        if let Some(file) = &self.file {
            file.unlink.store(unlink, SeqCst);
        }
    }

    fn unlink_and_close(&self) -> Result<()> {
        if let Some(file) = &self.file {
            file.unlink();
        }
        self.fd.close()
    }
}

/// The file that binding a listener made. A drop removes it, unless it is told not to.
struct SocketFile {
    /// Absolute, since the working directory can change.
    path: PathBuf,
    /// The open socket keeps its inode from being reused, so no later file has the same.
    identity: (u64, u64),
    unlink: AtomicBool,
}

impl SocketFile {
    /// An abstract name has no file.
    fn at(addr: &Addr) -> Option<Self> {
        let path = match addr {
            Addr::Unix(addr) if !addr.name.as_bytes().starts_with(b"@") => &addr.name,
            _ => return None,
        };
        let path = path::absolute(path).ok()?;
        Some(Self {
            identity: identity(&path)?,
            path,
            unlink: AtomicBool::new(true),
        })
    }

    /// Removes the file, unless another has taken its place. The socket is still open.
    fn unlink(&self) {
        if self.unlink.swap(false, SeqCst) && identity(&self.path) == Some(self.identity) {
            // As in Go, a file that cannot be removed does not fail the close.
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        self.unlink();
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let file = fs::symlink_metadata(path).ok()?;
    file.file_type()
        .is_socket()
        .then(|| (file.dev(), file.ino()))
}
