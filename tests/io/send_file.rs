//! `io::send_file` and `io::send_file_n`.

use std::fs::File;
use std::io::{ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;

use gonet::{go, io, time};

use crate::common::{Child, from_both, ms, on_goroutine, past, tcp, tcp_pair};
use crate::splice::make_blocking_through_a_duplicate;
use crate::support::*;

#[test]
fn a_file_is_sent_from_its_position() {
    from_both(|| {
        for (conn, peer) in STREAMS.map(|pair| pair()) {
            let (mut file, received) = (file_of(&noise(500_000)), consume(peer));
            file.seek(SeekFrom::Start(1000)).unwrap();
            assert_eq!(io::send_file_n(&conn, &file, 0).unwrap(), 0);
            assert_eq!(io::send_file_n(&conn, &file, 99_000).unwrap(), 99_000);
            assert_eq!(file.stream_position().unwrap(), 100_000);
            assert_eq!(io::send_file(&conn, &file).unwrap(), 400_000);
            assert_eq!(io::send_file(&conn, &file).unwrap(), 0);
            drop(conn);
            assert_same(&received.join().unwrap(), &noise(500_000)[1000..]);
        }
    });
}

#[test]
fn a_file_that_ends_too_soon_says_how_much_it_had() {
    from_both(|| {
        for (conn, _peer) in STREAMS.map(|pair| pair()) {
            let error = io::send_file_n(&conn, &file_of(b"short"), 6).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
            assert_eq!(error.bytes_transferred(), 5);
        }
    });
}

#[test]
fn a_file_resumes_after_its_deadline_with_nothing_lost() {
    from_both(|| {
        for (conn, peer) in STREAMS.map(|pair| pair()) {
            let mut file = file_of(&noise(PLENTY));
            conn.set_write_deadline(time::from_now(ms(20))).unwrap();
            let error = io::send_file(&conn, &file).unwrap_err();
            assert!(error.is_deadline_exceeded(), "{error}");
            let taken = error.bytes_transferred() + error.unwritten().len();
            assert_eq!(file.stream_position().unwrap(), taken as u64);

            let received = consume(peer);
            conn.set_write_deadline(None).unwrap();
            conn.write(error.unwritten()).unwrap();
            io::send_file(&conn, &file).unwrap();
            drop(conn);
            assert_same(&received.join().unwrap(), &noise(PLENTY));
        }
    });
}

#[test]
fn a_passed_deadline_sends_nothing() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        conn.set_write_deadline(past()).unwrap();
        let error = io::send_file(&conn, &file_of(b"late")).unwrap_err();
        assert_eq!(error.to_string(), conn.write(b"x").unwrap_err().to_string());
        drop(conn);
        assert_eq!(read_to_end(&peer), b"");
    });
}

#[test]
fn a_file_that_the_kernel_makes_up_is_sent() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        io::send_file(&conn, &File::open("/proc/self/cmdline").unwrap()).unwrap();
        drop(conn);
        let expected = std::fs::read("/proc/self/cmdline").unwrap();
        assert_eq!(read_to_end(&peer), expected);
    });
}

#[test]
fn a_directory_is_an_error_that_says_so() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let error = io::send_file(&conn, &File::open("/").unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "read: is a directory");
    });
}

#[test]
fn an_idle_fifo_does_not_block_the_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let ((conn, peer), (reader, mut writer)) = (tcp_pair(), std::io::pipe().unwrap());
            let send = go(move || io::send_file(&conn, &File::from(OwnedFd::from(reader))));
            time::sleep(ms(10));
            writer.write_all(b"at last").unwrap();
            drop(writer);
            assert_eq!(read_to_end(&peer), b"at last");
            assert_eq!(send.join().unwrap().unwrap(), 7);
        });
    });
}

#[test]
fn a_socket_that_a_duplicate_made_blocking_keeps_its_deadline() {
    from_both(|| {
        let (conn, _peer) = narrow_tcp_pair();
        make_blocking_through_a_duplicate(tcp(&conn));
        conn.set_write_deadline(time::from_now(ms(20))).unwrap();
        let error = io::send_file(&conn, &file_of(&noise(PLENTY))).unwrap_err();
        assert!(error.is_timeout());
    });
}
