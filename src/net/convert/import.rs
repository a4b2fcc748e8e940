//! Finding out what a foreign descriptor is, and taking it over.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use socket2::{Domain, SockRef, Type};

use super::ConversionError;
use crate::net::addr::sockaddr::to_addr;
use crate::net::addr::{Family, Network};
use crate::net::fd::{Endpoints, NetFd};
use crate::net::{Addr, Error, Result, UnixNetwork};

/// The sockets that an import takes.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    /// How an error names them.
    pub(super) name: &'static str,
    pub(super) listening: bool,
    pub(super) network: fn(Network) -> bool,
}

impl Wanted {
    pub(super) fn check(self, network: Network, listening: bool) -> Result<()> {
        if listening == self.listening && (self.network)(network) {
            return Ok(());
        }
        let role = if listening { "listener" } else { "conn" };
        let reason = format!("socket is {} {role}, want {}", network.name(), self.name);
        Err(io::Error::new(ErrorKind::InvalidInput, reason).into())
    }
}

/// Everything that can fail is done while `input` is only borrowed, so a failure gives it back.
pub(super) fn import<T>(input: T, wanted: Wanted) -> std::result::Result<NetFd, ConversionError<T>>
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
pub(super) fn import_duplicate(fd: BorrowedFd<'_>, wanted: Wanted) -> Result<NetFd> {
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

fn failed(syscall: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| Error::syscall(syscall, error)
}

/// Go names the file here. A descriptor has only its number.
fn file_error(fd: BorrowedFd<'_>, error: Error) -> Error {
    const NETWORK: &str = "file+net";
    let file = Addr::Custom {
        network: NETWORK.into(),
        address: format!("fd {}", fd.as_raw_fd()),
    };
    error.with_op("file", NETWORK, Addr::Nil, file)
}
