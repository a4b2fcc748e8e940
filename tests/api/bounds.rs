//! The traits that public types implement. Losing one stops this file compiling.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net as unix;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use gonet::context::{self, Cancel, Context};
use gonet::net::{
    self, Addr, Conn, DialFn, Dialer, DynConn, DynListener, DynPacketConn, HardwareAddr, IpConn,
    ListenConfig, Listener, PacketConn, Resolver, TcpConn, TcpListener, UdpConn, UnixAddr,
    UnixConn, UnixListener, UnixNetwork, ZonedIp,
};
use gonet::runtime::{JoinHandle, Scope};
use gonet::sync::{Chan, Cond, Mutex, Once, Receiver, RwLock, SendError, WaitGroup};
use gonet::time::{FuncTimer, Ticker, Timer};

macro_rules! all_implement {
    ($([$($bounds:tt)*]: $($type:ty),+;)*) => {$(
        const _: () = {
            const fn check<T: $($bounds)*>() {}
            $(check::<$type>();)+
        };
    )*};
}

/// A value that is `Send` and nothing more.
struct Bare(#[expect(dead_code)] Box<dyn FnOnce() + Send>);

all_implement! {
    [Clone + Debug + Send + Sync]:
        DynConn, DynListener, DynPacketConn, Dialer, DialFn, ListenConfig, Resolver, Chan<Bare>,
        Receiver<Bare>, WaitGroup, Timer, Ticker, FuncTimer, Context, Cancel, context::AfterFunc,
        net::Deadline, net::PipeListener;
    [Debug + Send + Sync]:
        TcpConn, TcpListener, UdpConn, UnixConn, UnixListener, IpConn, Box<dyn Conn>,
        Box<dyn Listener>, Box<dyn PacketConn>, JoinHandle<Bare>, Mutex<u8>, RwLock<u8>, Cond, Once,
        gonet::io::BufReader;
    [UnwindSafe + RefUnwindSafe]:
        DynConn, DynListener, DynPacketConn, TcpConn, TcpListener, UdpConn, UnixConn, UnixListener,
        IpConn, Chan<Bare>, Receiver<Bare>, WaitGroup, Timer, Ticker, FuncTimer, Context, Cancel,
        JoinHandle<u8>, Once, Cond, Addr, net::Deadline, net::PipeListener;
    [Sync + RefUnwindSafe]: Scope<'_, '_>;
    [Eq + Hash]: DynConn, DynListener, DynPacketConn, Chan<Bare>, Receiver<Bare>;
    [Clone + Debug + Display + Eq + Hash + Send + Sync]:
        Addr, ZonedIp, UnixAddr, UnixNetwork, HardwareAddr, net::Flags, context::Error;
    [Error + Clone + Send + Sync + 'static]:
        net::Error, net::Cause, net::AddrError, net::DnsError, net::ParseError, context::Error;
    [Error]: SendError<Bare>;
    [IntoIterator<Item = u8>]: Chan<u8>, &Chan<u8>, Receiver<u8>, &Receiver<u8>;
    [Into<ZonedIp>]: std::net::IpAddr, std::net::Ipv4Addr, std::net::Ipv6Addr;

    [Conn]: DynConn, Box<dyn Conn>, Arc<dyn Conn>, Arc<TcpConn>, TcpConn, UdpConn, UnixConn, IpConn;
    [Listener]: DynListener, Box<dyn Listener>, Arc<dyn Listener>, TcpListener, UnixListener;
    [PacketConn]: DynPacketConn, Box<dyn PacketConn>, Arc<dyn PacketConn>, UdpConn, UnixConn, IpConn;
    [Read + Write]: DynConn, &DynConn, &dyn Conn, TcpConn, &TcpConn, UnixConn, &UnixConn;

    [AsFd + TryFrom<OwnedFd> + TryInto<OwnedFd>]:
        TcpConn, TcpListener, UdpConn, UnixConn, UnixListener, IpConn;
    [TryFrom<std::net::TcpStream> + TryInto<std::net::TcpStream>]: TcpConn;
    [TryFrom<std::net::TcpListener> + TryInto<std::net::TcpListener>]: TcpListener;
    [TryFrom<std::net::UdpSocket> + TryInto<std::net::UdpSocket>]: UdpConn;
    [TryFrom<unix::UnixStream> + TryInto<unix::UnixStream>]: UnixConn;
    [TryFrom<unix::UnixDatagram> + TryInto<unix::UnixDatagram>]: UnixConn;
    [TryFrom<unix::UnixListener> + TryInto<unix::UnixListener>]: UnixListener;
}

#[cfg(feature = "tls")]
all_implement! {
    [Conn + Read + Write + Debug + UnwindSafe + RefUnwindSafe]: gonet::tls::TlsConn;
}

all_implement! {
    [Clone + Debug + Send + Sync]:
        gonet::sync::Sender<Bare>, gonet::sync::Semaphore, gonet::errgroup::Group<net::Error>,
        gonet::time::OnceTimer;
    [Send + Unpin]: net::AsyncConn;
    [IntoFuture<Output = std::thread::Result<u8>, IntoFuture: Send + Unpin>]:
        JoinHandle<u8>, &mut JoinHandle<u8>;
}

#[cfg(feature = "http")]
all_implement! {
    [Clone + Debug + Send + Sync]: gonet::http::Server, gonet::http::Client;
    [Error + Send + Sync + From<std::io::Error> + From<net::Error> + From<context::Error>]:
        gonet::http::Error;
    [Read + Send]: gonet::http::Body;
    [Write]: gonet::http::ResponseWriter;
}
