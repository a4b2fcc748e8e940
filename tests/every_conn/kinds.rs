//! The kinds of conn and listener.

use gonet::io::BufReader;
use gonet::net::{self, Conn, DynConn, DynListener, FdConn, PipeListener, UnixConn, UnixNetwork};
use gonet::runtime::JoinHandle;

use crate::common::{blocked, dial_to, tcp, tcp_listener, tcp_pair};

pub(crate) type Pair = (DynConn, DynConn);

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) open: fn() -> Pair,
}

const fn kind(name: &'static str, open: fn() -> Pair) -> Kind {
    Kind { name, open }
}

/// Those on which [`blocked_write`] blocks.
const STREAMS: &[Kind] = &[
    kind("tcp", narrow_tcp),
    kind("unix", || unix(UnixNetwork::Stream)),
    kind("pipe", net::pipe),
    kind("buffered pipe", || net::buffered_pipe(4096)),
    kind("two kernel pipes", kernel_pipes),
    kind("wrapper", || {
        let (conn, peer) = narrow_tcp();
        (DynConn::new(Wrapper(conn)), peer)
    }),
    kind("wrapper that reads and writes", || {
        let (conn, peer) = narrow_tcp();
        (DynConn::new(Inverting(conn)), DynConn::new(Inverting(peer)))
    }),
    kind("handed on by a BufReader", || {
        let (conn, peer) = handed_on(b"x");
        assert_eq!(conn.read(&mut [0]).unwrap(), 1);
        (conn, peer)
    }),
    #[cfg(feature = "tls")]
    kind("tls over tcp", || secure(narrow_tcp())),
    #[cfg(feature = "tls")]
    kind("tls over a pipe", || secure(net::buffered_pipe(4096))),
];

const MESSAGES: &[Kind] = &[
    kind("udp", udp),
    kind("unixgram", || unix(UnixNetwork::Datagram)),
    kind("unixpacket", || unix(UnixNetwork::Packet)),
];

/// Names each kind on stdout as it comes, for a failure's sake.
pub(crate) fn streams() -> impl Iterator<Item = Kind> {
    announced(STREAMS)
}

pub(crate) fn conns() -> impl Iterator<Item = Kind> {
    streams().chain(announced(MESSAGES))
}

fn announced(kinds: &'static [Kind]) -> impl Iterator<Item = Kind> {
    kinds
        .iter()
        .copied()
        .inspect(|kind| println!("{}", kind.name))
}

fn narrow_tcp() -> Pair {
    let (conn, peer) = tcp_pair();
    tcp(&conn).set_write_buffer(64 << 10).unwrap();
    (conn, peer)
}

fn unix(network: UnixNetwork) -> Pair {
    let (conn, peer) = UnixConn::pair(network).unwrap();
    (conn.into(), peer.into())
}

fn kernel_pipes() -> Pair {
    let pipe = || {
        let (reader, writer) = std::io::pipe().unwrap();
        (FdConn::new(reader).unwrap(), FdConn::new(writer).unwrap())
    };
    let (there, back) = (pipe(), pipe());
    (FdConn::join(back.0, there.1), FdConn::join(there.0, back.1))
}

/// Each end's port is held from the start, by a socket that is then connected.
fn udp() -> Pair {
    let bind = || std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let connect = |socket: &std::net::UdpSocket, to: &std::net::UdpSocket| {
        socket.connect(to.local_addr().unwrap()).unwrap();
        DynConn::new(net::UdpConn::try_from(socket.try_clone().unwrap()).unwrap())
    };
    let (near, far) = (bind(), bind());
    (connect(&near, &far), connect(&far, &near))
}

struct Wrapper(DynConn);

impl Conn for Wrapper {
    gonet::embed!(Conn from self.0);
}

/// Inverts each bit that passes, so that a call which goes around it shows.
pub(crate) struct Inverting(pub(crate) DynConn);

impl Conn for Inverting {
    gonet::embed!(Conn from self.0, except read, write);

    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        let count = self.0.read(buf)?;
        buf[..count].iter_mut().for_each(|byte| *byte = !*byte);
        Ok(count)
    }

    fn write(&self, buf: &[u8]) -> net::Result<usize> {
        self.0.write(&Vec::from_iter(buf.iter().map(|byte| !byte)))
    }
}

/// Its period is prime, so a block that is lost or repeated shifts all that follows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

/// A conn that a `BufReader` has handed on with `unread` still in its buffer.
pub(crate) fn handed_on(unread: &[u8]) -> Pair {
    let (conn, peer) = narrow_tcp();
    peer.write(unread).unwrap();
    let mut reader = BufReader::new(conn);
    reader.peek(unread.len()).unwrap();
    (reader.into_conn(), peer)
}

/// The handshake is over, and nothing of it is left to read.
#[cfg(feature = "tls")]
fn secure((near, far): Pair) -> Pair {
    use crate::pki::{NAME, client_config, server_config};

    let server = gonet::tls::server(near, server_config()).unwrap();
    let client = gonet::tls::client(far, client_config(), NAME).unwrap();
    let pair = (server.into(), client.into());
    pass_a_byte(&pair.0, &pair.1);
    pair
}

pub(crate) fn read(conn: &DynConn) -> net::Result<usize> {
    conn.read(&mut [0; 16])
}

pub(crate) fn blocked_read(conn: &DynConn) -> JoinHandle<net::Result<usize>> {
    let conn = conn.clone();
    blocked(move || read(&conn))
}

pub(crate) fn blocked_write(conn: &DynConn) -> JoinHandle<net::Result<usize>> {
    static FLOOD: [u8; 4 << 20] = [0; 4 << 20];
    let conn = conn.clone();
    blocked(move || conn.write(&FLOOD))
}

/// The read has to wait for it.
pub(crate) fn pass_a_byte(from: &DynConn, to: &DynConn) {
    let reading = blocked_read(to);
    from.write(b"x").unwrap();
    assert_eq!(reading.join().unwrap().unwrap(), 1);
}

/// A listener, and a way to queue a client on it.
pub(crate) struct Server {
    pub(crate) listener: DynListener,
    pub(crate) dial: Box<dyn Fn() -> DynConn>,
}

impl From<DynListener> for Server {
    fn from(listener: DynListener) -> Self {
        let target = listener.clone();
        let dial = Box::new(move || dial_to(&target));
        Self { listener, dial }
    }
}

/// The Unix ones take an abstract name from the kernel.
pub(crate) fn socket_servers() -> impl Iterator<Item = Server> {
    const LISTENS: &[fn() -> DynListener] = &[
        tcp_listener,
        || net::listen("unix", "").unwrap(),
        || net::listen("unixpacket", "").unwrap(),
        #[cfg(feature = "tls")]
        || gonet::tls::new_listener(tcp_listener(), crate::pki::server_config()),
    ];
    let listeners = LISTENS.iter().map(|listen| listen());
    listeners.inspect(|l| println!("{l:?}")).map(Server::from)
}

pub(crate) fn servers() -> impl Iterator<Item = Server> {
    let pipes = PipeListener::new(4096);
    socket_servers().chain([Server {
        listener: pipes.clone().into(),
        dial: Box::new(move || pipes.dial().unwrap()),
    }])
}
