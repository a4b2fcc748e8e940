//! `io::copy` and `io::copy_n`, which behave alike whether or not they splice.

use std::io::ErrorKind;

use gonet::context::Context;
use gonet::net::{self, Conn, DynConn, UnixConn, UnixNetwork};
use gonet::{go, io, time};

use crate::common::{Child, blocked, from_both, ms, on_goroutine, past, spawn, watchdog};
use crate::support::*;

#[test]
fn everything_arrives_between_any_two_kinds_of_conn() {
    const LEN: usize = 1_500_000;
    from_both(|| {
        for (from, to) in STREAMS.into_iter().flat_map(|a| STREAMS.map(|b| (a, b))) {
            let ((producer, src), (dst, consumer)) = (from(), to());
            produce(producer, LEN);
            let received = consume(consumer);
            assert_eq!(io::copy(&dst, &src).unwrap(), LEN as u64);
            drop(dst);
            assert_same(&received.join().unwrap(), &noise(LEN));
        }
    });
}

#[test]
fn a_conn_can_be_copied_to_itself() {
    from_both(|| {
        for (client, server) in STREAMS.map(|pair| pair()) {
            spawn(move || io::copy(&server, &server));
            let echoed = consume(client.clone());
            client.write(&noise(PLENTY)).unwrap();
            client.close_write().unwrap();
            assert_same(&echoed.join().unwrap(), &noise(PLENTY));
        }
    });
}

#[test]
fn copy_n_reads_no_more_than_it_is_asked_for() {
    from_both(|| {
        for pair in STREAMS {
            let ((producer, src), (dst, consumer)) = (pair(), pair());
            produce(producer, 300_000);
            let received = consume(consumer);
            for n in [0, 1, 999, 199_000] {
                assert_eq!(io::copy_n(&dst, &src, n).unwrap(), n);
            }
            io::read_full(&src, &mut [0; 10]).unwrap();
            let error = io::copy_n(&dst, &src, u64::MAX).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
            assert_eq!(error.bytes_transferred(), 99_990);

            drop(dst);
            let mut expected = noise(300_000);
            expected.drain(200_000..200_010);
            assert_same(&received.join().unwrap(), &expected);
        }
    });
}

#[test]
fn a_read_timeout_names_the_source_and_counts_what_was_copied() {
    from_both(|| {
        for pair in STREAMS {
            let ((producer, src), (dst, consumer)) = (pair(), pair());
            let source = src.clone();
            let copy = spawn(move || io::copy(&dst, &source));
            producer.write(b"so far").unwrap();
            io::read_full(&consumer, &mut [0; 6]).unwrap();
            src.set_read_deadline(past()).unwrap();

            let error = copy.join().unwrap().unwrap_err();
            let of_a_read = src.read(&mut [0]).unwrap_err();
            assert_eq!(error.to_string(), of_a_read.to_string());
            assert_eq!(error.bytes_transferred(), 6);
            assert_eq!(error.unwritten(), b"");
        }
    });
}

#[test]
fn a_copy_resumes_after_a_write_timeout_with_nothing_lost() {
    from_both(|| {
        for pair in STREAMS {
            let ((producer, src), (dst, consumer)) = (pair(), pair());
            produce(producer, PLENTY);
            dst.set_write_deadline(time::from_now(ms(20))).unwrap();
            let error = io::copy(&dst, &src).unwrap_err();
            assert!(error.is_timeout() && error.op() == Some("write"), "{error}");
            assert!(!error.unwritten().is_empty());

            let received = consume(consumer);
            dst.set_write_deadline(None).unwrap();
            let resent = dst.write(error.unwritten()).unwrap();
            let rest = io::copy(&dst, &src).unwrap() as usize;
            assert_eq!(error.bytes_transferred() + resent + rest, PLENTY);
            drop(dst);
            assert_same(&received.join().unwrap(), &noise(PLENTY));
        }
    });
}

#[test]
fn a_context_or_a_close_ends_a_copy() {
    from_both(|| {
        for pair in STREAMS {
            let ((_producer, src), (dst, _consumer)) = (pair(), pair());
            let (ctx, cancel) = Context::background().with_cancel();
            let (to, from) = (dst.clone(), src.clone());
            let copy = blocked(move || ctx.run(|| io::copy(&to, &from)));
            cancel.cancel();
            assert!(copy.join().unwrap().unwrap_err().is_canceled());

            let from = src.clone();
            let copy = blocked(move || io::copy(&dst, &from));
            src.close().unwrap();
            assert!(copy.join().unwrap().unwrap_err().is_closed());
        }
    });
}

#[test]
fn messages_keep_their_boundaries() {
    from_both(|| {
        let pair = || UnixConn::pair(UnixNetwork::Packet).unwrap();
        let ((producer, src), (dst, consumer)) = (pair(), pair());
        producer.write(b"one").unwrap();
        producer.write(b"three").unwrap();
        drop(producer);
        assert_eq!(io::copy(&dst, &src).unwrap(), 8);
        assert_eq!(consumer.read(&mut [0; 16]).unwrap(), 3);
        assert_eq!(consumer.read(&mut [0; 16]).unwrap(), 5);
    });
}

/// Reads without end, and says that it wrote up to so many bytes, without ever waiting.
struct Bottomless(DynConn, usize);

impl Conn for Bottomless {
    gonet::embed!(Conn from self.0, except read, write);

    fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
        Ok(buf.len())
    }

    fn write(&self, buf: &[u8]) -> net::Result<usize> {
        Ok(buf.len().min(self.1))
    }
}

#[test]
fn a_short_write_is_an_error_that_survives_std() {
    watchdog(|| {
        let conn = Bottomless(small_pipe().0, 0);
        let error = std::io::Error::from(io::copy_n(&conn, &conn, 10).unwrap_err());
        assert_eq!(error.to_string(), "short write");
        assert_eq!(net::Error::from(error).unwritten().len(), 10);
    });
}

#[test]
fn a_copy_that_never_waits_does_not_starve_the_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let conn = Bottomless(small_pipe().0, usize::MAX);
            let copy = go(move || io::copy(&conn, &conn));
            (0..3).for_each(|_| time::sleep(ms(1)));
            assert!(!copy.is_finished());
        });
    });
}

#[test]
fn a_copy_fits_on_a_stack_that_is_smaller_than_its_buffer() {
    watchdog(|| {
        let ((producer, src), (dst, _consumer)) = (small_pipe(), small_pipe());
        produce(producer, 100);
        let small = gonet::runtime::Builder::new().stack_size(48 << 10);
        let copy = small.go(move || io::copy(&dst, &src)).unwrap();
        assert_eq!(copy.join().unwrap().unwrap(), 100);
    });
}
