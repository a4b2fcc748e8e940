//! Conns as std's `Read` and `Write`.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::time::Instant;

use gonet::net::{self, Conn};
use gonet::time::from_now;

use crate::common::{blocked, dial_to, from_both, ms, past, tcp, tcp_listener, tcp_pair, watchdog};
use crate::support::{BIG, read_to_end};

#[test]
fn every_form_of_a_conn_reads_and_writes() {
    fn echo_a_line(mut conn: impl Read + Write) {
        let mut line = String::new();
        BufReader::new(&mut conn).read_line(&mut line).unwrap();
        write!(conn, "{line}").and_then(|()| conn.flush()).unwrap();
    }
    from_both(|| {
        let listener = tcp_listener();
        let typed = listener.downcast_ref::<net::TcpListener>().unwrap();
        let forms: [&dyn Fn(); 5] = [
            &|| echo_a_line(listener.accept().unwrap()),
            &|| echo_a_line(&listener.accept().unwrap()),
            &|| echo_a_line(&*listener.accept().unwrap() as &dyn Conn),
            &|| echo_a_line(typed.accept_tcp().unwrap()),
            &|| echo_a_line(&typed.accept_tcp().unwrap()),
        ];
        for serve in forms {
            let client = dial_to(&listener);
            client.write(b"a line\n").unwrap();
            serve();
            assert_eq!(read_to_end(&client), b"a line\n");
        }
    });
}

#[test]
fn read_and_write_are_gonets_own_on_a_plain_binding_whatever_is_imported() {
    #[allow(unused_imports, reason = "that they change nothing is the point")]
    use gonet::net::PacketConn;

    watchdog(|| {
        let (handle, peer) = tcp_pair();
        let (concrete, boxed): (_, Box<dyn Conn>) = (tcp(&peer), Box::new(handle.clone()));
        let counts: [net::Result<usize>; 6] = [
            handle.write(b"a"),
            concrete.read(&mut [0]),
            concrete.write(b"bc"),
            handle.read(&mut [0]),
            boxed.read(&mut [0]),
            boxed.write(b"d"),
        ];
        assert_eq!(counts.map(Result::unwrap), [1, 1, 2, 1, 1, 1]);
    });
}

#[test]
fn a_write_that_is_stopped_midway_reports_its_progress_and_the_error_comes_next() {
    from_both(|| {
        let (mut conn, peer) = tcp_pair();
        let mut writer = conn.clone();
        let call = blocked(move || Write::write(&mut writer, &vec![0; BIG]));
        conn.set_write_deadline(Some(Instant::now())).unwrap();
        let sent = call.join().unwrap().unwrap();
        assert!((1..BIG).contains(&sent));
        assert_eq!(
            Write::write(&mut conn, b"x").unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        conn.close().unwrap();
        assert_eq!(read_to_end(&peer).len(), sent);
    });
}

#[test]
fn half_a_line_survives_a_timeout() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let (mut reader, mut line) = (BufReader::new(&conn), String::new());
        peer.write(b"half ").unwrap();
        reader.fill_buf().unwrap();
        conn.set_read_deadline(from_now(ms(10))).unwrap();
        assert_eq!(
            reader.read_line(&mut line).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        conn.set_read_deadline(None).unwrap();
        peer.write(b"a line\n").unwrap();
        reader.read_line(&mut line).unwrap();
        assert_eq!(line, "half a line\n");
    });
}

#[test]
fn stds_retrying_loops_end_at_a_deadline_a_cancel_and_a_close() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let read_exact = || net::Error::from((&conn).read_exact(&mut [0]).unwrap_err());
        let (ctx, cancel) = gonet::context::Context::background().with_cancel();
        cancel.cancel();
        assert!(ctx.run(read_exact).is_canceled());
        conn.set_deadline(past()).unwrap();
        assert!(read_exact().is_deadline_exceeded());
        conn.close().unwrap();
        assert!(read_exact().is_closed());
    });
}
