//! PUBLISH and SUBSCRIBE.

use super::{array, bulk, with_kv};
use crate::client::Client;
use crate::common::watchdog;
use crate::program::Program;

/// `count` is how many channels the client has afterwards.
pub(super) fn subscribe(c: &mut Client, channel: &str, count: usize) {
    let confirmation = format!("*3\r\n{}{}:{count}\r\n", bulk("subscribe"), bulk(channel));
    c.send(&array(&["SUBSCRIBE", channel]))
        .expect(&confirmation);
}

#[test]
fn a_message_reaches_each_subscriber_of_its_channel_once() {
    with_kv(|kv, publisher| {
        let (mut a, mut b) = (kv.connect(), kv.connect());
        subscribe(&mut a, "news", 1);
        subscribe(&mut a, "news", 1);
        subscribe(&mut b, "news", 1);
        subscribe(&mut b, "sport", 2);
        publisher.send("PUBLISH news one\r\nPUBLISH sport two\r\nPUBLISH art three\r\n");
        publisher.expect(":2\r\n:1\r\n:0\r\n");

        let news = array(&["message", "news", "one"]);
        assert_eq!(a.finish().rest(), news);
        b.expect(&news).expect(&array(&["message", "sport", "two"]));
        publisher.send("PUBLISH news four\r\n").expect(":1\r\n");
    });
}

#[test]
fn a_subscriber_can_only_ping_and_subscribe() {
    with_kv(|_, c| {
        subscribe(c, "news", 1);
        c.send("PING\r\n").expect(&array(&["pong", ""]));
        c.send("GET k\r\n").expect("-ERR Can't execute 'GET'");
    });
}

#[test]
fn a_client_has_a_limited_number_of_channels_with_limited_names() {
    with_kv(|_, c| {
        let refusal = "-ERR the limit is 1024 channels, with names of 1024 bytes\r\n";
        c.send(&array(&["SUBSCRIBE", &"x".repeat(1025)]))
            .expect(refusal);
        let names: Vec<_> = (1..1024).map(|n| n.to_string()).collect();
        c.send(&format!("SUBSCRIBE {}\r\n", names.join(" ")));
        while c.line() != ":1023" {}
        subscribe(c, "last", 1024);
        c.send("SUBSCRIBE more\r\n").expect(refusal);
        subscribe(c, "last", 1024);
    });
}

#[test]
fn a_slow_subscriber_is_dropped_and_holds_up_nobody() {
    with_kv(|kv, publisher| {
        let (mut slow, mut keen) = (kv.connect(), kv.connect());
        subscribe(&mut slow, "news", 1);
        subscribe(&mut keen, "news", 1);
        let text = "x".repeat(500_000);
        let delivered_to_both = (0..400).take_while(|_| {
            let receivers = publisher.send(&array(&["PUBLISH", "news", &text])).line();
            keen.expect(&array(&["message", "news", &text]));
            receivers == ":2"
        });
        assert!((16..400).contains(&delivered_to_both.count()));
        kv.await_output(&format!("dropped {}", slow.conn.local_addr()));
        slow.expect_dropped();
    });
}

#[test]
fn a_subscriber_may_stay_idle() {
    watchdog(|| {
        let kv = Program::serve("kv", &["2"]);
        let mut subscriber = kv.connect();
        subscribe(&mut subscriber, "news", 1);
        kv.connect().expect_dropped();
        subscribe(&mut subscriber, "sport", 2);
    });
}
