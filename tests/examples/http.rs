//! The `http` example.

use crate::common::watchdog;
use crate::program::Program;

const GREETING_HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n";

#[test]
fn pipelined_requests_share_a_conn_until_one_asks_to_close() {
    watchdog(|| {
        let server = Program::serve("http", &[]);
        let mut c = server.connect();
        c.send("GET /?q HTTP/1.1\r\n\r\nHEAD / HTTP/1.1\r\n\r\nPOST /ec");
        c.expect(GREETING_HEAD)
            .expect("Hello from gonet\n")
            .expect(GREETING_HEAD);
        c.send("ho HTTP/1.1\r\ncontent-length: 2\r\nExpect: 100-continue\r\n\r\n");
        c.expect("HTTP/1.1 100 Continue\r\n\r\n");
        c.send("hiGET /nowhere HTTP/1.1\r\nConnection: TE, Close\r\n\r\n");
        c.expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi");
        let last = c.rest();
        assert!(last.starts_with("HTTP/1.1 404 ") && last.contains("Connection: close\r\n"));
    });
}

#[test]
fn a_request_that_is_malformed_or_too_large_is_refused_with_its_status() {
    watchdog(|| {
        let server = Program::serve("http", &[]);
        for (fields, status) in [
            ("no colon\r\n", 400),
            ("Content-Length: -1\r\n", 400),
            ("Content-Length: 1\r\nContent-Length: 2\r\n", 400),
            ("Transfer-Encoding: chunked\r\n", 411),
            ("Content-Length: 1048577\r\n", 413),
            (&"A: b\r\n".repeat(65), 431),
            (&format!("A: {}\r\n", "b".repeat(100_000)), 431),
        ] {
            let request = format!("POST /echo HTTP/1.1\r\n{fields}\r\n");
            let response = server.connect().send(&request).rest();
            let status_line = format!("HTTP/1.1 {status} ");
            assert!(
                response.starts_with(&status_line),
                "{response} for {fields:.50}"
            );
        }
    });
}
