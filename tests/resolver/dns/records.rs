//! Every type of record, and what queries look like.

use std::collections::HashSet;

use gonet::net::{Mx, Ns, Srv};

use super::setup::{Etc, asking, lookup_v4};
use crate::common::{from_both, has_ipv6, watchdog};
use crate::fixtures::{background, dns_error, flags, ip};
use crate::server::Server;
use crate::wire::{
    A, AAAA, AUTHENTIC_DATA, CNAME, MX, NS, PTR, RECURSION_DESIRED, SRV, TXT, address, pointer,
    record, text,
};

#[test]
fn each_family_is_asked_for_only_when_it_is_wanted() {
    from_both(|| {
        let server =
            Server::with_zone([address("a.test.", "127.0.0.1"), address("a.test.", "::1")]);
        let resolver = asking(&[&server]).build();
        let lookup = |network| {
            resolver
                .lookup_ip(&background(), network, "a.test.")
                .unwrap()
        };
        assert_eq!(lookup("ip4"), [ip("127.0.0.1")]);
        assert_eq!(lookup("ip6"), [ip("::1")]);
        let kinds: Vec<_> = server.queries().iter().map(|query| query.kind).collect();
        assert_eq!(kinds, [A, AAAA]);

        let mut best_first = ["127.0.0.1", "::1"].map(ip);
        if has_ipv6() {
            best_first.reverse();
        }
        assert_eq!(lookup("ip"), best_first);
    });
}

#[test]
fn a_chain_of_aliases_leads_to_the_addresses_and_the_canonical_name() {
    watchdog(|| {
        let server = Server::with_zone([
            pointer("www.test.", CNAME, &[], "cdn.test."),
            pointer("cdn.test.", CNAME, &[], "edge.test."),
            address("edge.test.", "127.0.0.3"),
            address("edge.test.", "127.0.0.2"),
            pointer("dangling.test.", CNAME, &[], "gone.test."),
        ]);
        let (resolver, ctx) = (asking(&[&server]).build(), background());
        let addrs = resolver.lookup_host(&ctx, "www.test").unwrap();
        assert_eq!(addrs, ["127.0.0.3", "127.0.0.2"].map(ip));
        let canonical = |host| resolver.lookup_cname(&ctx, host).unwrap();
        assert_eq!(canonical("www.test"), "edge.test.");
        assert_eq!(canonical("edge.test"), "edge.test.");
        assert_eq!(canonical("dangling.test"), "gone.test.");
        assert!(dns_error(resolver.lookup_host(&ctx, "dangling.test")).is_not_found());
    });
}

#[test]
fn a_loop_of_aliases_is_not_followed() {
    watchdog(|| {
        let there = pointer("a.test.", CNAME, &[], "b.test.");
        let aliases = [there, pointer("b.test.", CNAME, &[], "a.test.")];
        let server = Server::new(move |query| vec![query.reply(0, &aliases)]);
        assert!(dns_error(lookup_v4(&asking(&[&server]).build(), "a.test.")).is_not_found());
        assert_eq!(server.queries().len(), 1);
    });
}

#[test]
fn mail_and_name_servers_are_found() {
    watchdog(|| {
        let server = Server::with_zone([
            pointer("a.test.", MX, &[20], "backup.test."),
            pointer("a.test.", MX, &[10], "Mail.test."),
            pointer("a.test.", MX, &[5], "<script>.test."),
            pointer("a.test.", NS, &[], "ns.test."),
            pointer("nomail.test.", MX, &[0], "."),
        ]);
        let (resolver, ctx) = (asking(&[&server]).build(), background());
        let mx = |host: &str, pref| Mx {
            host: host.into(),
            pref,
        };
        let found = resolver.lookup_mx(&ctx, "a.test").unwrap();
        assert_eq!(found, [mx("Mail.test.", 10), mx("backup.test.", 20)]);
        assert_eq!(
            resolver.lookup_mx(&ctx, "nomail.test").unwrap(),
            [mx(".", 0)]
        );
        let host = "ns.test.".into();
        assert_eq!(resolver.lookup_ns(&ctx, "a.test").unwrap(), [Ns { host }]);
    });
}

#[test]
fn services_are_found_by_their_parts_or_by_their_whole_name() {
    watchdog(|| {
        let server = Server::with_zone([
            pointer("_sip._udp.a.test.", CNAME, &[], "_sip._udp.b.test."),
            pointer("_sip._udp.b.test.", SRV, &[2, 7, 5061], "second.test."),
            pointer("_sip._udp.b.test.", SRV, &[1, 3, 5060], "first.test."),
        ]);
        let (resolver, ctx) = (asking(&[&server]).build(), background());
        let found = resolver.lookup_srv(&ctx, "sip", "udp", "a.test").unwrap();
        let first = Srv {
            target: "first.test.".into(),
            port: 5060,
            priority: 1,
            weight: 3,
        };
        assert_eq!(
            (&*found.0, &found.1[0], found.1.len()),
            ("_sip._udp.b.test.", &first, 2)
        );
        assert_eq!(
            resolver
                .lookup_srv(&ctx, "", "", "_sip._udp.a.test")
                .unwrap(),
            found
        );
    });
}

#[test]
fn the_strings_of_one_text_record_are_joined() {
    watchdog(|| {
        let server = Server::with_zone([
            text("a.test.", &["v=spf1 ", "-all"]),
            text("a.test.", &["caf\u{e9}"]),
            text("a.test.", &[]),
            record("a.test.", TXT, vec![2, b'a', 0xff]),
        ]);
        let found = asking(&[&server])
            .build()
            .lookup_txt(&background(), "a.test");
        assert_eq!(
            found.unwrap(),
            ["v=spf1 -all", "caf\u{e9}", "", "a\u{fffd}"]
        );
    });
}

#[test]
fn addresses_of_both_families_are_looked_up_in_reverse() {
    watchdog(|| {
        let nibbles = format!("b.a.{}8.b.d.0.1.0.0.2.ip6.arpa.", "0.".repeat(22));
        let server = Server::with_zone([
            pointer("3.2.1.127.in-addr.arpa.", PTR, &[], "one.test."),
            pointer("3.2.1.127.in-addr.arpa.", PTR, &[], "two.test."),
            pointer(&nibbles, PTR, &[], "six.test."),
        ]);
        let resolver = asking(&[&server]).build();
        let names = |addr| resolver.lookup_addr(&background(), ip(addr));
        assert_eq!(names("127.1.2.3").unwrap(), ["one.test.", "two.test."]);
        assert_eq!(names("2001:db8::ab").unwrap(), ["six.test."]);
        assert_eq!(
            dns_error(names("127.0.0.9")).name(),
            "9.0.0.127.in-addr.arpa."
        );
    });
}

#[test]
fn the_root_can_be_asked_about() {
    watchdog(|| {
        let server = Server::with_zone([pointer(".", NS, &[], "root.test.")]);
        let found = asking(&[&server]).build().lookup_ns(&background(), ".");
        assert_eq!(found.unwrap()[0].host, "root.test.");
    });
}

#[test]
fn a_missing_name_or_type_is_not_found_and_no_other_server_is_asked() {
    watchdog(|| {
        let [first, second] = [(); 2].map(|()| Server::with_zone([text("a.test.", &["x"])]));
        let resolver = asking(&[&first, &second]).build();
        for host in ["missing.test.", "a.test."] {
            let error = dns_error(lookup_v4(&resolver, host));
            assert_eq!(
                error.to_string(),
                format!("lookup {host} on {}: no such host", first.addr)
            );
            assert_eq!(error.server(), Some(&*first.addr.to_string()));
            assert_eq!(flags(&error), ["not found"]);
        }
        assert_eq!((first.queries().len(), second.queries().len()), (2, 0));
    });
}

#[test]
fn queries_ask_for_recursion_and_announce_1232_bytes_unless_told_otherwise() {
    watchdog(|| {
        let server = Server::with_zone([address("a.test.", "127.0.0.1")]);
        let etc = Etc::new().with("resolv.conf", "options trust-ad");
        for config in [asking(&[&server]), etc.asking(&[&server]).edns0(false)] {
            lookup_v4(&config.build(), "a.test.").unwrap();
        }
        let [usual, changed] = server.queries().try_into().unwrap();
        assert_eq!(usual.flags, RECURSION_DESIRED);
        assert_eq!(usual.additionals, [0, 0, 41, 0x04, 0xd0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(changed.flags, RECURSION_DESIRED | AUTHENTIC_DATA);
        assert_eq!(changed.additionals, b"");
    });
}

#[test]
fn ids_and_ports_follow_no_pattern() {
    watchdog(|| {
        let server = Server::with_zone([address("a.test.", "127.0.0.1")]);
        let resolver = asking(&[&server]).build();
        for _ in 0..32 {
            lookup_v4(&resolver, "a.test.").unwrap();
        }
        let queries = server.queries();
        let ids: Vec<_> = queries.iter().map(|query| query.id).collect();
        let ports = queries.iter().map(|query| query.client.port()).collect();
        for values in [ids, ports] {
            let steps: HashSet<_> = values.windows(2).map(|w| w[1].wrapping_sub(w[0])).collect();
            assert!(steps.len() > 24, "{values:?}");
        }
    });
}
