//! What splicing must not change.

use std::os::fd::AsFd;
use std::time::Instant;

use gonet::net::{DynConn, UnixConn};
use gonet::{go, io, time};
use socket2::{SockRef, Socket};

use crate::common::{
    Child, LATE, Limit, blocked, eventually, from_both, in_child, ms, on_goroutine,
    open_descriptors, past, set_limit, spawn, tcp, tcp_pair,
};
use crate::support::*;

fn pass_a_byte(from: &DynConn, to: &DynConn) {
    from.write(b"x").unwrap();
    assert_eq!(to.read(&mut [0; 2]).unwrap(), 1);
}

#[test]
fn idle_copies_hold_no_pipes_and_the_last_takes_the_spares_with_it() {
    in_child(|| {
        on_goroutine(|| {
            let pairs: Vec<_> = (0..200).map(|_| (tcp_pair(), unix_pair())).collect();
            let before = open_descriptors();
            let start = |((producer, src), (dst, consumer)): &(Pair, Pair)| {
                let copy = go!([dst, src] io::copy(&dst, &src));
                pass_a_byte(producer, consumer);
                copy
            };
            let copies: Vec<_> = pairs.iter().map(start).collect();
            // That there is a spare at all shows that handles do not hide their sockets.
            eventually("only spare pipes are open", || {
                (2..=32).contains(&(open_descriptors() - before))
            });

            for (((producer, _), _), copy) in pairs.iter().zip(copies) {
                producer.close_write().unwrap();
                assert_eq!(copy.join().unwrap().unwrap(), 1);
            }
            assert_eq!(open_descriptors(), before);
        });
    });
}

#[test]
fn single_bytes_are_not_held_back() {
    from_both(|| {
        let ((producer, src), (dst, consumer)) = (tcp_pair(), tcp_pair());
        spawn(move || io::copy(&dst, &src));
        // Held for the kernel's 200 ms, none would be quicker than that.
        let start = Instant::now();
        let is_quick = || {
            let sent = Instant::now();
            pass_a_byte(&producer, &consumer);
            sent.elapsed() < ms(100)
        };
        let mut quick = 0;
        while quick < 20 {
            assert!(start.elapsed() < LATE, "only {quick} bytes came promptly");
            quick += usize::from(is_quick());
        }
    });
}

#[test]
fn the_bytes_of_an_aborted_copy_never_reach_another() {
    in_child(|| {
        // This one keeps the spares alive.
        let ((idle_producer, src), (dst, idle_consumer)) = (tcp_pair(), tcp_pair());
        spawn(move || io::copy(&dst, &src));
        pass_a_byte(&idle_producer, &idle_consumer);

        let ((producer, src), (dst, _consumer)) = (tcp_pair(), tcp_pair());
        producer.write(b"secret").unwrap();
        dst.set_write_deadline(past()).unwrap();
        assert_eq!(io::copy(&dst, &src).unwrap_err().unwritten(), b"secret");

        idle_producer.write(b"public").unwrap();
        drop(idle_producer);
        assert_eq!(read_to_end(&idle_consumer), b"public");
    });
}

#[test]
fn a_copy_works_with_no_descriptor_to_spare() {
    in_child(|| {
        let ((producer, src), (dst, consumer)) = (tcp_pair(), tcp_pair());
        producer.write(b"squeezed").unwrap();
        producer.close_write().unwrap();
        set_limit(Limit::Descriptors, 3);
        assert_eq!(io::copy(&dst, &src).unwrap(), 8);
        dst.close_write().unwrap();
        assert_eq!(read_to_end(&consumer), b"squeezed");
    });
}

#[test]
fn urgent_data_neither_stalls_nor_ends_a_copy() {
    from_both(|| {
        for ends_first in [true, false] {
            let ((producer, src), (dst, consumer)) = (tcp_pair(), tcp_pair());
            producer.write(b"before ").unwrap();
            SockRef::from(tcp(&producer))
                .send_out_of_band(b"!")
                .unwrap();
            producer.write(b"after").unwrap();
            if ends_first {
                producer.close_write().unwrap();
            }
            spawn(move || io::copy(&dst, &src));
            let mut received = [0; 12];
            io::read_full(&consumer, &mut received).unwrap();
            assert_eq!(&received, b"before after");
        }
    });
}

pub(crate) fn make_blocking_through_a_duplicate(conn: &impl AsFd) {
    let duplicate = Socket::from(conn.as_fd().try_clone_to_owned().unwrap());
    duplicate.set_nonblocking(false).unwrap();
}

#[test]
fn a_source_that_turns_blocking_under_a_copy_keeps_its_deadline() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let ((producer, src), (dst, consumer)) = (tcp_pair(), tcp_pair());
            let source = src.clone();
            let copy = blocked(move || io::copy(&dst, &source));
            make_blocking_through_a_duplicate(tcp(&src));
            pass_a_byte(&producer, &consumer);
            src.set_read_deadline(time::from_now(ms(5))).unwrap();
            let error = copy.join().unwrap().unwrap_err();
            assert!(error.is_timeout());
            assert_eq!(error.bytes_transferred(), 1);
        });
    });
}

#[test]
fn a_destination_that_turns_blocking_under_a_full_pipe_loses_nothing() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let ((producer, src), (dst, consumer)) = (narrow_tcp_pair(), unix_pair());
            // Far less than is in the pipe, so that a blocking call could not finish.
            let socket = dst.downcast_ref::<UnixConn>().unwrap();
            socket.set_write_buffer(4096).unwrap();
            blocked(move || producer.write(&noise(PLENTY)));
            let to = dst.clone();
            let copy = blocked(move || io::copy(&to, &src));
            make_blocking_through_a_duplicate(socket);
            drop(dst);
            // On the one worker, this could not run if the copy blocked it.
            assert_same(&read_to_end(&consumer), &noise(PLENTY));
            assert_eq!(copy.join().unwrap().unwrap(), PLENTY as u64);
        });
    });
}
