//! Conversions among the socket types, their handles, descriptors and std's sockets.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net as std_unix;
use std::{io, net as std_net};

use socket2::{Domain, SockRef, Type};

use super::error::failed;
use super::fd::{Endpoints, NetFd};
use super::network::{Family, Network};
use super::sockaddr::to_addr;
use super::{
    Addr, Cause, Conn, DynConn, DynListener, DynPacketConn, Error, IpConn, KeepAliveConfig,
    Listener, PacketConn, RawConn, Result, TcpConn, TcpListener, UdpConn, UnixConn, UnixListener,
    UnixNetwork,
};

/// A conn on a duplicate of `fd`, which stays the caller's. Closing one leaves the other open.
///
/// The socket becomes non-blocking, which `fd` shares. As in Go, a TCP one gets `TCP_NODELAY` and
/// the default keep-alive. To hand a descriptor over and keep its options, use `try_from` on a
/// concrete type.
///
/// # Errors
///
/// `fd` is not a TCP, UDP, raw IP or Unix socket, it is listening, or the process has no
/// descriptor to spare.
#[doc(alias = "FileConn")]
pub fn file_conn(fd: impl AsFd) -> Result<DynConn> {
    let fd = import_duplicate(fd.as_fd(), Wanted::Conn("conn", |_| true))?;
    Ok(to_conn(fd, KeepAliveConfig::new()))
}

/// Like [`file_conn`], for a socket that is listening, such as one from socket activation.
///
/// A Unix one leaves its file in place when it is closed.
///
/// ```
/// let inherited = std::net::TcpListener::bind("127.0.0.1:0")?;
/// let listener = gonet::net::file_listener(&inherited)?;
/// assert_eq!(listener.addr().socket_addr(), Some(inherited.local_addr()?));
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// `fd` is not a listening TCP or Unix socket, or the process has no descriptor to spare.
#[doc(alias = "FileListener")]
pub fn file_listener(fd: impl AsFd) -> Result<DynListener> {
    let fd = import_duplicate(fd.as_fd(), Wanted::Listener("listener", |_| true))?;
    Ok(match fd.network() {
        Network::Unix(_) => UnixListener::imported(fd).into(),
        _ => TcpListener::new(fd, KeepAliveConfig::new()).into(),
    })
}

/// Like [`file_conn`], for a socket that carries datagrams.
///
/// # Errors
///
/// `fd` is not a UDP, raw IP or Unix socket, it is listening, or the process has no descriptor to
/// spare.
#[doc(alias = "FilePacketConn")]
pub fn file_packet_conn(fd: impl AsFd) -> Result<DynPacketConn> {
    let wanted = Wanted::Conn("packet conn", |network| !matches!(network, Network::Tcp(_)));
    import_duplicate(fd.as_fd(), wanted).map(to_packet_conn)
}

/// `$adopt` makes a `$socket` from a `NetFd`, and `$release` runs before one gives its own up.
/// Each foreign type is listed with the networks that it can hold.
macro_rules! conversions {
    ($socket:ident, $role:ident, adopt: $adopt:expr, release: $release:expr, {
        $($foreign:ty: $name:literal $network:pat,)+
    }) => {$(const _: () = {
        const WANTED: Wanted = Wanted::$role($name, |network| matches!(network, $network));

        /// Takes ownership of the socket with its options, and makes it non-blocking and
        /// close-on-exec. One of another kind is refused, and given back unchanged.
        impl TryFrom<$foreign> for $socket {
            type Error = ConversionError<$foreign>;

            fn try_from(socket: $foreign) -> std::result::Result<Self, Self::Error> {
                import(socket, WANTED).map($adopt)
            }
        }

        /// Releases the socket, unless it is closed or of another kind. It stays **non-blocking**,
        /// since a duplicate would share the change, so clear that flag to use it as std does.
        impl TryFrom<$socket> for $foreign {
            type Error = ConversionError<$socket>;

            fn try_from(mut socket: $socket) -> std::result::Result<Self, Self::Error> {
                match export(&mut socket.fd, WANTED) {
                    Ok(fd) => {
                        $release(&socket);
                        Ok(fd.into())
                    }
                    Err(error) => Err(ConversionError { error, input: socket }),
                }
            }
        }
    };)+};
}

fn export(fd: &mut NetFd, wanted: Wanted) -> Result<OwnedFd> {
    let mut detach = || {
        wanted.check(fd.network(), matches!(wanted, Wanted::Listener(..)))?;
        fd.check_descriptor()?;
        fd.detach().ok_or_else(Error::closed)
    };
    detach()
        .map(OwnedFd::from)
        .map_err(|error| fd.op_error("file", error))
}

fn nothing<T>(_: &T) {}

fn keep_file(listener: &UnixListener) {
    listener.set_unlink_on_close(false);
}

conversions!(TcpConn, Conn, adopt: |fd| TcpConn { fd }, release: nothing, {
    OwnedFd: "tcp conn" Network::Tcp(_),
    std_net::TcpStream: "tcp conn" Network::Tcp(_),
});

conversions!(TcpListener, Listener,
    adopt: |fd| TcpListener::new(fd, KeepAliveConfig::new()), release: nothing, {
    OwnedFd: "tcp listener" Network::Tcp(_),
    std_net::TcpListener: "tcp listener" Network::Tcp(_),
});

conversions!(UdpConn, Conn, adopt: UdpConn::new, release: nothing, {
    OwnedFd: "udp conn" Network::Udp(_),
    std_net::UdpSocket: "udp conn" Network::Udp(_),
});

conversions!(IpConn, Conn, adopt: IpConn::new, release: nothing, {
    OwnedFd: "ip conn" Network::Ip(_),
});

conversions!(UnixConn, Conn, adopt: UnixConn::new, release: nothing, {
    OwnedFd: "unix, unixgram or unixpacket conn" Network::Unix(_),
    std_unix::UnixStream: "unix or unixpacket conn"
        Network::Unix(UnixNetwork::Stream | UnixNetwork::Packet),
    std_unix::UnixDatagram: "unixgram conn" Network::Unix(UnixNetwork::Datagram),
});

conversions!(UnixListener, Listener,
    adopt: UnixListener::imported, release: keep_file, {
    OwnedFd: "unix or unixpacket listener" Network::Unix(_),
    std_unix::UnixListener: "unix or unixpacket listener" Network::Unix(_),
});

/// Why a `T` could not become another type of socket. It holds that `T`, still open if it was.
///
/// `?` turns it into a [`net::Error`](Error) or an [`io::Error`], which drops the `T`.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct ConversionError<T> {
    pub(super) error: Error,
    pub(super) input: T,
}

impl<T> ConversionError<T> {
    /// What was wrong.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// What was to be converted.
    pub fn into_inner(self) -> T {
        self.input
    }
}

impl<T> From<ConversionError<T>> for Error {
    fn from(refusal: ConversionError<T>) -> Self {
        refusal.error
    }
}

impl<T> From<ConversionError<T>> for io::Error {
    fn from(refusal: ConversionError<T>) -> Self {
        refusal.error.into()
    }
}

/// The sockets that an import takes: how an error names them, and the networks that they can be on.
#[derive(Clone, Copy)]
enum Wanted {
    Conn(&'static str, fn(Network) -> bool),
    Listener(&'static str, fn(Network) -> bool),
}

impl Wanted {
    fn check(self, network: Network, listening: bool) -> Result<()> {
        let (Self::Conn(name, allows) | Self::Listener(name, allows)) = self;
        if listening == matches!(self, Self::Listener(..)) && allows(network) {
            return Ok(());
        }
        let role = if listening { "listener" } else { "conn" };
        let reason = format!("socket is {} {role}, want {name}", network.name());
        Err(Error::invalid_input(reason))
    }
}

/// Everything that can fail is done while `input` is only borrowed, so a failure gives it back.
fn import<T>(input: T, wanted: Wanted) -> std::result::Result<NetFd, ConversionError<T>>
where
    T: AsFd + Into<OwnedFd>,
{
    match prepare(input.as_fd(), wanted) {
        Ok(adopt) => Ok(adopt(input.into())),
        Err(error) => Err(ConversionError {
            error: file_error(input.as_fd(), error),
            input,
        }),
    }
}

/// Leaves `fd` with the caller.
fn import_duplicate(fd: BorrowedFd<'_>, wanted: Wanted) -> Result<NetFd> {
    let import = || {
        let duplicate = fd.try_clone_to_owned().map_err(failed("fcntl"))?;
        Ok(prepare(duplicate.as_fd(), wanted)?(duplicate))
    };
    import().map_err(|error| file_error(fd, error))
}

/// Changes the socket's flags only once it is known to suit.
fn prepare(fd: BorrowedFd<'_>, wanted: Wanted) -> Result<impl FnOnce(OwnedFd) -> NetFd + use<>> {
    let socket = SockRef::from(&fd);
    let kind = socket.r#type().map_err(failed("getsockopt"))?;
    let local = socket.local_addr().map_err(failed("getsockname"))?;
    let network = network_of(local.domain(), kind)?;
    wanted.check(network, socket.is_listener().map_err(failed("getsockopt"))?)?;
    let endpoints = Endpoints {
        network,
        local: to_addr(network, &local),
        remote: (socket.peer_addr()).map_or(Addr::Nil, |peer| to_addr(network, &peer)),
    };
    let vacancy = NetFd::reserve()?;
    socket.set_cloexec(true).map_err(failed("fcntl"))?;
    socket
        .set_nonblocking(true)
        .map_err(failed("setnonblock"))?;
    Ok(move |fd: OwnedFd| {
        let fd = vacancy(fd.into(), local.domain(), endpoints);
        fd.expose();
        fd
    })
}

fn network_of(domain: Domain, kind: Type) -> io::Result<Network> {
    Ok(match (domain, kind) {
        (Domain::IPV4 | Domain::IPV6, Type::STREAM) => Network::Tcp(Family::Any),
        (Domain::IPV4 | Domain::IPV6, Type::DGRAM) => Network::Udp(Family::Any),
        (Domain::IPV4 | Domain::IPV6, Type::RAW) => Network::Ip(Family::Any),
        (Domain::UNIX, Type::STREAM) => Network::Unix(UnixNetwork::Stream),
        (Domain::UNIX, Type::DGRAM) => Network::Unix(UnixNetwork::Datagram),
        (Domain::UNIX, Type::SEQPACKET) => Network::Unix(UnixNetwork::Packet),
        _ => return Err(io::Error::from_raw_os_error(libc::EPROTONOSUPPORT)),
    })
}

/// Go names the file here. A descriptor has only its number.
pub(super) fn fd_addr(network: &str, fd: BorrowedFd<'_>) -> Addr {
    Addr::Custom {
        network: network.into(),
        address: format!("fd {}", fd.as_raw_fd()),
    }
}

fn file_error(fd: BorrowedFd<'_>, error: Error) -> Error {
    error.with_op("file", "file+net", Addr::Nil, fd_addr("file+net", fd))
}

/// A conn of the type for `fd`'s network. Only TCP has a use for `keep_alive`.
pub(crate) fn to_conn(fd: NetFd, keep_alive: KeepAliveConfig) -> DynConn {
    match fd.network() {
        Network::Tcp(_) => TcpConn::new(fd, keep_alive).into(),
        Network::Udp(_) => UdpConn::new(fd).into(),
        Network::Ip(_) => IpConn::new(fd).into(),
        Network::Unix(_) => UnixConn::new(fd).into(),
    }
}

/// Like [`to_conn`], for a socket that is not TCP.
pub(crate) fn to_packet_conn(fd: NetFd) -> DynPacketConn {
    match fd.network() {
        Network::Tcp(_) => unreachable!("TCP has no packets"),
        Network::Udp(_) => UdpConn::new(fd).into(),
        Network::Ip(_) => IpConn::new(fd).into(),
        Network::Unix(_) => UnixConn::new(fd).into(),
    }
}

/// Gives a trait object, and so its handle, the `syscall_conn` of whichever socket it is.
macro_rules! syscall_conn_by_downcast {
    ($trait:ident: $($socket:ident),+) => {
        impl dyn $trait {
            /// Access to the descriptor, if this is one of gonet's sockets.
            ///
            /// # Errors
            ///
            /// It is something else, such as a wrapper: [`Cause::Unsupported`].
            #[doc(alias = "SyscallConn")]
            pub fn syscall_conn(&self) -> Result<RawConn<'_>> {
                Ok(RawConn::new(self.net_fd().ok_or(Cause::Unsupported)?))
            }

            pub(crate) fn net_fd(&self) -> Option<&NetFd> {
                $(if let Some(socket) = self.downcast_ref::<$socket>() {
                    return Some(&socket.fd);
                })+
                None
            }
        }
    };
}

syscall_conn_by_downcast!(Conn: TcpConn, UnixConn, UdpConn, IpConn);
syscall_conn_by_downcast!(PacketConn: UdpConn, UnixConn, IpConn);
syscall_conn_by_downcast!(Listener: TcpListener, UnixListener);
