//! The methods that the socket types share, as Go's do by embedding `conn`.
//!
//! Each type is a struct with a field `fd: NetFd`. The methods are the type's own, and the traits
//! are implemented by calling them.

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

        impl std::os::fd::AsFd for $socket {
            /// The number stays this socket's until it is dropped. After a close it refers to an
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
pub(crate) use socket_methods;

/// What every socket but a listener has. It implements `Conn`, with the half-close methods that
/// are listed after the type.
macro_rules! conn_methods {
    ($conn:ident $(, $half_close:ident => $how:ident)*) => { const _: () = {
        use std::io::IoSlice;
        use std::time::Instant;

        use $crate::net::{Addr, Conn, DynConn, Liveness, Result};
        use $crate::runtime::netpoll::Mode;

        $crate::net::traits::own_methods::impl_with_own_methods! {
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
                    self.fd.remote_addr().clone()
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
            /// Asks the kernel for a receive buffer of `bytes`: `SO_RCVBUF`.
            ///
            /// # Errors
            ///
            /// The conn is closed.
            #[doc(alias = "SetReadBuffer")]
            pub fn set_read_buffer(&self, bytes: usize) -> Result<()> {
                let bytes = bytes.min(i32::MAX as usize);
                self.fd.set_option(|socket| socket.set_recv_buffer_size(bytes))
            }

            /// Asks the kernel for a send buffer of `bytes`: `SO_SNDBUF`.
            ///
            /// # Errors
            ///
            /// The conn is closed.
            #[doc(alias = "SetWriteBuffer")]
            pub fn set_write_buffer(&self, bytes: usize) -> Result<()> {
                let bytes = bytes.min(i32::MAX as usize);
                self.fd.set_option(|socket| socket.set_send_buffer_size(bytes))
            }

            #[inline]
            fn set_deadline_of(&self, modes: &[Mode], t: Option<Instant>) -> Result<()> {
                let result = self.fd.set_deadline(modes, t);
                result.map_err(|error| self.fd.local_op_error("set", error))
            }
        }

        $crate::net::socket::methods::socket_methods!($conn, op_error);

        impl From<$conn> for DynConn {
            fn from(conn: $conn) -> Self {
                Self::new(conn)
            }
        }
    }; };
}
pub(crate) use conn_methods;

/// What a conn for datagrams has besides. `$peer` is its kind of address, and `$read_from` its
/// typed read.
macro_rules! packet_conn_methods {
    ($conn:ident, $peer:ty, $read_from:expr) => {
        const _: () = {
            use std::time::Instant;

            use $crate::net::fd::Peer;
            use $crate::net::{Addr, DynPacketConn, PacketConn, Result};

            $crate::net::traits::own_methods::impl_with_own_methods! {
                impl PacketConn for $conn {
                    fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)> {
                        let (count, from) = $read_from(self, buf)?;
                        Ok((count, Option::<$peer>::from(from).map_or(Addr::Nil, Peer::into_addr)))
                    }

                    fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize> {
                        self.fd.write_to_addr::<$peer>(buf, addr)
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

            $crate::net::traits::own_methods::impl_with_own_methods! {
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

            $crate::net::socket::methods::socket_methods!($listener, local_op_error);

            impl From<$listener> for DynListener {
                fn from(listener: $listener) -> Self {
                    Self::new(listener)
                }
            }
        };
    };
}
pub(crate) use listener_methods;
