//! `UnixListener`.

use super::UnixConn;
use super::socket_file::SocketFile;
use crate::net::Result;
use crate::net::fd::NetFd;
use crate::net::socket::methods::listener_methods;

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
        listener.keep_file();
        listener
    }

    pub(crate) fn keep_file(&self) {
        self.set_unlink_on_close(false);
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
            file.set_unlink(unlink);
        }
    }

    fn unlink_and_close(&self) -> Result<()> {
        self.file.as_ref().inspect(|file| file.unlink());
        self.fd.close()
    }
}
