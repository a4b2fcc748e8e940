//! `io::join`. Its conn passes `nettest` in `conformance`.

use std::io::{BufWriter, Read, empty, sink};
use std::panic;

use gonet::io::{self, Join};
use gonet::net::{Addr, Error};
use gonet::num_goroutine;
use gonet::time::from_now;

use crate::common::{Child, blocked, eventually, from_both, in_child, ms, spawn};

#[test]
fn a_reader_that_blocks_its_thread_holds_up_neither_a_deadline_nor_the_worker() {
    Child::new().workers(1).run(|| {
        let (reader, writer) = std::io::pipe().unwrap();
        let conn = io::join(reader, BufWriter::new(writer)).unwrap();
        let echoed = gonet::go(move || {
            conn.set_read_deadline(from_now(ms(10)))?;
            assert!(conn.read(&mut [0]).unwrap_err().is_timeout());
            conn.set_read_deadline(None)?;
            conn.write(b"flushed")?;
            io::read_full(&conn, &mut [0; 7])
        });
        assert_eq!(echoed.join().unwrap().unwrap(), 7);
    });
}

#[test]
fn the_readers_error_or_panic_comes_after_its_data() {
    struct Failing(bool);
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            match self.0 {
                true => panic::resume_unwind(Box::new(())),
                false => Err(std::io::Error::other("bad sector")),
            }
        }
    }

    from_both(|| {
        for (panics, text) in [(false, "bad sector"), (true, "a joined stream panicked")] {
            let conn = io::join(b"data".chain(Failing(panics)), sink()).unwrap();
            assert_eq!(conn.read(&mut [0; 16]).unwrap(), 4);
            assert_eq!(conn.read(&mut [0; 16]).unwrap_err().to_string(), text);
        }
    });
}

#[test]
fn the_writers_error_is_returned_once_by_a_later_write_or_else_by_the_close() {
    let failing = || {
        let (reader, writer) = io::pipe();
        reader.close_with_error(Error::other("disk full"));
        io::join(empty(), writer).unwrap()
    };
    from_both(move || {
        let conn = failing();
        let error = conn.write(&vec![0; 1 << 20]).unwrap_err();
        assert_eq!(error.to_string(), "disk full");
        conn.close().unwrap();

        let conn = failing();
        conn.write(b"lost").unwrap();
        assert_eq!(conn.close().unwrap_err().to_string(), "disk full");
    });
}

#[test]
fn a_close_waits_until_the_writer_has_all_the_data() {
    from_both(|| {
        let (reader, writer) = io::pipe();
        let conn = io::join(empty(), writer).unwrap();
        conn.write(b"last words").unwrap();
        let closing = blocked(move || conn.close());
        assert_eq!(std::io::read_to_string(reader).unwrap(), "last words");
        closing.join().unwrap().unwrap();
    });
}

#[test]
fn a_drop_delivers_the_data_and_leaves_no_goroutine() {
    in_child(|| {
        let ((inbound, _silent), (reader, outbound)) = (io::pipe(), io::pipe());
        let peer = Addr::Tcp(([127, 0, 0, 1], 7).into());
        let join = Join::new().own_threads(false).remote_addr(peer.clone());
        let conn = join.conn(inbound, outbound).unwrap();
        assert_eq!((conn.local_addr(), conn.remote_addr()), (Addr::Nil, peer));
        spawn(move || conn.write(b"last words"))
            .join()
            .unwrap()
            .unwrap();
        assert_eq!(std::io::read_to_string(reader).unwrap(), "last words");
        eventually("no goroutine is left", || num_goroutine() == 0);
    });
}
