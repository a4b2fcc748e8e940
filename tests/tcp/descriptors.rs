//! A descriptor that is borrowed or duplicated cannot hurt the conn, nor the conn the borrower.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};

use gonet::net::TcpListener;
use gonet::time::from_now;
use socket2::SockRef;

use crate::common::{
    dial_to, from_both, in_child, ms, open_descriptors, tcp, tcp_listener, tcp_pair,
};
use crate::support::{BIG, blocked_read, read, reset};
use crate::sys;

fn make_a_duplicate_blocking(socket: &impl AsFd) {
    let duplicate = socket.as_fd().try_clone_to_owned().unwrap();
    SockRef::from(&duplicate).set_nonblocking(false).unwrap();
}

#[test]
fn a_listener_keeps_its_deadline_when_a_duplicate_is_made_blocking() {
    from_both(|| {
        let listener = tcp_listener();
        make_a_duplicate_blocking(listener.downcast_ref::<TcpListener>().unwrap());
        listener.set_deadline(from_now(ms(50))).unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());
        listener.set_deadline(None).unwrap();
        let client = dial_to(&listener);
        assert_eq!(
            listener.accept().unwrap().remote_addr(),
            client.local_addr()
        );
    });
}

#[test]
fn a_conn_keeps_its_deadlines_and_its_close_when_a_duplicate_is_made_blocking() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        make_a_duplicate_blocking(tcp(&conn));
        conn.set_deadline(from_now(ms(50))).unwrap();
        assert!(read(&conn).unwrap_err().is_timeout());
        conn.set_deadline(from_now(ms(50))).unwrap();
        assert!(conn.write(&vec![0; BIG]).unwrap_err().is_timeout());

        conn.set_deadline(None).unwrap();
        let call = blocked_read(&conn);
        conn.close().unwrap();
        assert!(call.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn a_borrowed_number_is_not_reused_after_a_close_and_is_given_back_on_drop() {
    in_child(|| {
        let (conn, peer) = tcp_pair();
        let descriptors = open_descriptors();
        let borrowed = tcp(&conn).as_fd();
        conn.close().unwrap();
        assert_eq!(read(&peer).unwrap(), 0, "the socket itself is closed");

        let later = [(); 20].map(|()| File::open("/dev/null").unwrap());
        assert!(
            later
                .iter()
                .all(|file| file.as_raw_fd() != borrowed.as_raw_fd())
        );
        drop(later);
        let error = SockRef::from(&borrowed).local_addr().unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ENOTSOCK));
        assert!(sys::is_close_on_exec(borrowed));
        assert_eq!(tcp(&conn).as_raw_fd(), borrowed.as_raw_fd());

        drop(conn);
        assert_eq!(open_descriptors(), descriptors - 1);
    });
}

#[test]
fn a_number_that_is_first_borrowed_after_the_close_is_nobody_elses() {
    in_child(|| {
        let (conn, _peer) = tcp_pair();
        conn.close().unwrap();
        let _takes_the_old_number = File::open("/dev/null").unwrap();
        let target = fs::read_link(format!("/proc/self/fd/{}", tcp(&conn).as_raw_fd())).unwrap();
        assert!(target.to_string_lossy().starts_with("pipe:"), "{target:?}");
    });
}

#[test]
fn a_duplicate_that_outlives_a_conn_does_not_disturb_the_next_one() {
    from_both(|| {
        let (old, old_peer) = tcp_pair();
        let _duplicate = tcp(&old).as_fd().try_clone_to_owned().unwrap();
        let call = blocked_read(&old);
        old.close().unwrap();
        call.join().unwrap().unwrap_err();
        drop(old);

        let (conn, peer) = tcp_pair();
        let call = blocked_read(&conn);
        old_peer.write(b"for the duplicate").unwrap();
        reset(&old_peer);
        peer.write(b"hello").unwrap();
        assert_eq!(call.join().unwrap().unwrap(), 5);
    });
}
