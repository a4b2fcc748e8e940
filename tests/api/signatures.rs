//! The signatures that programs are written against. A change to one stops this file compiling.
#![allow(
    clippy::type_complexity,
    reason = "each type is spelled as programs see it"
)]

use std::any::Any;
use std::io::{ErrorKind, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use gonet::context::{self, Cancel, Context};
use gonet::net::{
    self, Addr, Conn, Dialer, DynConn, DynListener, DynPacketConn, HardwareAddr, IpNet,
    ListenConfig, Listener, PacketConn, Result, TcpConn,
};
use gonet::runtime::{self, Builder, JoinHandle};
use gonet::sync::{Chan, Mutex, Receiver, SendError, WaitGroup};
use gonet::time::{self, Ticker, Timer};

/// Each function must coerce to the pointer type beside it.
macro_rules! signatures {
    ($($function:expr => $signature:ty;)*) => {
        $(const _: $signature = $function;)*
    };
}

type Deadline = Option<Instant>;

signatures! {
    gonet::go => fn(fn() -> u8) -> JoinHandle<u8>;
    JoinHandle::join => fn(JoinHandle<u8>) -> std::thread::Result<u8>;
    gonet::gosched => fn();
    gonet::num_goroutine => fn() -> usize;
    gonet::blocking => fn(fn() -> u8) -> u8;
    gonet::block_on => fn(std::future::Ready<u8>) -> u8;
    runtime::go => fn(fn() -> u8) -> JoinHandle<u8>;
    runtime::gosched => fn();
    runtime::num_goroutine => fn() -> usize;
    runtime::blocking => fn(fn() -> u8) -> u8;
    runtime::block_on => fn(std::future::Ready<u8>) -> u8;
    Builder::go => fn(Builder, fn() -> u8) -> std::io::Result<JoinHandle<u8>>;
}

signatures! {
    Conn::read => fn(&dyn Conn, &mut [u8]) -> Result<usize>;
    Conn::write => fn(&dyn Conn, &[u8]) -> Result<usize>;
    Conn::close => fn(&dyn Conn) -> Result<()>;
    Conn::local_addr => fn(&dyn Conn) -> Addr;
    Conn::remote_addr => fn(&dyn Conn) -> Addr;
    Conn::set_read_deadline => fn(&dyn Conn, Deadline) -> Result<()>;
    Conn::set_write_deadline => fn(&dyn Conn, Deadline) -> Result<()>;
    Conn::set_deadline => fn(&dyn Conn, Deadline) -> Result<()>;
    Conn::close_read => fn(&dyn Conn) -> Result<()>;
    Conn::close_write => fn(&dyn Conn) -> Result<()>;
    Conn::write_vectored => fn(&dyn Conn, &[IoSlice<'_>]) -> Result<usize>;

    Listener::accept => fn(&dyn Listener) -> Result<DynConn>;
    Listener::close => fn(&dyn Listener) -> Result<()>;
    Listener::addr => fn(&dyn Listener) -> Addr;
    Listener::set_deadline => fn(&dyn Listener, Deadline) -> Result<()>;

    PacketConn::read_from => fn(&dyn PacketConn, &mut [u8]) -> Result<(usize, Addr)>;
    PacketConn::write_to => fn(&dyn PacketConn, &[u8], &Addr) -> Result<usize>;
    PacketConn::close => fn(&dyn PacketConn) -> Result<()>;
    PacketConn::local_addr => fn(&dyn PacketConn) -> Addr;
    PacketConn::set_read_deadline => fn(&dyn PacketConn, Deadline) -> Result<()>;
    PacketConn::set_write_deadline => fn(&dyn PacketConn, Deadline) -> Result<()>;
    PacketConn::set_deadline => fn(&dyn PacketConn, Deadline) -> Result<()>;

    DynConn::new => fn(TcpConn) -> DynConn;
    DynConn::downcast_ref::<TcpConn> => fn(&DynConn) -> Option<&TcpConn>;
    DynListener::new => fn(net::TcpListener) -> DynListener;
    DynListener::downcast_ref::<net::TcpListener> => fn(&DynListener) -> Option<&net::TcpListener>;
    DynPacketConn::new => fn(net::UdpConn) -> DynPacketConn;
    DynPacketConn::downcast_ref::<net::UdpConn> => fn(&DynPacketConn) -> Option<&net::UdpConn>;
    |handle| &**handle => fn(&DynConn) -> &dyn Conn;
    |handle| &**handle => fn(&DynListener) -> &dyn Listener;
    |handle| &**handle => fn(&DynPacketConn) -> &dyn PacketConn;
    |conn| conn => fn(&dyn Conn) -> &(dyn Any + Send + Sync);
    |listener| listener => fn(&dyn Listener) -> &(dyn Any + Send + Sync);
    |conn| conn => fn(&dyn PacketConn) -> &(dyn Any + Send + Sync);

    net::listen => fn(&str, &str) -> Result<DynListener>;
    net::dial => fn(&str, &str) -> Result<DynConn>;
    net::dial_timeout => fn(&str, &str, Duration) -> Result<DynConn>;
    net::listen_packet => fn(&str, &str) -> Result<DynPacketConn>;
    net::pipe => fn() -> (DynConn, DynConn);
    Dialer::new => fn() -> Dialer;
    Dialer::timeout => fn(Dialer, Duration) -> Dialer;
    Dialer::dial_context => fn(&Dialer, &Context, &str, &str) -> Result<DynConn>;
    ListenConfig::new => fn() -> ListenConfig;
    ListenConfig::listen => fn(&ListenConfig, &Context, &str, &str) -> Result<DynListener>;
    TcpConn::set_linger => fn(&TcpConn, Option<Duration>) -> Result<()>;

    Addr::Tcp => fn(SocketAddr) -> Addr;
    Addr::Udp => fn(SocketAddr) -> Addr;
    |network, address| Addr::Custom { network, address } => fn(String, String) -> Addr;
    Addr::network => fn(&Addr) -> &str;
    Addr::socket_addr => fn(&Addr) -> Option<SocketAddr>;

    net::Error::is_timeout => fn(&net::Error) -> bool;
    net::Error::is_closed => fn(&net::Error) -> bool;
    net::Error::is_canceled => fn(&net::Error) -> bool;
    net::Error::is_temporary => fn(&net::Error) -> bool;
    net::Error::kind => fn(&net::Error) -> ErrorKind;
    net::Error::raw_os_error => fn(&net::Error) -> Option<i32>;
    net::Error::bytes_transferred => fn(&net::Error) -> usize;
    From::from => fn(net::Error) -> std::io::Error;
    From::from => fn(std::io::Error) -> net::Error;

    net::split_host_port => fn(&str) -> Result<(&str, &str)>;
    net::join_host_port => fn(&str, u16) -> String;
    net::join_host_port => fn(&str, &'static str) -> String;
    net::parse_ip => fn(&str) -> Option<IpAddr>;
    net::parse_cidr => fn(&str) -> Result<(IpAddr, IpNet)>;
    net::parse_mac => fn(&str) -> Result<HardwareAddr>;
    net::resolve_tcp_addr => fn(&str, &str) -> Result<SocketAddr>;
    net::resolve_udp_addr => fn(&str, &str) -> Result<SocketAddr>;
    net::lookup_host => fn(&str) -> Result<Vec<IpAddr>>;

    gonet::io::copy => fn(&dyn Conn, &dyn Conn) -> Result<u64>;
    gonet::io::read_full => fn(&dyn Conn, &mut [u8]) -> Result<usize>;
}

signatures! {
    Chan::new => fn(usize) -> Chan<u8>;
    Chan::send => fn(&Chan<u8>, u8) -> std::result::Result<(), SendError<u8>>;
    Chan::recv => fn(&Chan<u8>) -> Option<u8>;
    Chan::close => fn(&Chan<u8>) -> bool;
    Chan::len => fn(&Chan<u8>) -> usize;
    Chan::cap => fn(&Chan<u8>) -> usize;
    Receiver::recv => fn(&Receiver<u8>) -> Option<u8>;
    |value| *Mutex::new(value).lock() => fn(u8) -> u8;
    WaitGroup::new => fn() -> WaitGroup;
    WaitGroup::add => fn(&WaitGroup, usize);
    WaitGroup::done => fn(&WaitGroup);
    WaitGroup::wait => fn(&WaitGroup);
    WaitGroup::go => fn(&WaitGroup, fn());

    time::sleep => fn(Duration);
    time::from_now => fn(Duration) -> Option<Instant>;
    time::after => fn(Duration) -> Receiver<Instant>;
    time::after_func => fn(Duration, fn()) -> time::FuncTimer;
    Timer::new => fn(Duration) -> Timer;
    Timer::chan => fn(&Timer) -> &Receiver<Instant>;
    Timer::stop => fn(&Timer) -> bool;
    Timer::reset => fn(&Timer, Duration) -> bool;
    Ticker::new => fn(Duration) -> Ticker;
    Ticker::chan => fn(&Ticker) -> &Receiver<Instant>;
    Ticker::stop => fn(&Ticker);
    Ticker::reset => fn(&Ticker, Duration);

    Context::background => fn() -> Context;
    Context::done => fn(&Context) -> &Receiver<()>;
    Context::err => fn(&Context) -> Option<context::Error>;
    Context::with_cancel => fn(&Context) -> (Context, Cancel);
    Context::with_timeout => fn(&Context, Duration) -> (Context, Cancel);
    Context::with_deadline => fn(&Context, Instant) -> (Context, Cancel);
    Context::run => fn(&Context, fn() -> u8) -> u8;
    Cancel::cancel => fn(&Cancel);
}

signatures! {
    Builder::placement => fn(Builder, runtime::Placement) -> Builder;
    runtime::no_yield => fn(fn() -> u8) -> u8;
    runtime::dump_with_stacks => fn() -> runtime::Dump;
    time::now => fn() -> Instant;
    time::since => fn(Instant) -> Duration;
    Context::block_on => fn(&Context, std::future::Ready<u8>) -> std::result::Result<u8, context::Error>;
    Conn::abort => fn(&dyn Conn) -> Result<()>;
    net::go_when_readable => fn(DynConn, fn(DynConn));
    net::AsyncConn::new => fn(DynConn) -> net::AsyncConn;
}

#[cfg(feature = "http")]
mod http {
    use gonet::context::Context;
    use gonet::http::{
        self, Body, Client, Error, HeaderMap, Request, Response, ResponseWriter, Result, ServeMux,
        Server, StatusCode,
    };
    use gonet::net::DynListener;

    type Timeout = Option<std::time::Duration>;

    signatures! {
        http::listen_and_serve => fn(&str, ServeMux) -> Result<()>;
        http::get => fn(&str) -> Result<Response>;
        Error::is_timeout => fn(&Error) -> bool;
        Request::path_value => for<'a> fn(&'a Request, &str) -> &'a str;
        Request::context => fn(&Request) -> &Context;
        Request::body => fn(&mut Request) -> &mut Body;
        ResponseWriter::headers_mut => fn(&mut ResponseWriter) -> &mut HeaderMap;
        ResponseWriter::write_header => fn(&mut ResponseWriter, StatusCode);
        Server::new => fn(ServeMux) -> Server;
        Server::read_header_timeout => fn(Server, Timeout) -> Server;
        Server::read_timeout => fn(Server, Timeout) -> Server;
        Server::write_timeout => fn(Server, Timeout) -> Server;
        Server::idle_timeout => fn(Server, Timeout) -> Server;
        Server::unencrypted_http2 => fn(Server, bool) -> Server;
        Server::serve => fn(&Server, DynListener) -> Result<()>;
        Server::shutdown => fn(&Server, &Context) -> Result<()>;
        Client::timeout => fn(Client, Timeout) -> Client;
        Client::get => fn(&Client, &str) -> Result<Response>;
        Response::status => fn(&Response) -> StatusCode;
        Response::body => fn(&mut Response) -> &mut Body;
    }
}

#[cfg(feature = "sim")]
signatures! {
    gonet::sim::run => fn(fn() -> u8) -> u8;
    gonet::sim::run_seeded => fn(u64, fn() -> u8) -> u8;
    gonet::sim::wait => fn();
}
