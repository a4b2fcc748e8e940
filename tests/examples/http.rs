//! The `http` example.

use std::io::{Write, read_to_string};

use gonet::context::Context;
use gonet::http::{self, Client, Method, Request, Server};
use gonet::sync::Chan;
use gonet::{go, net};
use tungstenite::Message;

use crate::common::{tcp_listener, watchdog};
use crate::program::Program;

fn call(method: Method, url: &str, body: impl Into<http::Body>) -> (u16, String) {
    let mut response = Client::new()
        .send(Request::new(method, url, body).unwrap())
        .unwrap();
    (
        response.status().as_u16(),
        read_to_string(response.body()).unwrap(),
    )
}

/// The example in front of an upstream, which reports the context of each request and answers with
/// its id once `answer` is closed.
fn with_upstream(answer: &Chan<()>) -> (Program, Chan<Context>) {
    let (listener, arrivals, answer) = (tcp_listener(), Chan::new(8), answer.clone());
    let program = Program::serve("http", &[&format!("http://{}/", listener.addr())]);
    let report = arrivals.clone();
    let upstream = Server::new(http::handler_func(move |w, r| {
        report.send(r.context().clone()).unwrap();
        answer.recv();
        Ok(w.write_all(r.headers()["x-request-id"].as_bytes())?)
    }));
    go(move || upstream.serve(listener));
    (program, arrivals)
}

#[test]
fn notes_are_kept_as_json_and_each_request_is_logged_with_its_id() {
    watchdog(|| {
        let program = Program::serve("http", &[]);
        let notes = format!("http://{}/notes", program.address());
        let (first, note) = (format!("{notes}/1"), "{\"id\":1,\"text\":\"hi\"}\n");
        assert_eq!(
            call(Method::POST, &notes, r#"{"text": "hi"}"#),
            (201, note.into())
        );
        assert_eq!(call(Method::GET, &first, ""), (200, note.into()));
        assert_eq!(call(Method::DELETE, &first, "").0, 204);
        assert_eq!(call(Method::GET, &first, "").0, 404);
        assert_eq!(call(Method::PUT, &first, "").0, 405);
        assert_eq!(call(Method::POST, &notes, "{").0, 400);
        assert_eq!(call(Method::POST, &notes, " ".repeat(5000)).0, 413);
        program.await_output("request{id=3 method=DELETE path=\"/notes/1\"}: served status=204");
    });
}

#[test]
fn a_client_that_leaves_ends_the_call_upstream() {
    watchdog(|| {
        let answer = Chan::new(0);
        let (program, arrivals) = with_upstream(&answer);
        let conn = net::dial("tcp", &program.address()).unwrap();
        conn.write(b"GET /upstream HTTP/1.1\r\nHost: test\r\n\r\n")
            .unwrap();
        let upstream_request = arrivals.recv().unwrap();
        conn.close().unwrap();
        upstream_request.done().recv();
        program.await_output("context canceled");
        answer.close();
    });
}

#[test]
fn sigterm_finishes_the_requests_and_closes_the_websockets() {
    watchdog(|| {
        let answer = Chan::new(0);
        let (program, arrivals) = with_upstream(&answer);
        let address = program.address();
        let conn = net::dial("tcp", &address).unwrap();
        let (mut socket, _) = tungstenite::client(format!("ws://{address}/socket"), conn).unwrap();
        socket.send(Message::text("ping")).unwrap();
        assert_eq!(socket.read().unwrap(), Message::text("ping"));
        let pending = go(move || call(Method::GET, &format!("http://{address}/upstream"), ""));
        arrivals.recv();

        program.signal(libc::SIGTERM);
        assert!(socket.read().unwrap().is_close());
        answer.close();
        assert_eq!(pending.join().unwrap(), (200, "2".into()));
        program.wait().assert_success().assert_stderr_has("drained");
    });
}
