//! `DynConn` and `DynListener` as Go's interface values, and conns of the user's own.

use std::collections::HashSet;
use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;
use std::time::Instant;

use gonet::net::{self, Addr, Conn, DynConn, DynListener, Listener, TcpConn, TcpListener};

use crate::common::{dial_to, from_both, in_child, past, tcp_listener, tcp_pair, watchdog};
use crate::support::{read, read_to_end};

/// Writes in capitals. It has the seven required methods and no other.
struct Shouting(DynConn);

impl Conn for Shouting {
    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        self.0.read(buf)
    }

    fn write(&self, buf: &[u8]) -> net::Result<usize> {
        self.0.write(&buf.to_ascii_uppercase())
    }

    fn close(&self) -> net::Result<()> {
        self.0.close()
    }

    fn local_addr(&self) -> Addr {
        self.0.local_addr()
    }

    fn remote_addr(&self) -> Addr {
        self.0.remote_addr()
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> net::Result<()> {
        self.0.set_read_deadline(t)
    }

    fn set_write_deadline(&self, t: Option<Instant>) -> net::Result<()> {
        self.0.set_write_deadline(t)
    }
}

struct ShoutingListener(DynListener);

impl Listener for ShoutingListener {
    fn accept(&self) -> net::Result<DynConn> {
        self.0.accept().map(Shouting).map(DynConn::new)
    }

    fn close(&self) -> net::Result<()> {
        self.0.close()
    }

    fn addr(&self) -> Addr {
        self.0.addr()
    }
}

#[test]
#[allow(clippy::mutable_key_type, reason = "a handle hashes by identity")]
fn handles_are_equal_and_hash_by_identity() {
    let (conn, peer) = tcp_pair();
    assert_eq!(conn, conn.clone());
    assert_ne!(conn, peer);
    assert_ne!(conn, DynConn::new(Shouting(conn.clone())));
    let set = HashSet::from([conn.clone(), peer, DynConn::new(conn.clone())]);
    conn.close().unwrap();
    assert_eq!((set.len(), set.contains(&conn)), (2, true));

    let listener = tcp_listener();
    assert_eq!(
        HashSet::from([listener.clone(), listener, tcp_listener()]).len(),
        2
    );
}

#[test]
fn a_downcast_looks_through_handles_and_pointers_but_not_through_a_wrapper() {
    let (conn, _peer) = tcp_pair();
    let boxed: Box<dyn Conn> = Box::new(conn.clone());
    let shared: Arc<dyn Conn> = Arc::new(DynConn::new(boxed));
    let nested = DynConn::new(shared);
    assert!(std::ptr::eq::<TcpConn>(
        nested.downcast_ref().unwrap(),
        conn.downcast_ref().unwrap()
    ));
    assert!(nested.downcast_ref::<Shouting>().is_none());

    let wrapped = DynConn::new(Shouting(conn.clone()));
    assert!(wrapped.downcast_ref::<TcpConn>().is_none());
    assert_eq!(wrapped.downcast_ref::<Shouting>().unwrap().0, conn);

    let listener = DynListener::new(ShoutingListener(tcp_listener()));
    assert!(listener.downcast_ref::<TcpListener>().is_none());
    let inner = &listener.downcast_ref::<ShoutingListener>().unwrap().0;
    assert!(inner.downcast_ref::<TcpListener>().is_some());
}

#[test]
fn the_defaults_of_a_conn_go_through_its_own_methods() {
    watchdog(|| {
        let listener = DynListener::new(ShoutingListener(tcp_listener()));
        assert_eq!(
            listener.set_deadline(None).unwrap_err().kind(),
            ErrorKind::Unsupported
        );
        let (client, conn) = (dial_to(&listener), listener.accept().unwrap());
        let bufs = [&b"one, "[..], b"", b"two"].map(IoSlice::new);
        assert_eq!(conn.write_vectored(&bufs).unwrap(), 8);
        for half_close in [conn.close_read(), conn.close_write()] {
            assert_eq!(half_close.unwrap_err().kind(), ErrorKind::Unsupported);
        }
        conn.set_deadline(past()).unwrap();
        assert!(read(&conn).unwrap_err().is_timeout());
        assert!(conn.write(b"three").unwrap_err().is_timeout());
        conn.close().unwrap();
        assert_eq!(read_to_end(&client), b"ONE, TWO");
    });
}

#[test]
fn boxes_arcs_and_references_keep_the_half_close_of_what_they_point_to() {
    fn send_and_finish(conn: &dyn Conn) {
        conn.write(b"done").unwrap();
        conn.close_write().unwrap();
    }
    let ways: [fn(DynConn); 4] = [
        |conn| send_and_finish(&conn),
        |conn| send_and_finish(&*conn),
        |conn| send_and_finish(&(Box::new(conn) as Box<dyn Conn>)),
        |conn| send_and_finish(&(Arc::new(conn) as Arc<dyn Conn>)),
    ];
    watchdog(move || {
        for way in ways {
            let (conn, peer) = tcp_pair();
            way(conn.clone());
            assert_eq!(read_to_end(&peer), b"done");
        }
    });
}

#[test]
fn dropping_the_last_handle_closes_the_socket() {
    // Where a child is being started, it holds a copy of every descriptor for a moment.
    in_child(|| {
        from_both(|| {
            let listener = tcp_listener();
            let (conn, peer) = (dial_to(&listener), listener.accept().unwrap());
            let last = conn.clone();
            drop(conn);
            last.write(b"still open").unwrap();
            drop(last);
            assert_eq!(read_to_end(&peer), b"still open");

            let addr = listener.addr().to_string();
            drop(listener);
            net::listen("tcp", &addr).unwrap();
        });
    });
}

#[test]
fn debug_shows_the_addresses() {
    let (conn, _peer) = tcp_pair();
    let (local, remote) = (
        conn.local_addr().to_string(),
        conn.remote_addr().to_string(),
    );
    for text in [
        format!("{conn:?}"),
        format!("{:?}", conn.downcast_ref::<TcpConn>()),
    ] {
        assert!(text.contains(&local) && text.contains(&remote), "{text}");
    }
}
