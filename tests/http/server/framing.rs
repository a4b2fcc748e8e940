//! HTTP/1 as bytes: pipelining, HTTP/1.0, and what is refused.

use std::io::Write;

use gonet::http::{self, Server};

use super::peer::Protocol::Http2;
use super::support::{echo, for_both, hello, serve, start};
use crate::common::watchdog;

fn statuses(replies: &str) -> Vec<&str> {
    let starts = replies.match_indices("HTTP/1.");
    starts.map(|(at, _)| &replies[at + 9..at + 12]).collect()
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    watchdog(|| {
        let server = serve(|w, r| {
            write!(w, "[{}]", r.uri().path())?;
            if r.query_value("echo").is_some() {
                echo(w, r)
            } else {
                Ok(())
            }
        });
        let mut requests = String::new();
        for i in 0..300 {
            requests += &match i % 3 {
                0 => format!("GET /{i} HTTP/1.1\r\nHost: a\r\n\r\n"),
                1 => {
                    format!("POST /{i}?echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab\r\n")
                }
                _ => format!("POST /{i} HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\n[x]"),
            };
        }
        let replies = server.exchange(requests + "nonsense\r\n\r\n");
        let paths = replies
            .split("[/")
            .skip(1)
            .map(|it| it.split_once(']').unwrap().0);
        assert!(paths.eq((0..300).map(|i| i.to_string())), "{replies}");
        assert_eq!(replies.matches("]ab").count(), 100);
        assert_eq!(statuses(&replies).last(), Some(&"400"));
    });
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    watchdog(|| {
        let server = serve(echo);
        let conn = server.dial();
        let requests = "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi\
                        PUT /\"é\" HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: Chunked\r\n\r\n\
                        0A ;x=y\r\n0123456789\r\n1\r\n!\r\n0\r\nX: y\r\n\r\n\
                        GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
        for byte in requests.bytes() {
            conn.write(&[byte]).unwrap();
            std::thread::yield_now();
        }
        let replies = std::io::read_to_string(conn).unwrap();
        assert_eq!(statuses(&replies), ["200"; 3]);
        assert!(replies.contains("\r\n\r\n0123456789!HTTP"), "{replies}");
    });
}

#[test]
fn http_1_0_keeps_a_conn_only_on_request_and_with_a_length() {
    watchdog(|| {
        let server = serve(|w, r| {
            hello(w, r)?;
            if r.uri().path() == "/flushed" {
                Ok(w.flush()?)
            } else {
                Ok(())
            }
        });
        let keep = |path| format!("GET {path} HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
        let replies = server.exchange(keep("/") + &keep("/flushed") + &keep("/"));
        let [_, first, second] = replies.split("HTTP/1.0 200").collect::<Vec<_>>()[..] else {
            panic!("{replies}");
        };
        assert!(first.contains("Connection: keep-alive\r\n"), "{first}");
        assert!(second.contains("Connection: close\r\n") && second.ends_with("\r\n\r\nhello"));
    });
}

#[test]
fn a_malformed_request_is_refused_and_ends_the_conn() {
    watchdog(|| {
        let server = serve(hello);
        let many_fields = "X: y\r\n".repeat(101);
        let large_field = format!("X: {}\r\n", "y".repeat(70_000));
        for (fields, status) in [
            ("", "400"),
            ("Host: a\r\nHost: b\r\n", "400"),
            ("Host: a/b\r\n", "400"),
            ("Host : a\r\n", "400"),
            ("Host: a\r\nX: folded\r\n line\r\n", "400"),
            (
                "Host: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
                "400",
            ),
            ("Host: a\r\nContent-Length: -1\r\n", "400"),
            ("Host: a\r\nContent-Length: +1\r\n", "400"),
            ("Host: a\r\nContent-Length: 1, 1\r\n", "400"),
            ("Host: a\r\nContent-Length: \r\n", "400"),
            ("Host: a\r\nContent-Length: a\r\n", "400"),
            ("Host: a\r\nContent-Length: 9223372036854775808\r\n", "400"),
            ("Host: a\r\nTransfer-Encoding: \r\n", "400"),
            ("Host: a\r\nTransfer-Encoding: identity\r\n", "400"),
            ("Host: a\r\nTransfer-Encoding: chunked, chunked\r\n", "501"),
            ("Host: a\r\nTransfer-Encoding: chunked, gzip\r\n", "400"),
            ("Host: a\r\nTransfer-Encoding: gzip, chunked\r\n", "501"),
            ("Host: a\r\nExpect: miracles\r\n", "417"),
            (&many_fields, "431"),
            (&large_field, "431"),
        ] {
            let next = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
            let replies = server.exchange(format!("POST / HTTP/1.1\r\n{fields}\r\n{next}"));
            assert_eq!(statuses(&replies), [status], "{fields:.80}");
        }
        assert_eq!(
            statuses(&server.exchange("GET a HTTP/1.1\r\nHost: a\r\n\r\n")),
            ["400"]
        );
        let chunked_1_0 = "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
        assert_eq!(statuses(&server.exchange(chunked_1_0)), ["400"]);
    });
}

#[test]
fn nothing_follows_a_body_whose_end_is_in_doubt() {
    watchdog(|| {
        let head = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n";
        let next = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
        for (server, malformed) in [(serve(echo), "400"), (serve(hello), "200")] {
            let both = server.exchange(format!("{head}Content-Length: 3\r\n\r\n0\r\n\r\n{next}"));
            assert_eq!(statuses(&both), ["200"]);
            let long_line = format!("1;{}\r\nx\r\n", "e".repeat(5000));
            let many_extensions = format!("1;{}\r\nx\r\n", "e".repeat(1000)).repeat(20);
            let large_trailer = format!("0\r\nX: {}\r\n\r\n", "y".repeat(20_000));
            for chunks in [
                "zz\r\n",
                "\r\n\r\n",
                "+1\r\nx\r\n",
                " 1\r\nx\r\n",
                "0x1\r\nx\r\n",
                "1\nx\r\n",
                "1;a\nb\r\nx\r\n",
                "1;a\rb\r\nx\r\n",
                "1\r\nx\n",
                "2\r\ntoo long\r\n",
                "8000000000000000\r\n",
                "fffffffffffffffff\r\n",
                "0\r\n\n",
                "0\r\nX: y\n\r\n",
                "0\r\nnot a field\r\n\r\n",
                &long_line,
                &many_extensions,
                &large_trailer,
            ] {
                let replies = server.exchange(format!("{head}\r\n{chunks}0\r\n\r\n{next}"));
                assert_eq!(statuses(&replies), [malformed], "{chunks:.40?}");
            }
        }
    });
}

#[test]
fn the_limits_on_a_head_can_be_moved() {
    watchdog(|| {
        let server = start(
            Server::new(hello)
                .max_header_bytes(300_000)
                .max_header_fields(300),
        );
        let status = |fields: String| {
            let reply = server.exchange(format!("GET / HTTP/1.0\r\n{fields}\r\n"));
            statuses(&reply).concat()
        };
        assert_eq!(
            status(format!("X: {}\r\n", "y".repeat(900)).repeat(300)),
            "200"
        );
        assert_eq!(status("X: y\r\n".repeat(301)), "431");
        assert_eq!(status(format!("X: {}\r\n", "y".repeat(300_000))), "431");
    });
}

#[test]
fn the_server_answers_options_for_itself() {
    watchdog(|| {
        let reply = serve(hello).exchange("OPTIONS * HTTP/1.0\r\n\r\n");
        assert!(
            reply.starts_with("HTTP/1.0 200 ") && reply.ends_with("\r\n\r\n"),
            "{reply}"
        );
    });
}

#[test]
fn a_handler_that_closes_the_conn_does_not_wait_for_the_body() {
    watchdog(|| {
        let closing = http::handler_func(|w, r| {
            w.headers_mut().insert("connection", "close".try_into()?);
            hello(w, r)
        });
        let server = start(Server::new(closing).read_header_timeout(None));
        for version in ["1.1\r\nHost: a", "1.0\r\nConnection: keep-alive"] {
            let request = format!("PUT / HTTP/{version}\r\nContent-Length: 9\r\n\r\nhalf");
            let reply = server.exchange(request);
            assert!(reply.contains("\r\nConnection: close\r\n"), "{reply}");
            assert!(reply.ends_with("hello"), "{reply}");
        }
    });
}

#[test]
fn a_limit_of_zero_is_the_default() {
    for_both(|protocol| {
        let server = Server::new(hello).max_header_bytes(0).max_header_fields(0);
        let server = start(server.max_concurrent_streams(0));
        let mut peer = server.connect(protocol);
        assert_eq!(peer.get("/").response().0, 200);
        let mut large = peer.request("GET", "/", &[("x", &"y".repeat(70_000))]);
        assert_eq!(large.head().status, 431);
    });
}

#[test]
fn a_target_with_bytes_that_should_have_been_escaped_is_served() {
    watchdog(|| {
        let server = serve(|w, r| Ok(write!(w, "{}", r.uri())?));
        for (sent, seen) in [
            (&br#"/?q={"a":1}"#[..], "/?q={%22a%22:1}"),
            (b"/?q=a>1&r=%3C<", "/?q=a%3E1&r=%3C%3C"),
            (b"/`Ren\xe9`?v=Ren\xe9", "/%60Ren%E9%60?v=Ren%E9"),
            ("/René".as_bytes(), "/René"),
        ] {
            let reply = server.exchange([b"GET ", sent, b" HTTP/1.0\r\nX: <>\r\n\r\n"].concat());
            assert!(reply.ends_with(&format!("\r\n\r\n{seen}")), "{reply}");
        }
        for line in ["G\"T /<", "GET /\x01<", "GET /a <"] {
            let reply = server.exchange(format!("{line} HTTP/1.0\r\n\r\n"));
            assert_eq!(statuses(&reply), ["400"], "{line}");
        }
    });
}

#[test]
fn an_empty_expectation_and_a_repeated_length_are_accepted() {
    watchdog(|| {
        let length = "Content-Length: 2\r\n";
        let request = format!("PUT / HTTP/1.0\r\nExpect:\r\n{length}{length}\r\nhi");
        assert!(serve(echo).exchange(request).ends_with("\r\n\r\nhi"));
    });
}

#[test]
fn a_head_that_is_sent_before_a_long_body_has_been_read_says_that_the_conn_closes() {
    watchdog(|| {
        let server = serve(|w, _| Ok(w.flush()?));
        for framing in ["Content-Length: 1000000", "Transfer-Encoding: chunked"] {
            let reply = server.exchange(format!("PUT / HTTP/1.1\r\nHost: a\r\n{framing}\r\n\r\n"));
            assert!(reply.contains("\r\nConnection: close\r\n"), "{reply}");
        }
    });
}

#[test]
fn a_handlers_transfer_coding_is_declared_or_the_response_fails() {
    watchdog(|| {
        let server = serve(|w, r| {
            w.headers_mut().insert("transfer-encoding", "gzip".parse()?);
            hello(w, r)
        });
        let reply = server.exchange("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
        let codings = "\r\nTransfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n";
        assert!(
            reply.contains(codings) && !reply.contains("Content-"),
            "{reply}"
        );
        assert!(
            reply.ends_with("\r\n\r\n5\r\nhello\r\n0\r\n\r\n"),
            "{reply}"
        );

        assert_eq!(
            statuses(&server.exchange("GET / HTTP/1.0\r\n\r\n")),
            ["500"]
        );
        assert_eq!(server.get(Http2, "/").response().0, 500);
    });
}

#[test]
fn a_query_with_too_many_values_is_a_bad_request() {
    watchdog(|| {
        let server = serve(|_, r| r.query().map(drop));
        let reply = server.exchange(format!("GET /?{} HTTP/1.0\r\n\r\n", "a&".repeat(10_001)));
        assert_eq!(statuses(&reply), ["400"]);
    });
}
