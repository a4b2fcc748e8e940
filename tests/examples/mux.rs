//! The `mux` example: its session in this process, and the program.

use std::io::ErrorKind;

use gonet::net::{self, DynConn, Listener};
use gonet::time;

use crate::client::Client;
use crate::common::{blocked, eventually, ms, tcp_pair, watchdog};
use crate::program::Program;
use crate::session::{Acceptor, Opener};

struct Session {
    opener: Opener,
    acceptor: Acceptor,
}

impl Session {
    fn over((first, second): (DynConn, DynConn)) -> Self {
        let (opener, acceptor) = (Opener::new(first), Acceptor::new(second));
        Self { opener, acceptor }
    }

    fn stream(&self) -> (DynConn, DynConn) {
        (self.opener.open().unwrap(), self.acceptor.accept().unwrap())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.acceptor.close();
    }
}

fn with_session(body: impl FnOnce(&Session) + Send + 'static) {
    watchdog(|| body(&Session::over(tcp_pair())));
}

#[cfg(feature = "nettest")]
#[test]
fn streams_pass_nettest() {
    use gonet::nettest::{Check, Suite};

    with_session(|session| {
        let suite = Suite::new().include(Check::ContextRun);
        suite.test(|| Ok(session.stream()));
    });
}

#[test]
fn a_stream_that_is_not_read_stops_at_its_window_and_holds_up_no_other() {
    // This pipe has no buffer, so it would show a read loop that waits for a stream.
    watchdog(|| {
        let session = Session::over(net::pipe());
        let (stalled, _unread) = session.stream();
        stalled.write(&vec![0; 8 * (16 << 10)]).unwrap();
        let writer = stalled.clone();
        let write = blocked(move || writer.write(b"beyond the window"));

        let (a, b) = session.stream();
        Client::new(a).send("past it");
        assert_eq!(Client::new(b).rest(), "past it");
        stalled.set_write_deadline(time::from_now(ms(0))).unwrap();
        let error = write.join().unwrap().unwrap_err();
        assert!(error.is_timeout() && error.bytes_transferred() == 0);
    });
}

#[test]
fn a_stream_beyond_the_limit_is_refused_until_both_ends_have_closed_another() {
    with_session(|session| {
        let mut streams: Vec<_> = (0..256).map(|_| session.stream()).collect();
        let (opened, accepted) = streams.pop().unwrap();
        drop(opened);
        let refusal = session.opener.open().unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::QuotaExceeded);
        drop(accepted);
        eventually("there is room", || session.opener.open().is_ok());
        session.acceptor.accept().unwrap();
    });
}

#[test]
fn writing_to_a_stream_that_the_peer_has_closed_fails() {
    with_session(|session| {
        let (stream, _) = session.stream();
        let error = stream.write(&vec![0; 1 << 20]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn the_end_of_a_session_fails_blocked_calls_and_is_no_clean_end_of_a_stream() {
    with_session(|session| {
        let (stream, _peer) = session.stream();
        let reader = stream.clone();
        let read = blocked(move || reader.read(&mut [0; 16]));
        let write = blocked(move || stream.write(&vec![0; 1 << 20]));
        session.acceptor.close().unwrap();
        read.join().unwrap().unwrap_err();
        write.join().unwrap().unwrap_err();
        session.opener.open().unwrap_err();
        assert!(session.acceptor.accept().unwrap_err().is_closed());
    });
}

fn frame(kind: u8, id: u64, data: &[u8]) -> Vec<u8> {
    let len = u16::try_from(data.len()).unwrap();
    [&[kind][..], &id.to_be_bytes(), &len.to_be_bytes(), data].concat()
}

#[test]
fn a_peer_that_breaks_the_protocol_ends_the_session() {
    watchdog(|| {
        let too_many = (2..=257).flat_map(|id| frame(b'O', id, b"")).collect();
        for (frames, reason) in [
            (frame(b'?', 1, b""), "malformed frame"),
            (frame(b'D', 1, &[0; (16 << 10) + 1]), "malformed frame"),
            (frame(b'D', 1, b"x").repeat(9), "without credit"),
            (frame(b'+', 1, b""), "credit for data that it never had"),
            (frame(b'D', 2, b"x"), "not open"),
            (frame(b'O', 1, b""), "twice"),
            (too_many, "limited to 256 streams"),
        ] {
            let (conn, peer) = net::buffered_pipe(1 << 20);
            peer.write(&[frame(b'O', 1, b""), frames].concat()).unwrap();
            let acceptor = Acceptor::new(conn);
            assert_eq!(peer.read(&mut [0; 16]).unwrap(), 0);
            let error = acceptor.accept().unwrap_err().to_string();
            assert!(error.contains(reason), "{error}, not {reason}");
        }
    });
}

#[test]
fn the_tunnel_keeps_its_clients_apart_and_passes_half_closes_on() {
    watchdog(|| {
        let server = Program::serve("mux", &[]);
        let tunnel = Program::serve("mux", &[&server.address()]);
        let text = |n: usize| n.to_string().repeat(20_000);
        let mut clients = [(); 10].map(|()| tunnel.connect());
        for (n, client) in clients.iter_mut().enumerate() {
            client.send(&text(n)).finish();
        }
        for (n, client) in clients.iter_mut().enumerate().rev() {
            assert!(client.rest() == text(n));
        }
    });
}
