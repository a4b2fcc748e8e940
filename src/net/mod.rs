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

// From the bottom up. Code uses only the modules of its own group and of those before it.

// Values.
mod addr;
mod errno;
mod error;
mod ip;
mod message;
mod network;
mod sockaddr;

// What a conn is.
pub(crate) mod traits;

// Conns that need no socket, and waiting for any conn without a stack.
mod async_conn;
mod bridge;
mod buffered_pipe;
mod pipe;

// A descriptor in the netpoller, and what every socket type builds on it.
pub(crate) mod fd;
mod interface;
mod netlink;
mod socket;

// The socket types.
mod ip_conn;
mod tcp;
mod udp;
mod unix;

// Making one of a descriptor, or for addresses that are known.
mod attempt;
mod convert;
mod fd_conn;
mod new_socket;
mod target;

// Names.
pub(crate) mod resolver;

// Dialling and listening, by name too.
mod dial;
mod listen;

pub use addr::{Addr, AddrError, ParseError, UnixAddr, UnixNetwork, ZonedIp, join_host_port};
pub use async_conn::{AsyncConn, go_when_readable};
pub use buffered_pipe::{PipeListener, buffered_pipe};
pub use convert::{ConversionError, file_conn, file_listener, file_packet_conn};
pub use dial::{Dialer, dial, dial_ip, dial_tcp, dial_timeout, dial_udp, dial_unix};
pub(crate) use error::check_context;
pub use error::{Cause, DnsError, Error, Result};
pub use fd_conn::FdConn;
pub use interface::{
    Flags, HardwareAddr, Interface, interface_addrs, interface_by_index, interface_by_name,
    interfaces, parse_mac,
};
pub use ip::{
    IPV4_ALL_ROUTERS, IPV4_ALL_SYSTEMS, IPV6_INTERFACE_LOCAL_ALL_NODES, IPV6_LINK_LOCAL_ALL_NODES,
    IPV6_LINK_LOCAL_ALL_ROUTERS, IpExt, cidr_mask, parse_cidr, parse_ip,
};
pub use ip_conn::IpConn;
#[doc(no_inline)]
pub use ipnet::IpNet;
pub use listen::{
    ListenConfig, listen, listen_ip, listen_multicast_udp, listen_packet, listen_tcp, listen_udp,
    listen_unix, listen_unixgram,
};
pub use message::{ControlMessage, Credentials, Datagram, PacketInfo, Received};
pub use network::{lookup_port, split_host_port};
pub(crate) use pipe::PipeEnd;
pub use pipe::pipe;
#[cfg(feature = "dns")]
pub use resolver::{DnsConfig, lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use resolver::{
    Lookup, Mx, Ns, Resolver, Srv, lookup_addr, lookup_cname, lookup_host, lookup_ip,
    resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr,
};
pub use socket::RawConn;
pub use tcp::{KeepAliveConfig, TcpConn, TcpListener};
#[doc(hidden)]
pub use traits::Polled as __Polled;
#[doc(hidden)]
pub use traits::ProbeRef as __ProbeRef;
pub use traits::{
    Conn, Deadline, DialFn, DynConn, DynListener, DynPacketConn, Listener, Liveness, PacketConn,
    accept_with_backoff,
};
pub use udp::UdpConn;
pub use unix::{UnixConn, UnixListener};
