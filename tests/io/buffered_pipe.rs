//! `net::buffered_pipe` stands in for TCP.

use std::io::ErrorKind;

use gonet::net::{self, Liveness};

use crate::common::{blocked, from_both};
use crate::support::read_to_end;

#[test]
fn a_write_waits_only_while_the_buffer_is_full() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(4);
        assert_eq!(a.write(b"1234").unwrap(), 4);
        let write = blocked(move || a.write(b"56"));
        assert_eq!(read_to_end(&b), b"123456");
        assert_eq!(write.join().unwrap().unwrap(), 2);
    });
}

#[test]
fn a_read_takes_all_that_is_there_when_the_buffer_has_wrapped() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(8);
        a.write(b"12345678").unwrap();
        b.read(&mut [0; 5]).unwrap();
        a.write(b"9abcd").unwrap();
        let mut buf = [0; 8];
        assert_eq!(b.read(&mut buf).unwrap(), 8);
        assert_eq!(&buf, b"6789abcd");
    });
}

#[test]
fn an_empty_write_is_not_the_end_of_the_stream() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(4);
        assert_eq!(b.read(&mut []).unwrap(), 0);
        let read = blocked(move || b.read(&mut [0; 4]));
        assert_eq!(a.write(b"").unwrap(), 0);
        a.write(b"x").unwrap();
        assert_eq!(read.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_close_leaves_what_was_written_and_fails_the_rest() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(8);
        assert_eq!(b.liveness(), Liveness::Idle);
        a.write(b"last").unwrap();
        assert_eq!(b.liveness(), Liveness::Readable);
        a.close().unwrap();
        assert_eq!(b.liveness(), Liveness::Dead);
        assert_eq!(read_to_end(&b), b"last");
        assert_eq!(b.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);

        let error = a.read(&mut [0]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "read pipe: use of closed network connection"
        );
        for result in [
            a.set_deadline(None),
            a.close_read(),
            a.close_write(),
            a.close(),
        ] {
            assert!(result.unwrap_err().is_closed());
        }
        assert!(a.write(b"x").unwrap_err().is_closed());
    });
}

#[test]
fn close_write_ends_a_blocked_write_with_its_count() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(4);
        let writer = a.clone();
        let write = blocked(move || writer.write(b"123456"));
        a.close_write().unwrap();
        let error = write.join().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BrokenPipe);
        assert_eq!(error.bytes_transferred(), 4);
        assert_eq!(read_to_end(&b), b"1234");
    });
}

#[test]
fn close_read_ends_one_way_only() {
    from_both(|| {
        let (a, b) = net::buffered_pipe(4);
        let reader = a.clone();
        let read = blocked(move || reader.read(&mut [0]));
        a.close_read().unwrap();
        assert_eq!(read.join().unwrap().unwrap(), 0);
        assert_eq!(b.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
        a.write(b"out").unwrap();
        assert_eq!(b.read(&mut [0; 4]).unwrap(), 3);
    });
}

#[test]
#[should_panic(expected = "a buffered pipe needs a capacity above 0")]
fn a_capacity_of_zero_is_refused() {
    let _ = net::buffered_pipe(0);
}
