//! Servers that are silent, broken or lying.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use gonet::net::DnsError;

use super::setup::{Etc, asking, lookup_v4};
use crate::common::{
    HOUR, LATE, blocked, eventually, from_both, in_child, ms, open_descriptors, watchdog,
};
use crate::fixtures::{background, dns_error, flags, ip};
use crate::server::Server;
use crate::wire::{A, AAAA, Query, REFUSED, RESPONSE, SERVFAIL, TRUNCATED, address, record, text};

type Script = fn(&Query) -> Vec<Vec<u8>>;

fn answer(query: &Query, addr: &str) -> Vec<u8> {
    query.reply(0, &[address(&query.name, addr)])
}

fn altered(query: &Query, change: fn(&mut Query)) -> Vec<u8> {
    let mut query = query.clone();
    change(&mut query);
    answer(&query, "127.6.6.6")
}

/// Appends an EDNS0 record with the high bits of a response code.
fn with_extended_code(mut reply: Vec<u8>, high_bits: u8) -> Vec<u8> {
    reply[11] = 1;
    reply.extend([0, 0, 41, 2, 0, high_bits, 0, 0, 0, 0, 0]);
    reply
}

fn failure_of(server: &Server, options: &str) -> DnsError {
    let etc = Etc::new().with("resolv.conf", options);
    dns_error(lookup_v4(&etc.asking(&[server]).build(), "a.test."))
}

#[test]
fn a_silent_server_is_asked_attempts_times_and_given_the_timeout_each_time() {
    from_both(|| {
        let server = Server::new(|_| vec![]);
        let etc = Etc::new().with("resolv.conf", "options attempts:3");
        let resolver = etc.asking(&[&server]).timeout(ms(40)).build();
        let start = Instant::now();
        let error = dns_error(lookup_v4(&resolver, "a.test."));
        assert!((ms(120)..LATE).contains(&start.elapsed()));
        assert_eq!(flags(&error), ["timeout", "temporary"]);
        assert!(
            error
                .reason()
                .ends_with(&format!("{}: i/o timeout", server.addr)),
            "{error}"
        );
        // Under load a try can run out of time before it has sent anything.
        assert!(server.queries().len() <= 3);
    });
}

#[test]
fn a_huge_timeout_is_no_limit() {
    watchdog(|| {
        let server = Server::new(|query| vec![answer(query, "127.0.0.2")]);
        for huge in [Duration::MAX, Duration::from_secs(u64::MAX / 10)] {
            let resolver = asking(&[&server]).timeout(huge).build();
            assert_eq!(lookup_v4(&resolver, "a.test.").unwrap(), [ip("127.0.0.2")]);
        }
    });
}

#[test]
fn a_silent_server_is_passed_over_for_the_next() {
    watchdog(|| {
        let silent = Server::new(|_| vec![]);
        let working = Server::new(|query| vec![answer(query, "127.0.0.2")]);
        let etc = Etc::new().with("resolv.conf", "options attempts:1000");
        let resolver = etc.asking(&[&silent, &working]).timeout(ms(100)).build();
        let start = Instant::now();
        assert_eq!(lookup_v4(&resolver, "a.test.").unwrap(), [ip("127.0.0.2")]);
        assert!(start.elapsed() >= ms(100));
    });
}

#[test]
fn a_cancelled_lookup_closes_its_sockets_and_asks_no_more() {
    in_child(|| {
        let silent = Server::new(|_| vec![]);
        let working = Server::new(|query| vec![answer(query, "127.0.0.2")]);
        lookup_v4(&asking(&[&working]).build(), "start.the.runtime.test.").unwrap();
        eventually("the first lookup ends", || gonet::num_goroutine() == 0);
        let descriptors = open_descriptors();

        let resolver = asking(&[&silent, &working]).timeout(HOUR).build();
        let (ctx, cancel) = background().with_cancel();
        let caller = blocked(move || resolver.lookup_host(&ctx, "a.test"));
        eventually("both families are asked for", || {
            silent.queries().len() == 2
        });
        cancel.cancel();
        assert!(caller.join().unwrap().unwrap_err().is_canceled());
        eventually("the lookup ends", || gonet::num_goroutine() == 0);
        assert_eq!(open_descriptors(), descriptors);
        assert_eq!((silent.queries().len(), working.queries().len()), (2, 1));
    });
}

#[test]
fn a_closed_port_is_a_temporary_failure() {
    watchdog(|| {
        // Connected elsewhere, it keeps the port and yet refuses the resolver's datagrams.
        let port = UdpSocket::bind("127.0.0.1:0").unwrap();
        let elsewhere = UdpSocket::bind("127.0.0.1:0").unwrap();
        port.connect(elsewhere.local_addr().unwrap()).unwrap();
        let resolver = asking(&[]).name_servers(port.local_addr()).build();
        let error = dns_error(lookup_v4(&resolver, "a.test."));
        assert!(
            error.reason().ends_with("read: connection refused"),
            "{error}"
        );
        assert_eq!(flags(&error), ["temporary"]);
    });
}

#[test]
fn datagrams_that_are_not_the_reply_are_ignored() {
    from_both(|| {
        let server = Server::new(|query| {
            let mut other_class = answer(query, "127.6.6.6");
            other_class[12 + query.name.len() + 4] = 3;
            vec![
                vec![],
                b"garbage".to_vec(),
                vec![0xff; 600],
                altered(query, |query| query.id ^= 1),
                altered(query, |query| query.name = "b.test.".into()),
                altered(query, |query| query.kind = AAAA),
                other_class,
                query.message(0, &[address(&query.name, "127.6.6.6")]),
                answer(query, "127.0.0.1"),
            ]
        });
        let found = lookup_v4(&asking(&[&server]).build(), "a.test.");
        assert_eq!(found.unwrap(), [ip("127.0.0.1")]);
        assert_eq!(server.queries().len(), 1);
    });
}

#[test]
fn a_reply_from_another_port_is_ignored() {
    watchdog(|| {
        let server = Server::new(|query| {
            let forger = UdpSocket::bind("127.0.0.1:0").unwrap();
            forger
                .send_to(&answer(query, "127.6.6.6"), query.client)
                .unwrap();
            vec![answer(query, "127.0.0.1")]
        });
        let found = lookup_v4(&asking(&[&server]).build(), "a.test.");
        assert_eq!(found.unwrap(), [ip("127.0.0.1")]);
    });
}

#[test]
fn a_reply_may_change_the_case_of_the_name_and_be_damaged_after_its_answers() {
    watchdog(|| {
        let server = Server::new(|query| {
            let mut reply = altered(query, |query| query.name.make_ascii_uppercase());
            reply[11] = 2;
            reply.extend(b"junk");
            vec![reply]
        });
        let found = lookup_v4(&asking(&[&server]).build(), "a.test.");
        assert_eq!(found.unwrap(), [ip("127.6.6.6")]);
    });
}

#[test]
fn a_bad_reply_is_named_and_makes_way_for_the_next_server() {
    const UNDECODABLE: &str = "cannot unmarshal DNS message";
    let cases: [(Script, &str, &[&str]); 7] = [
        (
            |q| vec![q.reply(SERVFAIL, &[])],
            "server misbehaving",
            &["temporary"],
        ),
        (|q| vec![q.reply(REFUSED, &[])], "server misbehaving", &[]),
        (
            |q| vec![with_extended_code(answer(q, "127.6.6.6"), 1)],
            "server misbehaving",
            &[],
        ),
        (|q| vec![q.message(RESPONSE, &[])], "lame referral", &[]),
        (
            |q| vec![q.reply(0, &[record(&q.name, A, vec![127, 0])])],
            UNDECODABLE,
            &[],
        ),
        (
            |q| vec![answer(q, "127.6.6.6")[..30].to_vec()],
            UNDECODABLE,
            &[],
        ),
        (
            |q| vec![with_owner_that_points_to_itself(q)],
            UNDECODABLE,
            &[],
        ),
    ];
    watchdog(move || {
        let working = Server::new(|query| vec![answer(query, "127.0.0.2")]);
        for (script, reason, expected_flags) in cases {
            let broken = Server::new(script);
            let error = failure_of(&broken, "options attempts:3");
            assert_eq!(
                error.to_string(),
                format!("lookup a.test. on {}: {reason}", broken.addr)
            );
            assert_eq!(flags(&error), expected_flags);
            assert_eq!(broken.queries().len(), 3);
            let found = lookup_v4(&asking(&[&broken, &working]).build(), "a.test.");
            assert_eq!(found.unwrap(), [ip("127.0.0.2")]);
        }
    });
}

fn with_owner_that_points_to_itself(query: &Query) -> Vec<u8> {
    let owner = query.reply(0, &[]).len();
    let mut reply = answer(query, "127.6.6.6");
    reply[owner + 1] = owner as u8;
    reply
}

#[test]
fn a_truncated_reply_is_fetched_again_over_tcp() {
    from_both(|| {
        let server = Server::new(|query| {
            if query.over_tcp {
                return vec![query.reply(TRUNCATED, &[address(&query.name, "127.0.0.1")])];
            }
            let whole = query.reply(TRUNCATED, &[address(&query.name, "127.6.6.6")]);
            vec![whole[..whole.len() - 3].to_vec()]
        });
        let found = lookup_v4(&asking(&[&server]).build(), "a.test.");
        assert_eq!(found.unwrap(), [ip("127.0.0.1")]);
        let over_tcp: Vec<_> = server
            .queries()
            .iter()
            .map(|query| query.over_tcp)
            .collect();
        assert_eq!(over_tcp, [false, true]);
    });
}

#[test]
fn a_datagram_over_the_announced_size_is_fetched_again_over_tcp() {
    watchdog(|| {
        let long = "x".repeat(250);
        for (records, queries) in [(4, 1), (5, 2), (240, 2)] {
            let server = Server::with_zone(vec![text("a.test.", &[&long]); records]);
            let found = asking(&[&server])
                .build()
                .lookup_txt(&background(), "a.test.");
            assert_eq!(found.unwrap(), vec![&*long; records]);
            assert_eq!(server.queries().len(), queries);
        }
    });
}

#[test]
fn on_tcp_anything_but_the_reply_is_an_error() {
    let cases: [(Script, &str); 4] = [
        (|q| vec![altered(q, |q| q.id ^= 1)], "invalid DNS response"),
        (
            |_| vec![b"garbage".to_vec()],
            "cannot unmarshal DNS message",
        ),
        (|_| vec![vec![]], "cannot unmarshal DNS message"),
        (|_| vec![], "unexpected EOF"),
    ];
    watchdog(move || {
        for (script, reason) in cases {
            let server = Server::new(script);
            assert_eq!(failure_of(&server, "options use-vc").reason(), reason);
            assert!(server.queries().iter().all(|query| query.over_tcp));
        }
    });
}
