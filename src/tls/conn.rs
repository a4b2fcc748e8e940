//! `TlsConn`, and making one from another conn.

use std::fmt;
use std::io::IoSlice;
use std::net::IpAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::{DnsName, ServerName};
use rustls::{ClientConfig, ClientConnection};

use super::error::invalid_config;
use super::stream::Stream;
use super::{ConnectionState, ServerConfig};
use crate::context::Context;
use crate::net::traits::Polled;
use crate::net::traits::ProbeRef;
use crate::net::traits::impl_std_io;
use crate::net::traits::impl_with_own_methods;
use crate::net::{Addr, AddrError, Conn, DynConn, Liveness, Result};

/// Makes `conn` the client's end of a TLS connection. Nothing is sent until it is used.
///
/// The server's certificate must be valid for `server_name`, a DNS name or an IP address. An
/// address may be in brackets and have a zone, as in `[fe80::1%eth0]`, and a name may end in dots.
/// `config` is a [`ClientConfig`](super::ClientConfig), or one of rustls's.
///
/// # Errors
///
/// `server_name` is neither, or rustls refuses `config`.
#[doc(alias = "Client")]
pub fn client(
    conn: impl Conn,
    config: impl Into<Arc<ClientConfig>>,
    server_name: &str,
) -> Result<TlsConn> {
    let name = parse_server_name(server_name)?;
    let announced = match &name {
        ServerName::DnsName(name) => Some(name.as_ref().to_owned()),
        _ => None,
    };
    let session = ClientConnection::new(config.into(), name).map_err(invalid_config)?;
    let stream = Stream::new(DynConn::new(conn), session.into(), announced);
    Ok(TlsConn(stream))
}

/// Makes `conn` the server's end of a TLS connection. Nothing is read until it is used.
///
/// `config` is a [`ServerConfig`], or one of rustls's. Early data (0-RTT) is declined whatever it
/// says, so a client sends that again afterwards.
///
/// # Errors
///
/// rustls refuses `config`.
#[doc(alias = "Server")]
pub fn server(conn: impl Conn, config: impl Into<ServerConfig>) -> Result<TlsConn> {
    let (conn, config) = (DynConn::new(conn), config.into());
    Ok(TlsConn(match config.session()? {
        Some(session) => Stream::new(conn, session.into(), None),
        None => Stream::awaiting_hello(conn, config),
    }))
}

pub(super) fn parse_server_name(name: &str) -> Result<ServerName<'static>> {
    let in_brackets = name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let host = in_brackets.unwrap_or(name);
    let host = host.split_once('%').map_or(host, |(ip, _zone)| ip);
    if let Ok(ip) = host.parse::<IpAddr>() {
        // A certificate lists an IPv4-mapped address in its IPv4 form.
        return Ok(ip.to_canonical().into());
    }
    let reason = match name {
        "" => "missing TLS server name",
        _ => "invalid TLS server name",
    };
    let parsed = DnsName::try_from(name.trim_end_matches('.').to_owned());
    Ok(parsed.map_err(|_| AddrError::new(reason, name))?.into())
}

/// A TLS connection over another [`Conn`]. Needs the `tls` feature.
///
/// One goroutine can read while another writes, and a read never waits for a write.
///
/// # Handshake
///
/// The first read or write does the handshake, unless [`handshake`](Self::handshake) has. Its own
/// deadline and [`Context::run`] end that call, also while it waits for another caller's handshake.
/// A handshake both reads and writes, so the other direction's deadline can end it too. After a
/// timeout or a cancellation the next call resumes the handshake, whereas in Go it has failed for
/// good. An empty read or write behaves as on TCP, and starts no handshake.
///
/// # Timeouts
///
/// A read that times out loses nothing, even in the middle of a record.
///
/// A write that times out or is cancelled can be resumed, which Go does not allow. The peer gets
/// exactly [`bytes_transferred`](crate::net::Error::bytes_transferred) bytes of it. Up to 64 KiB of those may
/// still be in this conn, and are sent in the background once the write deadline allows, or at the
/// close.
///
/// # Errors
///
/// The errors of the conn underneath are returned unchanged. A protocol violation, a refused
/// certificate and an alert from the peer are final, have the kind `InvalidData`, and hold a
/// [`rustls::Error`] for [`downcast_ref`](crate::net::Error::downcast_ref). A stream that ends
/// without the peer's `close_notify` may have been cut short, so it gives `UnexpectedEof` in place
/// of `Ok(0)`. If the peer does not speak TLS at all, the error also holds a
/// [`RecordHeaderError`](super::RecordHeaderError).
///
/// # Closing
///
/// [`close`](Self::close) wakes blocked calls at once, waits up to five seconds to send
/// `close_notify`, and closes the conn underneath whether or not that succeeded. Neither a deadline
/// nor a context shortens that wait, and the close fails if the alert could not be sent. If it cuts
/// a write short it sends nothing, so that the peer sees the truncation.
///
/// TCP resets a connection that is closed with unread input, and discards what it has not delivered.
/// So if there is such input, or session tickets may still come, as to a client that only writes,
/// `close` also waits within those five seconds for the peer's host to acknowledge all data, and
/// fails if it does not. That needs a socket underneath, or a wrapper that [embeds](crate::embed) one.
///
/// [`close_write`](Self::close_write) is a write of `close_notify`, and leaves the conn underneath
/// open in both directions. It fails at once until the handshake is complete. If the write deadline
/// has passed already, it has five seconds instead.
///
/// A drop closes the conn from a goroutine, which the process does not wait for at its exit.
/// [`abort`](Self::abort) sends no `close_notify`, and never waits.
///
/// # Memory
///
/// Whatever the peer does, each direction buffers little more than 64 KiB, and rustls
/// limits a handshake message to 64 KiB.
#[doc(alias = "Conn")]
pub struct TlsConn(Arc<Stream>);

impl TlsConn {
    /// Puts `bytes` ahead of whatever is read from the conn underneath, for STARTTLS.
    ///
    /// A buffered reader may have read past the last plain command and into the handshake. What
    /// it holds is taken as TLS records, so plain text that was injected fails the handshake
    /// and is never mistaken for protected data.
    ///
    /// ```
    /// use gonet::net::{DynConn, Result};
    /// use gonet::tls::{self, ServerConfig, TlsConn};
    /// use std::io::BufReader;
    ///
    /// fn start_tls(commands: BufReader<DynConn>, config: ServerConfig) -> Result<TlsConn> {
    ///     let conn = commands.get_ref().clone();
    ///     conn.write(b"220 Ready to start TLS\r\n")?;
    ///     Ok(tls::server(conn, config)?.with_buffered(commands.buffer()))
    /// }
    /// ```
    #[doc(alias = "STARTTLS")]
    #[must_use]
    pub fn with_buffered(self, bytes: &[u8]) -> Self {
        self.0.add_received(bytes);
        self
    }

    /// Makes a stream that ends between records read as `Ok(0)`, as in Go, though it had no
    /// `close_notify`. It is for protocols that mark their own ends.
    #[cfg(feature = "http")]
    pub(crate) fn accept_bare_eof(&self) {
        self.0.accept_bare_eof();
    }

    /// Does the handshake, or waits for the caller that is doing it. Once done, it returns at once.
    ///
    /// In TLS 1.3 a client finishes before the server has verified its certificate, and learns of a
    /// refusal from its first read.
    ///
    /// # Errors
    ///
    /// The handshake failed, the conn is closed, a deadline has passed, or the caller's context
    /// ended.
    #[doc(alias = "Handshake")]
    pub fn handshake(&self) -> Result<()> {
        self.0.handshake()
    }

    /// Like [`handshake`](Self::handshake), but ends when `ctx` does. The conn then stays open.
    ///
    /// # Errors
    ///
    /// The errors of [`handshake`](Self::handshake).
    #[doc(alias = "HandshakeContext")]
    pub fn handshake_context(&self, ctx: &Context) -> Result<()> {
        ctx.run(|| self.handshake())
    }

    /// What the handshake negotiated, or `None` until it is complete. It never waits.
    #[doc(alias("ConnectionState", "HandshakeComplete"))]
    pub fn connection_state(&self) -> Option<&ConnectionState> {
        self.0.state()
    }

    /// The conn underneath, for its options. Reading or writing it corrupts the stream.
    #[doc(alias("NetConn", "get_ref"))]
    pub fn net_conn(&self) -> &DynConn {
        self.0.transport()
    }
}

impl_with_own_methods! {
    impl Conn for TlsConn {
        fn read(&self, buf: &mut [u8]) -> Result<usize> {
            self.0.read(buf)
        }

        fn write(&self, buf: &[u8]) -> Result<usize> {
            self.0.write(&mut [IoSlice::new(buf)])
        }

        fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
            self.0.write(&mut bufs.to_vec())
        }

        fn close(&self) -> Result<()> {
            self.0.close()
        }

        fn abort(&self) -> Result<()> {
            self.0.abort()
        }

        fn close_write(&self) -> Result<()> {
            self.0.close_write()
        }

        fn liveness(&self) -> Liveness {
            self.0.liveness()
        }

        fn local_addr(&self) -> Addr {
            self.net_conn().local_addr()
        }

        fn remote_addr(&self) -> Addr {
            self.net_conn().remote_addr()
        }

        fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.set_read_deadline(t)?;
            self.set_write_deadline(t)
        }

        fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.0.set_read_deadline(t)
        }

        fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.0.set_write_deadline(t)
        }
    }
    trait only {
        fn __probe(&self) -> ProbeRef<'_> {
            ProbeRef(Some(&*self.0))
        }

        fn __polled(&self) -> Polled<'_> {
            self.0.polled()
        }
    }
}

impl_std_io!(TlsConn, &TlsConn);

impl From<TlsConn> for DynConn {
    fn from(conn: TlsConn) -> Self {
        Self::new(conn)
    }
}

impl Drop for TlsConn {
    fn drop(&mut self) {
        self.0.close_in_background();
    }
}

impl UnwindSafe for TlsConn {}
impl RefUnwindSafe for TlsConn {}

impl fmt::Debug for TlsConn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConn")
            .field("net_conn", self.net_conn())
            .field("version", &self.0.state().map(ConnectionState::version))
            .finish_non_exhaustive()
    }
}
