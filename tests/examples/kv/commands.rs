//! What the commands answer.

use super::{array, bulk, with_kv};

#[test]
fn a_value_is_shared_between_clients_until_it_is_deleted() {
    with_kv(|kv, c| {
        let value = "line\r\nbreak\0";
        c.send(&array(&["SET", "k", value])).expect("+OK\r\n");
        kv.connect().send("GET k\r\n").expect(&bulk(value));
        c.send("DEL k k missing\r\n").expect(":1\r\n");
        c.send("GET k\r\n").expect("$-1\r\n");
    });
}

#[test]
fn incr_refuses_text_and_overflow_and_leaves_the_value() {
    with_kv(|_, c| {
        c.send("INCR new\r\n").expect(":1\r\n");
        c.send("SET n -1\r\nINCR n\r\n").expect("+OK\r\n:0\r\n");
        for (value, error) in [
            (
                "9223372036854775807",
                "increment or decrement would overflow",
            ),
            (
                "9223372036854775808",
                "value is not an integer or out of range",
            ),
            ("one", "value is not an integer or out of range"),
        ] {
            c.send(&format!("SET n {value}\r\nINCR n\r\nGET n\r\n"));
            c.expect(&format!("+OK\r\n-ERR {error}\r\n{}", bulk(value)));
        }
    });
}

#[test]
fn no_increment_is_lost_between_clients() {
    with_kv(|kv, c| {
        let mut others = [(); 8].map(|()| kv.connect());
        for other in &mut others {
            other.send(&"INCR n\r\n".repeat(500)).finish();
        }
        for other in &mut others {
            assert_eq!(other.rest().lines().count(), 500);
        }
        c.send("GET n\r\n").expect(&bulk("4000"));
    });
}

#[test]
fn a_wrong_command_gets_one_line_of_error_and_the_client_stays() {
    with_kv(|_, c| {
        for (request, error) in [
            (&["FLUSHALL"][..], "unknown command 'FLUSHALL'"),
            (&["a\r\n+OK"], "unknown command 'a\\r\\n+OK'"),
            (&["get"], "wrong number of arguments for 'get' command"),
            (&["SET", "k", "v", "EX", "1"], "SET takes no options"),
        ] {
            c.send(&array(request)).expect(&format!("-ERR {error}\r\n"));
        }
        c.send("GET k\r\n").expect("$-1\r\n");
    });
}

#[test]
fn a_full_store_refuses_more_until_something_is_deleted() {
    with_kv(|_, c| {
        let value = "v".repeat(1_000_000);
        let mut set = |key: usize| c.send(&array(&["SET", &key.to_string(), &value])).line();
        for key in 0..67 {
            assert_eq!(set(key), "+OK");
        }
        assert!(set(67).starts_with("-OOM "));
        assert_eq!(set(0), "+OK", "a replacement takes no more room");
        c.send("DEL 0\r\n").expect(":1\r\n");
        c.send(&array(&["SET", "67", &value])).expect("+OK\r\n");
    });
}
