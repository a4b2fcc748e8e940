//! How a relay ends when a peer fails or falls silent.

use std::io::{ErrorKind, Read};
use std::time::Instant;

use gonet::io::{self, Relay};
use gonet::net::{self, Conn, DynConn};
use gonet::runtime::JoinHandle;
use gonet::{num_goroutine, time};

use crate::common::{
    HOUR, blocked, eventually, from_both, in_child, ms, past, spawn, tcp, tcp_pair,
};
use crate::support::*;

type Relayed = JoinHandle<net::Result<(u64, u64)>>;

/// A client and a backend, and the relay between them, which drops its conns when it returns.
fn relayed(relay: Relay, pair: fn() -> Pair) -> (DynConn, DynConn, Relayed) {
    let ((client, front), (back, backend)) = (pair(), pair());
    (client, backend, spawn(move || relay.run(&front, &back)))
}

/// TCP that a relay cannot splice, and sees only through `embed!`.
fn wrapped_tcp_pair() -> Pair {
    let (a, b) = narrow_tcp_pair();
    (Inverting::wrap(a).0, Inverting::wrap(b).0)
}

/// Those that can be reset.
const RESETTABLE: [fn() -> Pair; 3] = [narrow_tcp_pair, wrapped_tcp_pair, small_pipe];

/// What arrives, and the kind of error after it, if any.
fn read_all(mut conn: &DynConn) -> (Vec<u8>, Option<ErrorKind>) {
    let mut data = Vec::new();
    let end = conn.read_to_end(&mut data).err();
    (data, end.map(|error| error.kind()))
}

fn upload_until_it_fails(conn: &DynConn) {
    let block = vec![0; 64 << 10];
    while conn.write(&block).is_ok() {}
}

#[test]
fn a_refusal_in_the_middle_of_an_upload_always_arrives() {
    from_both(|| {
        for pair in [tcp_pair, wrapped_tcp_pair, unix_pair, small_pipe].repeat(25) {
            let (client, backend, relay) = relayed(Relay::new(), pair);
            let uploader = client.clone();
            let uploading = spawn(move || upload_until_it_fails(&uploader));
            io::read_full(&backend, &mut vec![0; 256 << 10]).unwrap();
            backend.write(b"413").unwrap();
            backend.close().unwrap();
            assert_eq!(read_all(&client).0, b"413");
            let _ = relay.join().unwrap();
            uploading.join().unwrap();
        }
    });
}

#[test]
fn a_reply_that_the_client_has_no_room_for_yet_is_delivered_before_the_abort() {
    const REPLY: usize = 150_000;

    from_both(|| {
        let ((client, front), (back, backend)) = (tcp_pair(), unix_pair());
        tcp(&client).set_read_buffer(32 << 10).unwrap();
        tcp(&front).set_write_buffer(200 << 10).unwrap();
        let relay = spawn(move || io::copy_bidirectional(&front, &back));
        backend.write(&noise(REPLY)).unwrap();
        client.write(b"unread").unwrap();
        backend.read(&mut [0]).unwrap();
        backend.close().unwrap();
        // This client reads only after an upload that is more than all the buffers hold.
        client.write(&vec![0; 16 << 20]).unwrap();
        assert_same(&read_all(&client).0, &noise(REPLY));
        relay.join().unwrap().unwrap_err();
    });
}

#[test]
fn a_reset_is_passed_on_as_a_reset_after_the_data_before_it() {
    from_both(|| {
        for (pair, swapped) in RESETTABLE.into_iter().flat_map(|p| [(p, false), (p, true)]) {
            let (a, b, relay) = relayed(Relay::new(), pair);
            let (crashing, other) = if swapped { (a, b) } else { (b, a) };
            crashing.write(b"half").unwrap();
            crashing.abort().unwrap();
            let reset = Some(ErrorKind::ConnectionReset);
            assert_eq!(read_all(&other), (b"half".to_vec(), reset));
            assert_eq!(relay.join().unwrap().err().map(|error| error.kind()), reset);
        }
    });
}

/// The kernel gives a reset to the relay's write or to its read, whichever comes first.
#[test]
fn a_reset_that_a_write_finds_first_is_not_passed_on_as_a_clean_end() {
    /// Its reads wait until the write has failed.
    struct LateReader(DynConn, gonet::sync::Chan<()>);
    impl Conn for LateReader {
        gonet::embed!(Conn from self.0, except read, write);

        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            self.1.recv();
            self.0.read(buf)
        }

        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            self.0.write(buf).inspect_err(|_| {
                self.1.close();
                time::sleep(ms(20));
            })
        }
    }

    from_both(|| {
        let ((client, front), (back, backend)) = (small_pipe(), tcp_pair());
        let back = LateReader(back, gonet::sync::Chan::new(0));
        let relay = spawn(move || io::copy_bidirectional(&front, &back));
        backend.write(b"half").unwrap();
        backend.abort().unwrap();
        upload_until_it_fails(&client);
        let reset = Some(ErrorKind::ConnectionReset);
        assert_eq!(read_all(&client), (b"half".to_vec(), reset));
        relay.join().unwrap().unwrap_err();
    });
}

#[test]
fn a_client_that_half_closes_and_is_then_reset_ends_the_relay_of_a_silent_backend() {
    from_both(|| {
        for pair in RESETTABLE {
            let (client, backend, relay) = relayed(Relay::new(), pair);
            client.write(b"request").unwrap();
            client.close_write().unwrap();
            assert_eq!(read_to_end(&backend), b"request");
            client.abort().unwrap();
            assert_eq!(relay.join().unwrap().unwrap_err().bytes_transferred(), 7);
        }
    });
}

#[test]
fn a_client_that_is_known_to_have_closed_ends_the_relay_without_an_error() {
    from_both(|| {
        for pair in [unix_pair, small_pipe] {
            let (client, backend, relay) = relayed(Relay::new(), pair);
            client.write(b"request").unwrap();
            client.close().unwrap();
            assert_eq!(relay.join().unwrap().unwrap(), (7, 0));
            assert_eq!(read_all(&backend), (b"request".to_vec(), None));
        }
    });
}

#[test]
fn a_read_deadline_after_a_half_close_does_not_cut_the_reply() {
    from_both(|| {
        let ((client, front), (back, backend)) = (tcp_pair(), tcp_pair());
        let ended = front.clone();
        let relay = blocked(move || io::copy_bidirectional(&front, &back));
        client.close_write().unwrap();
        assert_eq!(read_to_end(&backend), b"");
        ended.set_read_deadline(past()).unwrap();
        produce(backend, 500_000);
        assert_same(&read_to_end(&client), &noise(500_000));
        assert_eq!(relay.join().unwrap().unwrap(), (0, 500_000));
    });
}

#[test]
fn a_write_deadline_ends_the_relay_although_both_peers_stay() {
    from_both(|| {
        let ((client, front), (back, backend)) = (small_pipe(), small_pipe());
        back.set_write_deadline(past()).unwrap();
        client.write(b"late").unwrap();
        backend.write(b"reply").unwrap();
        assert!(
            io::copy_bidirectional(&front, &back)
                .unwrap_err()
                .is_timeout()
        );
        let reset = Some(ErrorKind::ConnectionReset);
        assert_eq!(read_all(&client), (b"reply".to_vec(), reset));
    });
}

#[test]
fn an_idle_timeout_counts_from_the_last_data_in_either_direction() {
    from_both(|| {
        for pair in [narrow_tcp_pair, small_pipe] {
            let mut last = Instant::now();
            let (client, backend, relay) = relayed(Relay::new().idle_timeout(ms(80)), pair);
            // A loaded machine may let it fire sooner, but never within 80 ms of data that passed.
            for (from, to) in [(&client, &backend), (&backend, &client)].repeat(3) {
                time::sleep(ms(20));
                let sent = Instant::now();
                if from.write(b"x").and_then(|_| to.read(&mut [0])).ok() == Some(1) {
                    last = sent;
                }
            }
            assert!(relay.join().unwrap().unwrap_err().is_timeout());
            assert!(last.elapsed() >= ms(80));
            assert!(client.write(b"x").is_err() || client.read(&mut [0]).is_err());
        }
    });
}

#[test]
fn a_half_close_timeout_starts_only_at_a_half_close() {
    from_both(|| {
        let relay = Relay::new().idle_timeout(HOUR).half_close_timeout(ms(20));
        let (client, backend, relay) = relayed(relay, tcp_pair);
        time::sleep(ms(60));
        assert!(!relay.is_finished());
        let start = Instant::now();
        client.close_write().unwrap();
        assert_eq!(read_to_end(&backend), b"");
        assert_eq!(read_all(&client).1, Some(ErrorKind::ConnectionReset));
        assert!(start.elapsed() >= ms(20));
        assert!(relay.join().unwrap().unwrap_err().is_timeout());
    });
}

#[test]
fn a_client_that_never_reads_holds_a_failed_relay_for_five_seconds_and_leaves_nothing() {
    in_child(|| {
        let (client, backend, relay) = relayed(Relay::new().idle_timeout(HOUR), narrow_tcp_pair);
        backend.set_write_deadline(time::from_now(ms(200))).unwrap();
        upload_until_it_fails(&backend);
        let start = Instant::now();
        backend.abort().unwrap();
        upload_until_it_fails(&client);
        assert!(!relay.join().unwrap().unwrap_err().is_timeout());
        assert!(start.elapsed() >= ms(5000));
        eventually("no goroutine is left", || num_goroutine() == 0);
    });
}
