//! `io::copy_bidirectional`.

use gonet::context::Context;
use gonet::io;
use gonet::net::{self, Conn, DynConn};

use crate::common::{blocked, from_both, past, spawn, tcp_pair};
use crate::support::*;

#[test]
fn a_half_close_is_passed_on_while_the_reply_still_comes() {
    from_both(|| {
        for pair in STREAMS {
            let ((client, front), (back, server)) = (pair(), pair());
            let proxy = spawn(move || io::copy_bidirectional(&front, &back));
            client.write(b"request").unwrap();
            client.close_write().unwrap();
            assert_eq!(read_to_end(&server), b"request");
            produce(server, 500_000);
            assert_same(&read_to_end(&client), &noise(500_000));
            assert_eq!(proxy.join().unwrap().unwrap(), (7, 500_000));
        }
    });
}

#[test]
fn a_conn_with_no_half_close_is_closed_instead() {
    from_both(|| {
        let ((client, front), (back, server)) = (tcp_pair(), net::pipe());
        let proxy = spawn(move || io::copy_bidirectional(&front, &back));
        client.write(b"request").unwrap();
        client.close_write().unwrap();
        assert_eq!(read_to_end(&server), b"request");
        assert_eq!(proxy.join().unwrap().unwrap(), (7, 0));
    });
}

#[test]
fn a_failure_either_way_ends_both_and_is_the_error() {
    from_both(|| {
        for failing in 0..2 {
            let ((client, front), (back, server)) = (tcp_pair(), tcp_pair());
            let ends = [front.clone(), back.clone()];
            let proxy = spawn(move || io::copy_bidirectional(&front, &back));
            for (from, to) in [(&client, &server), (&server, &client)] {
                from.write(b"abc").unwrap();
                io::read_full(to, &mut [0; 3]).unwrap();
            }
            ends[failing].set_read_deadline(past()).unwrap();
            let error = proxy.join().unwrap().unwrap_err();
            assert!(error.is_timeout(), "{error}");
            assert_eq!(error.bytes_transferred(), 6);
            assert!(ends.iter().all(|end| end.close().unwrap_err().is_closed()));
        }
    });
}

#[test]
fn a_context_ends_the_way_that_is_left() {
    from_both(|| {
        let ((client, front), (back, server)) = (small_pipe(), small_pipe());
        let (ctx, cancel) = Context::background().with_cancel();
        client.close_write().unwrap();
        let proxy = blocked(move || ctx.run(|| io::copy_bidirectional(&front, &back)));
        assert_eq!(read_to_end(&server), b"");
        cancel.cancel();
        assert!(proxy.join().unwrap().unwrap_err().is_canceled());
    });
}

#[test]
fn a_panic_either_way_reaches_the_caller() {
    struct Exploding(DynConn);
    impl Conn for Exploding {
        gonet::embed!(Conn from self.0, except read);

        fn read(&self, _: &mut [u8]) -> net::Result<usize> {
            std::panic::resume_unwind(Box::new("boom"))
        }
    }

    from_both(|| {
        for first in 0..2 {
            let ((_client, front), (back, _server)) = (small_pipe(), small_pipe());
            let ends = [DynConn::new(Exploding(front)), back];
            let proxy = spawn(move || io::copy_bidirectional(&ends[first], &ends[1 - first]));
            assert_eq!(proxy.join().unwrap_err().downcast_ref(), Some(&"boom"));
        }
    });
}
