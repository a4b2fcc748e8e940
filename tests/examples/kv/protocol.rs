//! How requests are read.

use super::{array, bulk, with_kv};

const TOO_LARGE: &str = "the request is over 1048576 bytes";

#[test]
fn pipelined_requests_are_answered_in_order() {
    with_kv(|_, c| {
        let numbers = || (0..5000).map(|n| n.to_string());
        c.send(&numbers().map(|n| array(&["ECHO", &n])).collect::<String>());
        let replies: String = numbers().map(|n| bulk(&n)).collect();
        assert_eq!(c.finish().rest(), replies);
    });
}

#[test]
fn a_reply_does_not_wait_for_the_rest_of_the_next_request() {
    with_kv(|_, c| {
        let request = array(&["ECHO", "hello"]);
        for cut in 1..request.len() {
            let (start, rest) = request.split_at(cut);
            c.send(&format!("PING\r\n{start}")).expect("+PONG\r\n");
            c.send(rest).expect(&bulk("hello"));
        }
    });
}

#[test]
fn a_pipeline_with_more_replies_than_can_be_queued_loses_none() {
    with_kv(|_, c| {
        let value = "v".repeat(1_000_000);
        c.send(&array(&["SET", "k", &value])).expect("+OK\r\n");
        c.send(&"GET k\r\n".repeat(40));
        for _ in 0..40 {
            c.expect(&bulk(&value));
        }
    });
}

#[test]
fn inline_commands_work_as_people_type_them() {
    with_kv(|_, c| {
        for (typed, echoed) in [
            ("echo plain\n", "plain"),
            ("\r\n\n*0\r\n  Echo \t spaced  \r\n", "spaced"),
            ("ECHO \"two words\"\r\n", "two words"),
            ("ECHO 'a \"quote\"'\r\n", "a \"quote\""),
            ("ECHO \"\"\r\n", ""),
            ("PING hello\r\n", "hello"),
        ] {
            c.send(typed).expect(&bulk(echoed));
        }
    });
}

#[test]
fn a_malformed_request_gets_an_error_after_earlier_replies_and_ends_the_conn() {
    with_kv(|kv, _| {
        for (request, reason) in [
            ("*x\r\n", "invalid multibulk length"),
            ("*99999999999999999999\r\n", "invalid multibulk length"),
            ("*1\r\n:1\r\n", "expected '$'"),
            ("*1\r\n$-1\r\n", "invalid bulk length"),
            (
                "*1\r\n$2\r\nPING\r\n",
                "a bulk string does not match its length",
            ),
            (
                "*1\r\n$5\r\nPING\r\n",
                "a bulk string does not match its length",
            ),
            ("ECHO \"open\r\n", "unbalanced quotes in request"),
            ("ECHO 'a'b\r\n", "unbalanced quotes in request"),
            ("*1\r\n$18446744073709551615\r\n", TOO_LARGE),
        ] {
            let replies = kv
                .connect()
                .send(&format!("PING\r\n{request}PING\r\n"))
                .rest();
            let expected = format!("+PONG\r\n-ERR Protocol error: {reason}\r\n");
            assert_eq!(replies, expected, "for {request:?}");
        }
    });
}

#[test]
fn a_request_may_reach_the_limit_but_not_pass_it() {
    with_kv(|kv, c| {
        let echo = |len| array(&["ECHO", &"x".repeat(len)]);
        let longest = (1 << 20) - (echo(1_000_000).len() - 1_000_000);
        c.send(&echo(longest)).expect(&bulk(&"x".repeat(longest)));

        let (one_line, many_words) = ("x".repeat(1_100_000), array(&[""; 180_000]));
        for request in [echo(longest + 1), one_line, many_words] {
            let reply = kv.connect().send(&request).rest();
            assert_eq!(reply, format!("-ERR Protocol error: {TOO_LARGE}\r\n"));
        }
    });
}

#[test]
fn a_request_that_is_cut_short_is_not_executed() {
    with_kv(|kv, c| {
        for request in ["SET k val", "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5\r\nval"] {
            kv.connect().send(request).finish().expect_dropped();
            c.send("GET k\r\n").expect("$-1\r\n");
        }
    });
}
