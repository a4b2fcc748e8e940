//! Go's `net` package: conns, listeners, dialling, addresses and names.
//!
//! ```
//! use gonet::{go, net};
//!
//! let listener = net::listen("tcp", "127.0.0.1:0")?;
//! let address = listener.addr().to_string();
//! go(move || listener.accept()?.write(b"hello"));
//!
//! let conn = net::dial("tcp", &address)?;
//! assert_eq!(std::io::read_to_string(conn)?, "hello");
//! # Ok::<(), net::Error>(())
//! ```
//!
//! Each of Go's three interfaces is a trait to implement and a handle to pass around. A handle has
//! the trait's methods with no import, and its `downcast_ref` reaches the concrete type.
//!
//! | made by | handle | trait | concrete types |
//! | --- | --- | --- | --- |
//! | [`dial`], `accept` | [`DynConn`] | [`Conn`] | [`TcpConn`], [`UdpConn`], [`UnixConn`], [`IpConn`] |
//! | [`listen`] | [`DynListener`] | [`Listener`] | [`TcpListener`], [`UnixListener`] |
//! | [`listen_packet`] | [`DynPacketConn`] | [`PacketConn`] | [`UdpConn`], [`UnixConn`], [`IpConn`] |
//!
//! | for | see |
//! | --- | --- |
//! | timeouts | [the rules of a deadline](Conn#deadlines), [`Context::run`](crate::context::Context::run) |
//! | failures | [`Error`], [`Cause`] |
//! | options | [`Dialer`], [`ListenConfig`], [`KeepAliveConfig`], [`RawConn`] |
//! | names | [`lookup_host`], [`Resolver`] |
//! | addresses | [`Addr`], [`split_host_port`], [`parse_ip`], [`IpExt`], [`interfaces`] |
//! | async code, and idle conns with no stack | [`AsyncConn`], [`go_when_readable`] |
//! | a conn of your own | [`embed!`](crate::embed), [`Deadline`] |
//! | tests without sockets | [`pipe`], [`buffered_pipe`], [`PipeListener`] |
//! | pipes, terminals and devices | [`FdConn`] |
//! | sockets from elsewhere | [`file_conn`], [`file_listener`], `try_from` on a concrete type |

// From the bottom up. Code uses only its own group and those before it.

// Values, which name each other: an error has addresses, and parsing an address can fail.
mod addr;
mod error;
mod interface;
mod ip;
mod message;

// What a conn is, and those that need no socket.
mod pipe;
pub(crate) mod traits;

// Waiting for any conn without a stack.
mod async_conn;

// A descriptor in the netpoller, and what every socket type builds on it.
pub(crate) mod fd;
mod socket;

// The socket types.
mod ip_conn;
mod tcp;
mod udp;
mod unix;

// The ways to get one. A dial looks names up, and the DNS client dials.
mod convert;
mod dial;
mod fd_conn;
mod listen;
mod resolver;

pub use addr::{
    Addr, HardwareAddr, UnixAddr, UnixNetwork, join_host_port, lookup_port, parse_mac,
    split_host_port,
};
pub use async_conn::{AsyncConn, go_when_readable};
pub use convert::{ConversionError, file_conn, file_listener, file_packet_conn};
pub use dial::{DialFn, Dialer, dial, dial_ip, dial_tcp, dial_timeout, dial_udp, dial_unix};
pub use error::{AddrError, Cause, DnsError, Error, ParseError, Result};
pub use fd_conn::FdConn;
pub use interface::{
    Flags, Interface, interface_addrs, interface_by_index, interface_by_name, interfaces,
};
pub use ip::{
    IPV4_ALL_ROUTERS, IPV4_ALL_SYSTEMS, IPV6_INTERFACE_LOCAL_ALL_NODES, IPV6_LINK_LOCAL_ALL_NODES,
    IPV6_LINK_LOCAL_ALL_ROUTERS, IpExt, ZonedIp, cidr_mask, parse_cidr, parse_ip,
};
pub use ip_conn::IpConn;
#[doc(no_inline)]
pub use ipnet::IpNet;
pub use listen::{
    ListenConfig, listen, listen_ip, listen_multicast_udp, listen_packet, listen_tcp, listen_udp,
    listen_unix, listen_unixgram,
};
pub use message::{ControlMessage, Credentials, Datagram, PacketInfo, Received};
pub(crate) use pipe::is_unended_pipe;
pub use pipe::{PipeListener, buffered_pipe, pipe};
#[cfg(feature = "dns")]
pub use resolver::{DnsConfig, lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use resolver::{
    Lookup, Mx, Ns, Resolver, Srv, lookup_addr, lookup_cname, lookup_host, lookup_ip,
    resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr,
};
pub use socket::{KeepAliveConfig, RawConn};
pub use tcp::{TcpConn, TcpListener};
#[doc(hidden)]
pub use traits::ProbeRef as __ProbeRef;
#[doc(hidden)]
pub use traits::polled::Polled as __Polled;
pub use traits::{
    Conn, Deadline, DynConn, DynListener, DynPacketConn, Listener, Liveness, PacketConn,
    accept_with_backoff,
};
pub use udp::UdpConn;
pub use unix::{UnixConn, UnixListener};
