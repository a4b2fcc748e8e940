//! `TryFrom` in both directions between the socket types, `OwnedFd` and std's sockets.

use std::net as std_net;
use std::os::fd::OwnedFd;
use std::os::unix::net as std_unix;

use super::ConversionError;
use super::import::{Wanted, import};
use crate::net::addr::Network;
use crate::net::fd::NetFd;
use crate::net::{
    Error, IpConn, KeepAliveConfig, Result, TcpConn, TcpListener, UdpConn, UnixConn, UnixListener,
    UnixNetwork,
};

/// `$adopt` makes a `$socket` from a `NetFd`, and `$release` runs before one gives its own up.
/// Each foreign type is listed with the networks that it can hold.
macro_rules! conversions {
    ($socket:ident, listening: $listening:literal, adopt: $adopt:expr, release: $release:expr, {
        $($foreign:ty: $name:literal $network:pat,)+
    }) => {$(const _: () = {
        const WANTED: Wanted = Wanted {
            name: $name,
            listening: $listening,
            network: |network| matches!(network, $network),
        };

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
    let socket = wanted
        .check(fd.network(), wanted.listening)
        .and_then(|()| fd.check_descriptor())
        .and_then(|()| fd.detach().ok_or_else(Error::closed));
    socket
        .map(OwnedFd::from)
        .map_err(|error| fd.op_error("file", error))
}

fn nothing<T>(_: &T) {}

conversions!(TcpConn, listening: false, adopt: |fd| TcpConn { fd }, release: nothing, {
    OwnedFd: "tcp conn" Network::Tcp(_),
    std_net::TcpStream: "tcp conn" Network::Tcp(_),
});

conversions!(TcpListener, listening: true,
    adopt: |fd| TcpListener::new(fd, KeepAliveConfig::new()), release: nothing, {
    OwnedFd: "tcp listener" Network::Tcp(_),
    std_net::TcpListener: "tcp listener" Network::Tcp(_),
});

conversions!(UdpConn, listening: false, adopt: UdpConn::new, release: nothing, {
    OwnedFd: "udp conn" Network::Udp(_),
    std_net::UdpSocket: "udp conn" Network::Udp(_),
});

conversions!(IpConn, listening: false, adopt: IpConn::new, release: nothing, {
    OwnedFd: "ip conn" Network::Ip(_),
});

conversions!(UnixConn, listening: false, adopt: UnixConn::new, release: nothing, {
    OwnedFd: "unix, unixgram or unixpacket conn" Network::Unix(_),
    std_unix::UnixStream: "unix or unixpacket conn"
        Network::Unix(UnixNetwork::Stream | UnixNetwork::Packet),
    std_unix::UnixDatagram: "unixgram conn" Network::Unix(UnixNetwork::Datagram),
});

conversions!(UnixListener, listening: true,
    adopt: UnixListener::imported, release: UnixListener::keep_file, {
    OwnedFd: "unix or unixpacket listener" Network::Unix(_),
    std_unix::UnixListener: "unix or unixpacket listener" Network::Unix(_),
});
