//! The servers outlive a shortage of stacks.

use gonet::net::{self, DynConn};
use gonet::time;

use crate::common::{Child, emulated, eventually, ms, skip};
use crate::program::Program;

/// Whether the server answers a line.
fn is_served(conn: &DynConn) -> bool {
    conn.set_deadline(time::from_now(ms(1000))).unwrap();
    matches!(conn.write(b"hi\n").and_then(|_| conn.read(&mut [0])), Ok(1))
}

#[test]
fn a_server_that_runs_out_of_stacks_refuses_clients_and_recovers() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        let upstream = Program::serve("echo", &[]);
        let servers = [
            ("chat", None),
            ("echo", None),
            ("proxy", Some(upstream.address())),
        ];
        for (name, argument) in servers {
            let server = Program::serve(name, argument.as_deref().as_slice());
            let address = server.address();
            let dial = move || net::dial("tcp", &address).unwrap();
            assert!(is_served(&dial()));
            server.limit_address_space(64);
            let crowd = Vec::from_iter((0..150).map(|_| dial()).inspect(|c| _ = is_served(c)));
            server.await_output("no room for a stack");
            drop(crowd);
            eventually("it serves again", || is_served(&dial()));
        }
    });
}

#[cfg(all(feature = "http", feature = "signal"))]
#[test]
fn the_http_example_serves_again_after_its_handlers_have_taken_every_stack() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        let server = Program::serve("http", &[]);
        let address = server.address();
        let send = move |request: &str| {
            let conn = net::dial("tcp", &address).unwrap();
            conn.set_deadline(time::from_now(ms(1000))).unwrap();
            conn.write(request.as_bytes()).unwrap();
            conn
        };
        let answers = || {
            let mut status = [0; 12];
            let conn = send("GET /notes/1 HTTP/1.1\r\nHost: test\r\n\r\n");
            conn.read(&mut status).is_ok() && &status == b"HTTP/1.1 404"
        };
        assert!(answers());
        server.limit_address_space(64);
        // Each handler waits for a body that never comes.
        let unfinished = "POST /notes HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n";
        let crowd = Vec::from_iter((0..150).map(|_| send(unfinished)));
        server.await_output("no room for a stack");
        drop(crowd);
        eventually("it serves again", answers);
    });
}
