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
//! | a conn of your own | [`embed!`](crate::embed), [`Deadline`] |
//! | tests without sockets | [`pipe`], [`buffered_pipe`], [`PipeListener`] |
//! | sockets from elsewhere | [`file_conn`], [`file_listener`], `try_from` on a concrete type |

mod addr;
mod backoff;
mod conn;
mod deadline;
mod dial;
mod embed;
mod error;
pub(crate) mod fd;
mod forward;
mod host_port;
mod interface;
mod ip;
mod ip_conn;
mod listen;
mod listener;
mod liveness;
mod mac;
mod message;
pub(crate) mod method_docs;
mod network;
mod packet_conn;
mod pipe;
mod raw;
mod resolve;
mod resolver;
mod service;
mod socket;
pub(crate) mod socket_methods;
pub(crate) mod std_io;
mod target;
mod tcp;
mod udp;
mod unix;

pub use addr::{Addr, UnixAddr};
pub use backoff::accept_with_backoff;
pub use conn::{Conn, DynConn};
pub use deadline::Deadline;
pub use dial::{DialFn, Dialer, dial, dial_ip, dial_tcp, dial_timeout, dial_udp, dial_unix};
pub use error::{AddrError, Cause, DnsError, Error, ParseError, Result};
pub use host_port::{join_host_port, split_host_port};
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
    ListenConfig, listen, listen_ip, listen_packet, listen_tcp, listen_udp, listen_unix,
    listen_unixgram,
};
pub use listener::{DynListener, Listener};
pub use liveness::Liveness;
pub use mac::{HardwareAddr, parse_mac};
pub use message::{ControlMessage, Credentials, PacketInfo, Received};
pub use network::UnixNetwork;
pub use packet_conn::{DynPacketConn, PacketConn};
pub use pipe::{PipeListener, buffered_pipe, pipe};
pub use raw::{ConversionError, RawConn, file_conn, file_listener, file_packet_conn};
pub use resolve::{resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr};
#[cfg(feature = "dns")]
pub use resolver::{DnsConfig, lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use resolver::{
    Lookup, Mx, Ns, Resolver, Srv, lookup_addr, lookup_cname, lookup_host, lookup_ip,
};
pub use service::lookup_port;
pub use tcp::{KeepAliveConfig, TcpConn, TcpListener};
pub use udp::{Datagram, UdpConn, listen_multicast_udp};
pub use unix::{UnixConn, UnixListener};
