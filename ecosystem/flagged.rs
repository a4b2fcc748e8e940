//! One use of everything that `docs/clippy.toml` names. `.ci/ecosystem` checks that each is flagged.

use std::net::{self, ToSocketAddrs};
use std::os::unix::net as unix;
use std::time::Duration;
use std::{sync, thread};

pub struct Locks(
    pub sync::Mutex<()>,
    pub sync::RwLock<()>,
    pub sync::Condvar,
    pub sync::Barrier,
    pub sync::Once,
    pub sync::LazyLock<()>,
);

pub struct Sockets(
    pub net::TcpListener,
    pub net::TcpStream,
    pub net::UdpSocket,
    pub unix::UnixListener,
    pub unix::UnixStream,
    pub unix::UnixDatagram,
);

pub fn calls() {
    thread::sleep(Duration::ZERO);
    thread::park();
    let _ = thread::spawn(|| ()).join();
    sync::OnceLock::new().get_or_init(|| ());
    let _ = sync::mpsc::channel::<()>();
    let _ = sync::mpsc::sync_channel::<()>(0);
    let _ = "localhost:80".to_socket_addrs();
}
