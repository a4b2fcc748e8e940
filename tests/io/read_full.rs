//! `io::read_full` and `io::read_at_least`.

use std::io::ErrorKind;

use gonet::net::{UnixConn, UnixNetwork};
use gonet::{io, net};

use crate::common::{from_both, past, spawn};
use crate::support::small_pipe;

#[test]
fn read_full_tells_a_clean_end_from_one_part_of_the_way() {
    from_both(|| {
        let (a, b) = net::pipe();
        spawn(move || b"abcdef".chunks(1).try_for_each(|c| b.write(c).map(drop)));
        let mut buf = [0; 4];
        assert_eq!(io::read_full(&a, &mut []).unwrap(), 0);
        assert_eq!(io::read_full(&a, &mut buf).unwrap(), 4);
        assert_eq!(&buf, b"abcd");

        let error = io::read_full(&a, &mut buf).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        assert_eq!(&buf[..error.bytes_transferred()], b"ef");
        assert_eq!(io::read_full(&a, &mut buf).unwrap(), 0);
    });
}

#[test]
fn a_frame_that_half_arrived_is_finished_after_the_timeout() {
    from_both(|| {
        let (a, b) = net::pipe();
        let reader = a.clone();
        let read = spawn(move || {
            let mut frame = [0; 8];
            (io::read_full(&reader, &mut frame).unwrap_err(), frame)
        });
        b.write(b"abc").unwrap();
        a.set_read_deadline(past()).unwrap();
        let (error, mut frame) = read.join().unwrap();
        assert!(error.is_timeout());

        a.set_read_deadline(None).unwrap();
        spawn(move || b.write(b"defgh"));
        io::read_full(&a, &mut frame[error.bytes_transferred()..]).unwrap();
        assert_eq!(&frame, b"abcdefgh");
    });
}

#[test]
fn read_at_least_takes_more_than_it_must_and_refuses_a_short_buffer() {
    from_both(|| {
        let (a, b) = small_pipe();
        b.write(b"abcde").unwrap();
        let error = io::read_at_least(&a, &mut [0; 2], 3).unwrap_err();
        assert_eq!(error.to_string(), "short buffer: 3 bytes do not fit in 2");
        assert_eq!(io::read_at_least(&a, &mut [0; 8], 3).unwrap(), 5);
    });
}

#[test]
fn an_empty_datagram_ends_neither_a_read_nor_a_copy() {
    fn check(conn: net::DynConn, send: impl Fn(&[u8])) {
        let send_behind_empty = |text: &[u8]| [b"", text].into_iter().for_each(&send);
        let mut buf = [0; 2];
        send_behind_empty(b"a");
        send_behind_empty(b"b");
        assert_eq!((io::read_full(&conn, &mut buf).unwrap(), &buf), (2, b"ab"));

        let (dst, _consumer) = small_pipe();
        send_behind_empty(b"c");
        assert_eq!(io::copy_n(&dst, &conn, 1).unwrap(), 1);

        let mut reader = io::BufReader::with_capacity(16, conn);
        send_behind_empty(b"d\n");
        assert_eq!(reader.read_line(16).unwrap().unwrap(), b"d");
        send_behind_empty(b"e");
        assert_eq!(reader.read(&mut [0; 16]).unwrap(), 1);
    }

    from_both(|| {
        let peer = net::listen_packet("udp", "127.0.0.1:0").unwrap();
        let conn = net::dial("udp", &peer.local_addr().to_string()).unwrap();
        let to = conn.local_addr();
        check(conn, |text| _ = peer.write_to(text, &to).unwrap());

        let (conn, peer) = UnixConn::pair(UnixNetwork::Datagram).unwrap();
        check(conn.into(), |text| _ = peer.write(text).unwrap());
    });
}
