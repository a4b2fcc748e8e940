//! `RawConn`: the user's own system calls, and waiting without a buffer.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::panic::{self, AssertUnwindSafe};

use gonet::net::{self, Cause, Conn, DynConn};
use gonet::sync::Chan;
use socket2::SockRef;

use crate::common::{blocked, dial_to, from_both, past, tcp, tcp_listener, tcp_pair};
use crate::fixtures::{assert_ends, assert_fails, assert_times_out, next, stream_pair};

fn peek(fd: BorrowedFd<'_>) -> io::Result<usize> {
    SockRef::from(&fd).peek(&mut [MaybeUninit::uninit(); 16])
}

fn wait_readable(conn: &DynConn) -> net::Result<()> {
    conn.syscall_conn()?.wait_readable()
}

#[test]
fn control_runs_beside_a_blocked_read_and_past_the_deadline() {
    from_both(|| {
        let (client, server) = tcp_pair();
        let raw = tcp(&server).syscall_conn();
        let reader = server.clone();
        let read = blocked(move || next(&reader));
        raw.control(|fd| SockRef::from(&fd).set_ttl_v4(7)).unwrap();
        client.write(b"x").unwrap();
        read.join().unwrap();
        server.set_deadline(past()).unwrap();
        assert_eq!(raw.control(|fd| SockRef::from(&fd).ttl_v4()).unwrap(), 7);
    });
}

#[test]
fn a_raw_read_parks_until_there_is_data() {
    from_both(|| {
        let (client, server) = tcp_pair();
        let read = blocked(move || {
            (
                server.syscall_conn().unwrap().read(peek).unwrap(),
                next(&server),
            )
        });
        client.write(b"look").unwrap();
        assert_eq!(read.join().unwrap(), (4, b"look".to_vec()));
    });
}

#[test]
fn a_raw_read_is_called_before_any_wait_even_after_a_short_read() {
    from_both(|| {
        let (client, server) = tcp_pair();
        client.write(b"short").unwrap();
        next(&server);
        assert_eq!(server.syscall_conn().unwrap().read(|_| Ok(7)).unwrap(), 7);
    });
}

#[test]
fn a_raw_write_parks_until_there_is_room() {
    from_both(|| {
        let (a, b) = stream_pair();
        let send = |fd: BorrowedFd<'_>| SockRef::from(&fd).send(&[0; 4096]);
        let mut queued = 0;
        while let Ok(count) = a.syscall_conn().control(send) {
            queued += count;
        }
        let error = assert_times_out(|t| a.set_write_deadline(t), || a.syscall_conn().write(send));
        assert_eq!(error.op(), Some("raw-write"));
        a.set_write_deadline(None).unwrap();

        let write = blocked(move || a.syscall_conn().write(send));
        let received = io::copy(&mut &b, &mut io::sink()).unwrap();
        assert_eq!(received as usize, queued + write.join().unwrap().unwrap());
    });
}

#[test]
fn raw_calls_mind_the_deadline_and_a_close() {
    from_both(|| {
        let (_client, server) = tcp_pair();
        let (local, remote) = (server.local_addr(), server.remote_addr());
        let raw = server.syscall_conn().unwrap();
        let error = assert_times_out(|t| server.set_read_deadline(t), || raw.read(peek));
        assert_eq!(
            error.to_string(),
            format!("raw-read tcp {local}->{remote}: i/o timeout")
        );
        assert_times_out(|t| server.set_read_deadline(t), || raw.wait_readable());
        server.set_read_deadline(None).unwrap();

        let waiter = server.clone();
        let wait = blocked(move || wait_readable(&waiter));
        server.close().unwrap();
        assert!(wait.join().unwrap().unwrap_err().is_closed());
        assert!(raw.read(peek).unwrap_err().is_closed());
        assert_fails(
            raw.control(peek),
            &format!("raw-control tcp {local}: use of closed network connection"),
        );
    });
}

#[test]
fn a_close_waits_for_a_closure_that_is_running() {
    from_both(|| {
        let ((_client, server), resume) = (tcp_pair(), Chan::new(0));
        let (user, resumed) = (server.clone(), resume.clone());
        let control = blocked(move || {
            user.syscall_conn()?.control(|fd| {
                resumed.recv();
                SockRef::from(&fd).peer_addr()
            })
        });
        let close = blocked(move || server.close());
        resume.send(()).unwrap();
        control.join().unwrap().unwrap();
        close.join().unwrap().unwrap();
    });
}

#[test]
fn a_closure_that_fails_or_panics_leaves_the_conn_usable() {
    from_both(|| {
        let (a, b) = stream_pair();
        let raw = b.syscall_conn();
        let mut errors = [
            ErrorKind::Interrupted.into(),
            io::Error::from_raw_os_error(libc::EPERM),
        ]
        .into_iter();
        let failed = raw.read(|_| Err::<(), _>(errors.next().unwrap()));
        let error = assert_fails(failed, "raw-read unix @->@: operation not permitted");
        assert_eq!(error.raw_os_error(), Some(libc::EPERM));

        let panicking = || raw.read(|_| -> io::Result<()> { panic::resume_unwind(Box::new(())) });
        panic::catch_unwind(AssertUnwindSafe(panicking)).unwrap_err();
        a.write(b"fine").unwrap();
        assert_eq!(next(&b), b"fine");
    });
}

#[test]
fn waiting_for_readability_takes_nothing_and_can_be_repeated() {
    from_both(|| {
        let (client, server) = tcp_pair();
        for _ in 0..2 {
            let waiter = server.clone();
            let wait = blocked(move || wait_readable(&waiter));
            client.write(b"data").unwrap();
            wait.join().unwrap().unwrap();
            wait_readable(&server).unwrap();
            assert_eq!(next(&server), b"data");
        }
        client.close().unwrap();
        wait_readable(&server).unwrap();
        assert_ends(&server);
    });
}

#[test]
fn a_listener_is_readable_with_a_client_and_a_packet_conn_with_an_empty_datagram() {
    from_both(|| {
        let listener = tcp_listener();
        let waiter = listener.clone();
        let wait = blocked(move || waiter.syscall_conn()?.wait_readable());
        let client = dial_to(&listener);
        wait.join().unwrap().unwrap();
        assert_eq!(
            listener.accept().unwrap().remote_addr(),
            client.local_addr()
        );

        let conn = net::listen_packet("udp", "127.0.0.1:0").unwrap();
        conn.write_to(b"", &conn.local_addr()).unwrap();
        conn.syscall_conn().unwrap().wait_readable().unwrap();
        assert_eq!(conn.read_from(&mut [0; 4]).unwrap().0, 0);
    });
}

#[test]
fn raw_access_does_not_go_around_a_wrapper() {
    struct Wrapper(DynConn);
    impl Conn for Wrapper {
        gonet::embed!(Conn from self.0);
    }
    let wrapped = DynConn::new(Wrapper(stream_pair().0.into()));
    assert!(matches!(
        wrapped.syscall_conn().unwrap_err().cause(),
        Cause::Unsupported
    ));
}
