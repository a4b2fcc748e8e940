//! What the socket types share, as Go's do by embedding `conn`: their methods, and `RawConn`.
//!
//! Each type is a struct with a field `fd: NetFd`. The methods are the type's own, and the traits
//! are implemented by calling them.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use super::fd::{Intent, NetFd, sys};
use super::{Error, Result};

/// What every type with a descriptor has.
macro_rules! descriptor_traits {
    ($socket:ident) => {
        impl std::os::fd::AsFd for $socket {
            /// The number stays reserved until this is dropped. After a close it refers to an
            /// inert placeholder, never to a file that was opened later.
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.fd.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $socket {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsFd::as_fd(self).as_raw_fd()
            }
        }

        impl std::fmt::Debug for $socket {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($socket)).field(&self.fd).finish()
            }
        }
    };
}
pub(crate) use descriptor_traits;

/// What every socket has. `$op_error` is the method of `NetFd` that names it in an error.
macro_rules! socket_methods {
    ($socket:ident, $op_error:ident) => {
        impl $socket {
            /// Access to the descriptor, for system calls that gonet does not make.
            #[doc(alias = "SyscallConn")]
            pub fn syscall_conn(&self) -> $crate::net::RawConn<'_> {
                $crate::net::RawConn::new(&self.fd)
            }

            /// A duplicate of the descriptor. Closing one leaves the other open.
            ///
            /// It is non-blocking and close-on-exec. This socket keeps its deadlines even if the
            /// duplicate is made blocking.
            ///
            /// # Errors
            ///
            /// The socket is closed, or the process has no descriptor to spare.
            #[doc(alias("File", "try_clone", "dup"))]
            pub fn file(&self) -> $crate::net::Result<std::os::fd::OwnedFd> {
                let duplicate = self.fd.duplicate();
                duplicate.map_err(|error| self.fd.$op_error("file", error))
            }
        }

        $crate::net::socket::descriptor_traits!($socket);
    };
}
pub(crate) use socket_methods;

/// Implements `Conn`, with the half-close methods that are listed last. `$remote_addr` is the
/// method of `NetFd` that names the peer.
macro_rules! conn_methods {
    ($conn:ident, remote_addr = $remote_addr:ident $(, $half_close:ident => $how:ident)*) => { const _: () = {
        use std::io::IoSlice;
        use std::time::Instant;

        use $crate::net::{Addr, Conn, DynConn, Liveness, Result};
        use $crate::runtime::netpoll::Mode;

        $crate::net::traits::impl_with_own_methods! {
            impl Conn for $conn {
                fn read(&self, buf: &mut [u8]) -> Result<usize> {
                    self.fd.read(buf).map_err(|error| self.fd.op_error("read", error))
                }

                fn write(&self, buf: &[u8]) -> Result<usize> {
                    self.fd.write(buf).map_err(|error| self.fd.op_error("write", error))
                }

                fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
                    self.fd.write_vectored(bufs).map_err(|error| self.fd.op_error("writev", error))
                }

                fn close(&self) -> Result<()> {
                    self.fd.close().map_err(|error| self.fd.op_error("close", error))
                }

                fn abort(&self) -> Result<()> {
                    self.fd.abort().map_err(|error| self.fd.op_error("close", error))
                }

                $(fn $half_close(&self) -> Result<()> {
                    let result = self.fd.shutdown(std::net::Shutdown::$how);
                    result.map_err(|error| self.fd.op_error("close", error))
                })*

                fn liveness(&self) -> Liveness {
                    self.fd.liveness()
                }

                fn local_addr(&self) -> Addr {
                    self.fd.local_addr().clone()
                }

                fn remote_addr(&self) -> Addr {
                    self.fd.$remote_addr().clone()
                }

                fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
                    self.set_deadline_of(&[Mode::Read, Mode::Write], t)
                }

                fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
                    self.set_deadline_of(&[Mode::Read], t)
                }

                fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
                    self.set_deadline_of(&[Mode::Write], t)
                }
            }
            trait only {
                fn __probe(&self) -> $crate::net::traits::ProbeRef<'_> {
                    self.fd.probe()
                }

                #[inline]
                fn __polled(&self) -> $crate::net::__Polled<'_> {
                    $crate::net::__Polled::both(&self.fd)
                }
            }
        }

        impl $conn {
            #[inline]
            fn set_deadline_of(&self, modes: &[Mode], t: Option<Instant>) -> Result<()> {
                let result = self.fd.set_deadline(modes, t);
                result.map_err(|error| self.fd.local_op_error("set", error))
            }
        }

        impl From<$conn> for DynConn {
            fn from(conn: $conn) -> Self {
                Self::new(conn)
            }
        }
    }; };
}
pub(crate) use conn_methods;

/// What every socket but a listener has, with the half-close methods that are listed.
macro_rules! socket_conn_methods {
    ($conn:ident $(, $half_close:ident => $how:ident)*) => {
        $crate::net::socket::conn_methods!($conn, remote_addr = remote_addr $(, $half_close => $how)*);
        $crate::net::socket::socket_methods!($conn, op_error);

        impl $conn {
            /// Asks the kernel for a receive buffer of `bytes`: `SO_RCVBUF`.
            ///
            /// # Errors
            ///
            /// The conn is closed.
            #[doc(alias = "SetReadBuffer")]
            pub fn set_read_buffer(&self, bytes: usize) -> $crate::net::Result<()> {
                let bytes = bytes.min(i32::MAX as usize);
                self.fd.set_option(|socket| socket.set_recv_buffer_size(bytes))
            }

            /// Asks the kernel for a send buffer of `bytes`: `SO_SNDBUF`.
            ///
            /// # Errors
            ///
            /// The conn is closed.
            #[doc(alias = "SetWriteBuffer")]
            pub fn set_write_buffer(&self, bytes: usize) -> $crate::net::Result<()> {
                let bytes = bytes.min(i32::MAX as usize);
                self.fd.set_option(|socket| socket.set_send_buffer_size(bytes))
            }
        }
    };
}
pub(crate) use socket_conn_methods;

/// What a conn for datagrams has besides. `$read_from` is its typed read, and `$to_addr` makes an
/// `Addr` of the sender that it returns.
macro_rules! packet_conn_methods {
    ($conn:ident, $read_from:expr, $to_addr:expr) => {
        const _: () = {
            use std::time::Instant;

            use $crate::net::{Addr, DynPacketConn, PacketConn, Result};

            $crate::net::traits::impl_with_own_methods! {
                impl PacketConn for $conn {
                    fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)> {
                        let (count, from) = $read_from(self, buf)?;
                        Ok((count, $to_addr(from)))
                    }

                    fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize> {
                        self.fd.write_to(buf, addr)
                    }
                }
                own already {
                    fn close(&self) -> Result<()>;
                    fn local_addr(&self) -> Addr;
                    fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
                    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;
                    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;
                }
            }

            impl $conn {
                pub(crate) fn new(fd: NetFd) -> Self {
                    Self { fd }
                }
            }

            impl From<$conn> for DynPacketConn {
                fn from(conn: $conn) -> Self {
                    Self::new(conn)
                }
            }
        };
    };
}
pub(crate) use packet_conn_methods;

/// What a listener has. `$accept` is its typed accept, and `$close` closes it with a bare error.
macro_rules! listener_methods {
    ($listener:ident, $accept:expr, $close:expr) => {
        const _: () = {
            use std::time::Instant;

            use $crate::net::{Addr, DynConn, DynListener, Listener, Result};
            use $crate::runtime::netpoll::Mode;

            $crate::net::traits::impl_with_own_methods! {
                impl Listener for $listener {
                    fn accept(&self) -> Result<DynConn> {
                        $accept(self).map(DynConn::new)
                    }

                    fn close(&self) -> Result<()> {
                        $close(self).map_err(|error| self.fd.local_op_error("close", error))
                    }

                    fn addr(&self) -> Addr {
                        self.fd.local_addr().clone()
                    }

                    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
                        self.fd.set_deadline(&[Mode::Read], t)
                    }
                }
            }

            $crate::net::socket::socket_methods!($listener, local_op_error);

            impl From<$listener> for DynListener {
                fn from(listener: $listener) -> Self {
                    Self::new(listener)
                }
            }
        };
    };
}
pub(crate) use listener_methods;

/// Access to the descriptor of a socket, under its deadlines and its close.
///
/// The descriptor stays open while a closure runs, so a close waits for that closure, which must
/// therefore neither block nor close the socket itself.
///
/// ```
/// use gonet::net::{UnixConn, UnixNetwork};
/// use socket2::SockRef;
/// use std::mem::MaybeUninit;
///
/// let (a, b) = UnixConn::pair(UnixNetwork::Stream)?;
/// a.write(b"look")?;
///
/// let mut buf = [MaybeUninit::uninit(); 16];
/// let peeked = b.syscall_conn().read(|fd| SockRef::from(&fd).peek(&mut buf))?;
/// assert_eq!(peeked, 4);
/// assert_eq!(b.read(&mut [0; 16])?, 4);
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RawConn<'a> {
    fd: &'a NetFd,
}

impl<'a> RawConn<'a> {
    pub(crate) fn new(fd: &'a NetFd) -> Self {
        Self { fd }
    }

    /// Calls `f` once, without waiting for reads and writes that are in progress. It suits socket
    /// options.
    ///
    /// # Errors
    ///
    /// The socket is closed, or `f` failed.
    #[doc(alias = "Control")]
    pub fn control<T>(self, f: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.fd.expose();
        let call = || {
            self.fd.check_descriptor()?;
            Ok(self.fd.with_socket(|socket| f(socket.as_fd()))??)
        };
        call().map_err(|error| self.fd.local_op_error("raw-control", error))
    }

    /// Takes the place of a read: calls `f`, and whenever that fails with
    /// [`WouldBlock`](ErrorKind::WouldBlock), parks until the socket is readable and calls it again.
    ///
    /// Readiness is edge-triggered, so `f` should give `WouldBlock` only when a system call did.
    /// After [`Interrupted`](ErrorKind::Interrupted) it is called again at once.
    ///
    /// # Errors
    ///
    /// The socket is closed, the read deadline has passed, the caller's context ended, or `f`
    /// failed in any other way.
    #[doc(alias = "Read")]
    pub fn read<T>(self, f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.retry("raw-read", Intent::Read, f)
    }

    /// Like [`read`](Self::read), in the place of a write.
    ///
    /// # Errors
    ///
    /// The errors of `read`, with the write deadline.
    #[doc(alias = "Write")]
    pub fn write<T>(self, f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.retry("raw-write", Intent::Write, f)
    }

    /// Parks until a read or an accept would not have to wait: there is data, an end, an error or a
    /// client.
    ///
    /// It takes none of them, so an idle conn needs no buffer until data arrives.
    ///
    /// # Errors
    ///
    /// The socket is closed, the read deadline has passed, or the caller's context ended.
    #[doc(alias = "readable")]
    pub fn wait_readable(self) -> Result<()> {
        let locked = self.fd.lock(Intent::Read);
        locked
            .and_then(|locked| locked.retry("poll", sys::check_readable))
            .map_err(|error| self.fd.op_error("raw-read", error))
    }

    fn retry<T>(
        self,
        op: &'static str,
        intent: Intent,
        mut f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> Result<T> {
        self.fd.expose();
        let mut call = || {
            self.fd.check_descriptor()?;
            // The error of `f` is kept from `retry`, which would name a system call in it.
            let outcome = self
                .fd
                .lock(intent)?
                .retry(op, |socket| match f(socket.as_fd()) {
                    Err(error) if is_retried(&error) => Err(error),
                    outcome => Ok(outcome),
                })?;
            outcome.map_err(Error::from)
        };
        call().map_err(|error| self.fd.op_error(op, error))
    }
}

fn is_retried(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
