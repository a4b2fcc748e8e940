//! gonet's own conns pass `nettest`.

use gonet::net::{self, Conn, DynConn, PipeListener};
use gonet::nettest::{self, Check, Suite};
use gonet::time;

use crate::common::{ms, on_goroutine, tcp_pair};
use crate::support::{Inverting, small_pipe};

fn every_check() -> Suite {
    Suite::new().include(Check::ContextRun)
}

#[test]
fn tcp_conforms() {
    every_check().test(|| Ok(tcp_pair()));
}

#[test]
fn the_pipe_conforms() {
    every_check().test(|| Ok(net::pipe()));
}

#[test]
fn the_buffered_pipe_conforms() {
    every_check().test(|| Ok(small_pipe()));
}

#[test]
fn a_wrapper_conforms() {
    every_check().test(|| {
        let (a, b) = small_pipe();
        Ok((Inverting::wrap(a).0, Inverting::wrap(b).0))
    });
}

#[test]
fn the_suite_runs_from_a_goroutine_on_conns_that_buffer_without_limit() {
    on_goroutine(|| {
        let listener = PipeListener::new(usize::MAX);
        nettest::test_conn(|| Ok((listener.dial()?, listener.accept()?)));
    });
}

#[test]
fn a_slow_conn_may_do_without_half_close() {
    struct Slow(DynConn);

    impl Conn for Slow {
        gonet::embed!(Conn from self.0, except read, close, close_write);

        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            time::sleep(ms(5));
            self.0.read(buf)
        }

        // The check is still under way when the read is made.
        fn close(&self) -> net::Result<()> {
            let closed = self.0.close();
            time::sleep(ms(50));
            closed
        }
    }

    Suite::new().only(Check::HalfClose).test(|| {
        let (a, b) = small_pipe();
        Ok((Slow(a), Slow(b)))
    });
}

#[test]
fn a_conn_of_a_reader_and_a_writer_conforms() {
    for own_threads in [true, false] {
        let join = gonet::io::Join::new().own_threads(own_threads);
        every_check().test(|| {
            let (there, back) = (gonet::io::pipe(), gonet::io::pipe());
            Ok((join.conn(back.0, there.1)?, join.conn(there.0, back.1)?))
        });
    }
}

#[test]
fn socket_and_pipe_listeners_conform() {
    let suite = Suite::new().include(Check::ListenerContextRun);
    for (network, address) in [("tcp", "127.0.0.1:0"), ("unix", "")] {
        suite.test_listener(|| {
            let listener = net::listen(network, address)?;
            let address = listener.addr().to_string();
            Ok((listener, move || net::dial(network, &address), || ()))
        });
    }
    suite.test_listener(|| {
        let listener = PipeListener::new(64);
        Ok((listener.clone(), move || listener.dial(), || ()))
    });
}
