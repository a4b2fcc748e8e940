//! A use of each Rust path that `docs/go-api.md` names.
//!
//! Each macro compiles its paths and returns them as text, so what is compared with the page is
//! what was compiled.

use std::collections::BTreeSet;
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{Addr, DynConn, DynListener, DynPacketConn, Interface};

type Hook = fn(&str, &Addr, BorrowedFd<'_>) -> io::Result<()>;
type ContextHook = fn(&Context, &str, &Addr, BorrowedFd<'_>) -> io::Result<()>;

fn spell(owner: &str, names: &[&str]) -> Vec<String> {
    let owner = owner.replace(' ', "");
    let paths = names.iter().map(|name| format!("{owner}::{name}"));
    paths.collect()
}

/// Whatever can be imported.
macro_rules! items {
    ($($owner:ident)::+: $($name:ident),+ $(,)?) => {{
        #[expect(unused_imports)]
        use $($owner)::+::{$($name),+};
        spell(stringify!($($owner)::+), &[$(stringify!($name)),+])
    }};
}

/// Methods and constants. A generic method has a signature after it, to choose an instance.
macro_rules! members {
    ($owner:path: $($name:ident $(as $signature:ty)?),+ $(,)?) => {{
        $(let _ $(: $signature)? = <$owner>::$name;)+
        spell(stringify!($owner), &[$(stringify!($name)),+])
    }};
    ($trait:path [$type:ty]: $($name:ident $(as $signature:ty)?),+ $(,)?) => {{
        $(let _ $(: $signature)? = <$type as $trait>::$name;)+
        spell(stringify!($trait), &[$(stringify!($name)),+])
    }};
}

macro_rules! fields {
    ($owner:path: $($name:ident),+) => {{
        let _ = |value: &$owner| { $(let _ = &value.$name;)+ };
        spell(stringify!($owner), &[$(stringify!($name)),+])
    }};
}

/// The methods that Go's four conn types get by embedding `conn`.
macro_rules! conn_members {
    ($conn:path: $($own:tt)*) => {
        members!($conn: read, write, close, local_addr, remote_addr, set_deadline,
            set_read_deadline, set_write_deadline, set_read_buffer, set_write_buffer, file,
            syscall_conn, $($own)*)
    };
}

pub(crate) fn compiled() -> BTreeSet<String> {
    let groups = [
        interfaces(),
        errors(),
        dialling(),
        sockets(),
        lookups(),
        addresses(),
        ips(),
    ];
    groups.concat().concat().into_iter().collect()
}

fn interfaces() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: Conn, DynConn, Listener, DynListener, PacketConn, DynPacketConn, pipe,
            buffered_pipe),
        members!(gonet::net::Conn [DynConn]: read, write, write_vectored, close, local_addr,
            remote_addr, set_deadline, set_read_deadline, set_write_deadline),
        members!(gonet::net::Listener [DynListener]: accept, addr, close),
        members!(gonet::net::PacketConn [DynPacketConn]: read_from, write_to, close, local_addr,
            set_deadline, set_read_deadline, set_write_deadline),
        items!(gonet::time: from_now),
        items!(std::io: IoSlice),
        members!(std::io::IoSlice: advance_slices as fn(&mut &mut [IoSlice<'static>], _)),
        members!(std::io::Read [&[u8]]: chain as fn(_, &'static [u8]) -> _),
    ]
}

fn errors() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: Error, Cause, AddrError, ParseError, DnsError),
        members!(gonet::net::Error: to_string, is_timeout, is_temporary, is_closed, closed, op,
            network, source_addr, addr, cause, with_op, bytes_transferred, attempts,
            downcast_ref as fn(_) -> Option<&'static io::Error>),
        members!(gonet::net::Cause: UnknownNetwork, WriteToConnected, to_string),
        members!(gonet::net::AddrError: new as fn(_, Addr) -> _, addr, reason, to_string),
        members!(gonet::net::ParseError: expected, text, to_string),
        members!(gonet::net::DnsError: reason, name, server, cause, is_not_found, is_timeout,
            is_temporary, to_string),
    ]
}

fn dialling() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: dial, dial_timeout, dial_tcp, dial_udp, dial_ip, dial_unix, Dialer,
            DialFn, listen, listen_packet, listen_tcp, listen_udp, listen_ip, listen_unix,
            listen_unixgram, listen_multicast_udp, ListenConfig, KeepAliveConfig),
        members!(gonet::net::Dialer: dial, dial_context, dial_tcp, dial_udp, dial_ip, dial_unix,
            timeout as fn(_, Duration) -> _, deadline as fn(_, Instant) -> _, local_addr,
            fallback_delay as fn(_, Duration) -> _, keep_alive as fn(_, Duration) -> _,
            keep_alive_config, resolver, control as fn(_, Hook) -> _,
            control_context as fn(_, ContextHook) -> _, multipath_tcp, uses_multipath_tcp),
        members!(gonet::net::ListenConfig: listen, listen_packet, backlog, reuse_port,
            control as fn(_, Hook) -> _, keep_alive as fn(_, Duration) -> _, keep_alive_config,
            multipath_tcp, uses_multipath_tcp),
        members!(gonet::net::KeepAliveConfig: enable, idle as fn(_, Duration) -> _,
            interval as fn(_, Duration) -> _, count as fn(_, u32) -> _),
    ]
}

fn sockets() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: TcpConn, TcpListener, UdpConn, UnixConn, UnixListener, IpConn, RawConn,
            file_conn, file_listener, file_packet_conn),
        items!(gonet::io: copy, send_file),
        conn_members!(gonet::net::TcpConn: close_read, close_write, set_keep_alive,
            set_keep_alive_config, set_keep_alive_period, set_linger, set_no_delay, multipath_tcp),
        conn_members!(gonet::net::UdpConn: read_from, write_to, read_from_udp, write_to_udp,
            read_msg, write_msg, read_batch, write_batch,
            join_group as fn(_, Option<&Interface>, IpAddr) -> _),
        conn_members!(gonet::net::UnixConn: close_read, close_write, read_from, write_to,
            read_from_unix, write_to_unix, read_msg, write_msg, pair, peer_credentials),
        conn_members!(gonet::net::IpConn: read_from, write_to, read_from_ip,
            write_to_ip as fn(_, _, IpAddr) -> _, read_msg, write_msg),
        members!(gonet::net::TcpListener: accept, accept_tcp, addr, close, set_deadline, file,
            syscall_conn),
        members!(gonet::net::UnixListener: accept, accept_unix, addr, close, set_deadline, file,
            syscall_conn, set_unlink_on_close),
    ]
}

fn lookups() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: Resolver, DnsConfig, Mx, Ns, Srv, lookup_addr, lookup_cname, lookup_host,
            lookup_ip, lookup_mx, lookup_ns, lookup_port, lookup_srv, lookup_txt),
        members!(gonet::net::Resolver: default, set_default, lookup_addr as fn(_, _, IpAddr) -> _,
            lookup_cname, lookup_host, lookup_ip, lookup_ip_addr, lookup_mx, lookup_ns, lookup_port,
            lookup_srv, lookup_txt),
        members!(gonet::net::DnsConfig: build, dial, strict_errors,
            name_servers as fn(_, Vec<SocketAddr>) -> _),
        fields!(gonet::net::Mx: host, pref),
        fields!(gonet::net::Ns: host),
        fields!(gonet::net::Srv: target, port, priority, weight),
    ]
}

fn addresses() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: Addr, ZonedIp, UnixAddr, UnixNetwork, split_host_port, join_host_port,
            resolve_tcp_addr, resolve_udp_addr, resolve_ip_addr, resolve_unix_addr),
        items!(gonet::net::Addr: Tcp, Udp, Custom, Nil),
        members!(gonet::net::Addr: network, socket_addr, to_string),
        items!(std::net: SocketAddr),
        members!(std::net::SocketAddr: ip, port),
        members!(std::net::SocketAddrV6: scope_id),
        fields!(gonet::net::ZonedIp: ip, scope_id),
        members!(gonet::net::ZonedIp: to_string),
        fields!(gonet::net::UnixAddr: name, network),
        members!(gonet::net::UnixAddr: to_string),
        items!(gonet::net: Interface, Flags, HardwareAddr, interfaces, interface_addrs,
            interface_by_index, interface_by_name, parse_mac),
        fields!(gonet::net::Interface: index, mtu, name, hardware_addr, flags),
        members!(gonet::net::Interface: addrs, multicast_addrs),
        members!(gonet::net::Flags: UP, BROADCAST, LOOPBACK, POINT_TO_POINT, MULTICAST, RUNNING,
            contains, to_string),
        members!(gonet::net::HardwareAddr: to_string),
    ]
}

fn ips() -> Vec<Vec<String>> {
    vec![
        items!(gonet::net: IpExt, IpNet, parse_ip, parse_cidr, cidr_mask, IPV4_ALL_SYSTEMS,
            IPV4_ALL_ROUTERS, IPV6_INTERFACE_LOCAL_ALL_NODES, IPV6_LINK_LOCAL_ALL_NODES,
            IPV6_LINK_LOCAL_ALL_ROUTERS),
        members!(gonet::net::IpExt [IpAddr]: is_private, is_global_unicast, is_link_local_unicast,
            is_link_local_multicast, is_interface_local_multicast, is_in, to4, to16, default_mask,
            mask_size, equal as fn(_, IpAddr) -> _, mask as fn(_, IpAddr) -> _),
        members!(gonet::net::IpNet: addr, netmask, to_string),
        items!(std::net: IpAddr),
        members!(std::net::IpAddr: is_loopback, is_multicast, is_unspecified, to_canonical,
            to_string),
        members!(std::net::Ipv4Addr: new, to_bits, BITS, BROADCAST, UNSPECIFIED),
        members!(std::net::Ipv6Addr: to_bits, BITS, LOCALHOST, UNSPECIFIED),
    ]
}
