//! `io::BufReader`.

use std::io::{BufRead, ErrorKind, Read};

use gonet::io::BufReader;
use gonet::net::{self, Cause, Conn, DynConn, Error, Liveness};
use gonet::sync::Mutex;
use gonet::time;

use crate::common::{from_both, ms, past, tcp_pair, watchdog};
use crate::support::*;

/// A reader with a buffer of 16, of a stream that has `data` and then ends.
fn reader_of(data: &[u8]) -> BufReader {
    let (conn, peer) = net::buffered_pipe(usize::MAX);
    peer.write(data).unwrap();
    BufReader::with_capacity(16, conn)
}

#[test]
fn peek_shows_exactly_what_is_asked_for_and_consumes_nothing() {
    let mut reader = reader_of(b"0123456789abcdefghij");
    assert_eq!(reader.peek(0).unwrap().unwrap(), b"");
    assert_eq!(reader.peek(2).unwrap().unwrap(), b"01");
    assert_eq!(reader.buffered(), 16);
    let error = reader.peek(17).unwrap_err();
    assert_eq!(error.to_string(), "longer than the limit of 16 bytes");

    reader.discard(10).unwrap();
    assert_eq!(reader.peek(10).unwrap().unwrap(), b"abcdefghij");
    let error = reader.peek(11).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    assert_eq!(reader.buffer(), b"abcdefghij");
}

#[test]
fn peek_tells_a_clean_end_from_one_part_of_the_way() {
    let mut reader = reader_of(b"ab");
    assert_eq!(reader.peek(3).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    reader.discard(2).unwrap();
    for n in [1, 3] {
        assert_eq!(reader.peek(n).unwrap(), None);
    }
    assert_eq!(reader.peek(0).unwrap().unwrap(), b"");
}

#[test]
fn discard_says_how_far_it_got() {
    let mut reader = reader_of(&noise(100));
    reader.discard(59).unwrap();
    assert_eq!(reader.read_byte().unwrap(), Some(noise(100)[59]));
    let error = reader.discard(41).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    assert_eq!(error.bytes_transferred(), 40);
    assert_eq!(reader.read_byte().unwrap(), None);
}

#[test]
fn lines_lose_their_endings_and_may_outgrow_the_buffer() {
    let mut reader = reader_of(b"a\r\n\nb\rc\nlonger than the sixteen bytes\r\nlast\r");
    for line in ["a", "", "b\rc", "longer than the sixteen bytes", "last"] {
        assert_eq!(reader.read_line(usize::MAX).unwrap(), Some(line.as_bytes()));
    }
    assert_eq!(reader.read_line(usize::MAX).unwrap(), None);
}

#[test]
fn a_line_over_the_limit_is_refused_and_kept() {
    for len in [1, 15, 16, 17, 32, 100] {
        for ending in ["\n", ""] {
            let line = "x".repeat(len - ending.len()) + ending;
            let mut reader = reader_of(line.as_bytes());
            let error = reader.read_line(len - 1).unwrap_err();
            assert!(matches!(*error.cause(), Cause::TooLong { limit, .. } if limit == len - 1));
            let whole = reader.read_slice(b'\n', len).unwrap();
            assert_eq!(whole, Some(line.as_bytes()));
        }
    }
}

#[test]
fn an_endless_line_takes_no_more_than_the_limit_from_the_peer() {
    let mut reader = reader_of(&[b'x'; 100_000]);
    let error = reader.read_line(1000).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert_eq!(reader.buffered(), 1001);
}

#[test]
fn it_is_a_buf_read() {
    let lines = reader_of(b"one\nsomewhat longer than the buffer\n").lines();
    let lines: Vec<_> = lines.map(Result::unwrap).collect();
    assert_eq!(lines, ["one", "somewhat longer than the buffer"]);
    let error = reader_of(b"").read_exact(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

/// Gives a few bytes a read, or times out, at random.
struct Stuttering(DynConn, Mutex<fastrand::Rng>);

impl Conn for Stuttering {
    gonet::embed!(Conn from self.0, except read);

    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        let most = self.1.lock().usize(..40).saturating_sub(10).min(buf.len());
        match most {
            0 => Err(Error::timeout()),
            _ => self.0.read(&mut buf[..most]),
        }
    }
}

#[test]
fn any_call_that_timed_out_can_be_made_again() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let data: Vec<_> = (0..5000).map(|_| rng.u8(..30)).collect();
        let (conn, _) = reader_of(&data).into_parts();
        let mut reader = BufReader::with_capacity(16, Stuttering(conn, Mutex::new(rng.fork())));
        let mut rest = &data[..];
        while rest.len() > 100 {
            let mut buf = vec![0; rng.usize(1..100)];
            let result = match rng.u8(..5) {
                0 => reader.read_full(&mut buf).map(|_| buf),
                1 => reader.read(&mut buf).map(|count| buf[..count].to_vec()),
                2 => reader.read_byte().map(Vec::from_iter),
                3 => reader.read_slice(0, 5000).map(|got| got.unwrap().to_vec()),
                _ => reader.peek(buf.len() % 17).map(|shown| {
                    assert_eq!(shown.unwrap(), &rest[..buf.len() % 17], "seed {seed}");
                    Vec::new()
                }),
            };
            match result {
                Ok(taken) => rest = rest.strip_prefix(&taken[..]).expect("the next bytes"),
                Err(error) => assert!(error.is_timeout() && error.bytes_transferred() == 0),
            }
        }
    }
}

#[test]
fn read_full_tells_a_clean_end_from_one_part_of_the_way() {
    for len in [4, 40] {
        let (mut reader, mut buf) = (reader_of(&noise(len + 3)), vec![0; len]);
        assert_eq!(reader.read_full(&mut buf).unwrap(), len);
        let error = reader.read_full(&mut buf).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        assert_eq!(reader.read_full(&mut buf[..3]).unwrap(), 3);
        assert_eq!(reader.read_full(&mut buf).unwrap(), 0);
    }
}

#[test]
fn a_sniffed_conn_is_handed_on_whole() {
    from_both(|| {
        let (conn, peer) = small_pipe();
        assert_eq!(BufReader::new(conn.clone()).into_conn(), conn);

        peer.write(b"GET /").unwrap();
        let mut reader = BufReader::new(conn);
        assert_eq!(reader.peek(3).unwrap().unwrap(), b"GET");
        let conn = reader.into_conn();
        assert_eq!(conn.liveness(), Liveness::Readable);
        conn.set_deadline(past()).unwrap();
        assert!(conn.read(&mut [0]).unwrap_err().is_timeout());
        conn.set_deadline(None).unwrap();
        peer.write(b" HTTP/1.1").unwrap();
        drop(peer);
        assert_eq!(read_to_end(&conn), b"GET / HTTP/1.1");
    });
}

#[test]
fn bytes_that_were_handed_on_end_with_a_close() {
    let mut reader = reader_of(b"unread");
    reader.peek(1).unwrap();
    let conn = reader.into_conn();
    conn.close().unwrap();
    assert!(conn.read(&mut [0]).unwrap_err().is_closed());
}

#[test]
fn into_parts_shows_what_was_sent_after_starttls() {
    let mut reader = reader_of(b"STARTTLS\r\nRSET\r\n");
    reader.read_line(100).unwrap();
    assert_eq!(reader.into_parts().1, b"RSET\r\n");
}

#[test]
fn copy_to_sends_the_buffer_first_and_resumes_after_a_timeout() {
    watchdog(|| {
        let ((producer, src), (dst, consumer)) = (tcp_pair(), narrow_tcp_pair());
        produce(producer, PLENTY);
        let mut reader = BufReader::new(src);
        reader.peek(100).unwrap();
        let mut total = 0;
        for deadline in [past(), time::from_now(ms(20))] {
            dst.set_write_deadline(deadline).unwrap();
            let error = reader.copy_to(&dst).unwrap_err();
            assert!(error.is_timeout() && error.unwritten().is_empty());
            total += error.bytes_transferred();
        }
        let received = consume(consumer);
        dst.set_write_deadline(None).unwrap();
        assert_eq!(total + reader.copy_to(&dst).unwrap() as usize, PLENTY);
        drop(dst);
        assert_same(&received.join().unwrap(), &noise(PLENTY));
    });
}
