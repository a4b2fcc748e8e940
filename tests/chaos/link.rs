//! Opening a connection of some kind.

use gonet::net::{self, DynConn, UnixConn};

use crate::common::tcp;
use crate::dice::Dice;
use crate::flow::MAX_WRITE;
use crate::tally::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Unix,
    Pipe,
    BufferedPipe(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    pub(crate) transport: Transport,
    pub(crate) tls: bool,
}

impl Kind {
    pub(crate) fn choose(dice: &mut Dice) -> Self {
        let transport = match dice.u8(..6) {
            0 => Transport::Pipe,
            1 => Transport::BufferedPipe(16 * dice.up_to(1024)),
            2 => Transport::Unix,
            _ => Transport::Tcp,
        };
        let tls = dice.one_in(3) && cfg!(feature = "tls");
        Self { transport, tls }
    }

    /// Several times what the transport holds.
    pub(crate) fn longest_write(self) -> usize {
        match self.transport {
            Transport::BufferedPipe(capacity) => MAX_WRITE.min(16 * capacity),
            _ => MAX_WRITE,
        }
    }

    pub(crate) fn has_close_write(self) -> bool {
        self.tls || self.transport != Transport::Pipe
    }

    pub(crate) fn has_close_read(self) -> bool {
        !self.tls && self.transport != Transport::Pipe
    }

    /// Each end, and the transport under it, which without TLS is the same conn.
    pub(crate) fn open(self, dice: &mut Dice) -> [(DynConn, DynConn); 2] {
        let (near, far) = self.transport.open(dice);
        #[cfg(feature = "tls")]
        if self.tls {
            let (client, server) = secure(near.clone(), far.clone(), dice);
            return [(client, near), (server, far)];
        }
        [(near.clone(), near), (far.clone(), far)]
    }
}

impl Transport {
    fn open(self, dice: &mut Dice) -> (DynConn, DynConn) {
        match self {
            Self::Tcp => {
                Event::TcpLinks.count();
                connect("tcp", "127.0.0.1:0", dice, |conn| {
                    tcp(conn).set_write_buffer(48 << 10)
                })
            }
            Self::Unix => {
                Event::UnixLinks.count();
                let directory = tempfile::tempdir().unwrap();
                let path = directory.path().join("socket");
                connect("unix", path.to_str().unwrap(), dice, |conn| {
                    let conn = conn.downcast_ref::<UnixConn>().unwrap();
                    conn.set_write_buffer(8 << 10)
                })
            }
            Self::Pipe => {
                Event::PipeLinks.count();
                net::pipe()
            }
            Self::BufferedPipe(capacity) => {
                Event::BufferedPipeLinks.count();
                net::buffered_pipe(capacity)
            }
        }
    }
}

/// Races a dial with an accept. `narrow` shrinks each end's buffer, so that writes have to wait.
fn connect(
    network: &str,
    address: &str,
    dice: &mut Dice,
    narrow: fn(&DynConn) -> net::Result<()>,
) -> (DynConn, DynConn) {
    let listener = net::listen(network, address).unwrap();
    let address = listener.addr().to_string();
    let accepting = dice.spawn(format!("accept on {address}"), move |_| listener.accept());
    dice.dawdle();
    let dialled = net::dial(network, &address).unwrap();
    let accepted = accepting.join().unwrap().unwrap();
    narrow(&dialled).and(narrow(&accepted)).unwrap();
    (dialled, accepted)
}

/// Leaves the handshake to the first calls, so that it is disturbed like the rest.
#[cfg(feature = "tls")]
fn secure(near: DynConn, far: DynConn, dice: &mut Dice) -> (DynConn, DynConn) {
    use std::sync::{Arc, LazyLock};

    use gonet::tls::{self, rustls::ServerConfig};

    use crate::pki;

    static SERVER: LazyLock<Arc<ServerConfig>> = LazyLock::new(|| pki::server_config().into());
    Event::TlsLinks.count();
    let config = pki::client_config_for(dice.choice(pki::VERSIONS).unwrap());
    let client = tls::client(near, config, pki::NAME).unwrap();
    let server = tls::server(far, Arc::clone(&SERVER)).unwrap();
    (client.into(), server.into())
}
