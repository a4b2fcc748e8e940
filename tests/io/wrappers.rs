//! `embed!`, and that nothing goes around a wrapper.

use std::io::{ErrorKind, IoSlice, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use gonet::io;
use gonet::net::{
    self, Addr, Conn, DynConn, DynPacketConn, Listener, Liveness, PacketConn, PipeListener, TcpConn,
};
use gonet::sync::Mutex;

use crate::common::{from_both, past, tcp_pair, watchdog};
use crate::support::*;

#[test]
fn a_wrapper_that_overrides_nothing_passes_everything_on() {
    struct Plain<C> {
        parts: (u8, C),
    }
    impl<C: Conn> Conn for Plain<C> {
        gonet::embed!(Conn from self.parts.1);
    }

    watchdog(|| {
        let (a, b) = tcp_pair();
        let conn = DynConn::new(Plain { parts: (0, a) });
        assert_eq!(conn.local_addr(), b.remote_addr());
        assert_eq!(conn.remote_addr(), b.local_addr());
        assert_eq!(conn.liveness(), Liveness::Idle);
        assert!(conn.downcast_ref::<TcpConn>().is_none());
        assert_eq!(conn.downcast_ref::<Plain<DynConn>>().unwrap().parts.0, 0);

        conn.set_deadline(past()).unwrap();
        let error = conn.write_vectored(&[IoSlice::new(b"x")]).unwrap_err();
        assert_eq!(error.op(), Some("writev"));
        conn.close().unwrap();
        assert_eq!(read_to_end(&b), b"");
    });
}

#[test]
fn a_wrapper_sees_vectored_writes_and_keeps_half_close() {
    from_both(|| {
        let (a, b) = tcp_pair();
        let (conn, _) = Inverting::wrap(a);
        let bufs = [IoSlice::new(b"one "), IoSlice::new(b"two")];
        assert_eq!(conn.write_vectored(&bufs).unwrap(), 7);
        conn.close_write().unwrap();
        assert_eq!(read_to_end(&b), inverted(b"one two"));

        b.write(&inverted(b"reply")).unwrap();
        drop(b);
        assert_eq!(read_to_end(&conn), b"reply");
    });
}

#[test]
fn a_wrapper_of_one_deadline_sees_set_deadline() {
    struct Recording(DynConn, Mutex<Vec<Option<Instant>>>);
    impl Conn for Recording {
        gonet::embed!(Conn from self.0, except set_write_deadline, close_write);

        fn set_write_deadline(&self, t: Option<Instant>) -> net::Result<()> {
            self.1.lock().push(t);
            self.0.set_write_deadline(t)
        }
    }

    watchdog(|| {
        let (a, _b) = small_pipe();
        let (conn, deadline) = (Recording(a, Mutex::default()), past());
        conn.set_deadline(deadline).unwrap();
        assert_eq!(*conn.1.lock(), [deadline]);
        assert!(Conn::read(&conn, &mut [0]).unwrap_err().is_timeout());
        let hidden = conn.close_write().unwrap_err();
        assert_eq!(hidden.kind(), ErrorKind::Unsupported);
    });
}

#[test]
fn a_copy_goes_through_a_wrapper_on_either_side() {
    const LEN: usize = 300_000;
    from_both(|| {
        for wrap_source in [true, false] {
            let ((producer, src), (dst, consumer)) = (tcp_pair(), tcp_pair());
            let (wrapper, seen) = Inverting::wrap(if wrap_source { &src } else { &dst }.clone());
            // However many handles it is behind.
            let wrapper: Arc<dyn Conn> = Arc::new(Box::new(wrapper));
            produce(producer, LEN);
            let received = consume(consumer);
            let copied = match wrap_source {
                true => io::copy(&dst, &wrapper),
                false => io::copy(&wrapper, &src),
            };
            assert_eq!(copied.unwrap(), LEN as u64);
            dst.close().unwrap();
            assert_same(&received.join().unwrap(), &inverted(&noise(LEN)));
            assert_eq!(seen.load(SeqCst), LEN);
        }
    });
}

#[test]
fn a_file_goes_through_a_wrapper() {
    from_both(|| {
        let (a, b) = tcp_pair();
        let (conn, _) = Inverting::wrap(a);
        assert_eq!(io::send_file(&conn, &file_of(b"contents")).unwrap(), 8);
        drop(conn);
        assert_eq!(read_to_end(&b), inverted(b"contents"));
    });
}

#[test]
fn a_count_in_the_error_of_a_read_is_not_taken_for_data() {
    /// Gives the byte after each header of four.
    struct Framed(DynConn);
    impl Conn for Framed {
        gonet::embed!(Conn from self.0, except read);

        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            io::read_full(&self.0, &mut [0; 4])?;
            self.0.read(&mut buf[..1])
        }
    }

    watchdog(|| {
        let (a, b) = small_pipe();
        b.write(b"he").unwrap();
        drop(b);
        let error = Read::read(&mut DynConn::new(Framed(a)), &mut [0; 8]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    });
}

#[test]
fn a_listener_can_wrap_what_it_accepts() {
    struct Wrapping(PipeListener);
    impl Listener for Wrapping {
        gonet::embed!(Listener from self.0, except accept);

        fn accept(&self) -> net::Result<DynConn> {
            Ok(Inverting::wrap(self.0.accept()?).0)
        }
    }

    from_both(|| {
        let listener = Wrapping(PipeListener::new(64));
        let client = listener.0.dial().unwrap();
        listener.accept().unwrap().write(b"hi").unwrap();
        assert_eq!(read_to_end(&client), inverted(b"hi"));

        assert_eq!(listener.addr(), client.remote_addr());
        listener.set_deadline(past()).unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());
        listener.close().unwrap();
        assert!(listener.accept().unwrap_err().is_closed());
    });
}

#[test]
fn a_packet_conn_can_be_wrapped() {
    struct Truncating(DynPacketConn);
    impl PacketConn for Truncating {
        gonet::embed!(PacketConn from self.0, except write_to);

        fn write_to(&self, buf: &[u8], addr: &Addr) -> net::Result<usize> {
            self.0.write_to(&buf[..2], addr)
        }
    }

    from_both(|| {
        let conn = Truncating(net::listen_packet("udp", "127.0.0.1:0").unwrap());
        conn.write_to(b"hello", &conn.local_addr()).unwrap();
        let received = conn.read_from(&mut [0; 16]).unwrap();
        assert_eq!(received, (2, conn.local_addr()));
    });
}

#[test]
fn an_embedded_abort_resets_the_conn_and_still_calls_the_wrappers_close() {
    struct Counted(DynConn, Arc<AtomicUsize>);
    impl Conn for Counted {
        gonet::embed!(net::Conn from self.0, except close);

        fn close(&self) -> net::Result<()> {
            self.1.fetch_add(1, SeqCst);
            self.0.close()
        }
    }

    let ((conn, peer), closes) = (small_pipe(), Arc::default());
    Counted(conn, Arc::clone(&closes)).abort().unwrap();
    assert_eq!(closes.load(SeqCst), 1);
    let error = peer.read(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
}

#[test]
fn the_default_abort_is_a_close() {
    struct Plain(DynConn);
    impl Conn for Plain {
        gonet::embed!(::gonet::net::Conn from self.0, except close, abort);

        fn close(&self) -> net::Result<()> {
            self.0.close()
        }
    }

    let (conn, peer) = small_pipe();
    let conn = Plain(conn);
    conn.abort().unwrap();
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
}
