//! Which records of a reply count, and servers that do not know EDNS0.

use std::sync::atomic::{AtomicUsize, Ordering};

use gonet::net::{self, Resolver};

use super::setup::{asking, lookup_v4};
use crate::common::watchdog;
use crate::fixtures::{background, dns_error, ip};
use crate::server::Server;
use crate::wire::{
    A, AAAA, CNAME, FORMERR, MX, NOTIMP, NS, PTR, Query, Record, SRV, TXT, address, pointer,
    record, text,
};

/// Runs `lookup` against a server that gives `answers` to every query.
fn given<T>(answers: &[Record], lookup: impl FnOnce(&Resolver) -> T) -> T {
    let answers = answers.to_vec();
    let server = Server::new(move |query| vec![query.reply(0, &answers)]);
    lookup(&asking(&[&server]).build())
}

fn of_a_test(resolver: &Resolver, kind: u16) -> net::Result<usize> {
    let (ctx, name) = (background(), "a.test.");
    Ok(match kind {
        A => resolver.lookup_ip(&ctx, "ip4", name)?.len(),
        AAAA => resolver.lookup_ip(&ctx, "ip6", name)?.len(),
        MX => resolver.lookup_mx(&ctx, name)?.len(),
        NS => resolver.lookup_ns(&ctx, name)?.len(),
        SRV => resolver.lookup_srv(&ctx, "", "", name)?.1.len(),
        TXT => resolver.lookup_txt(&ctx, name)?.len(),
        _ => unreachable!(),
    })
}

fn one_of_each_type(owner: &str) -> [Record; 6] {
    [
        address(owner, "127.0.0.2"),
        address(owner, "::2"),
        pointer(owner, MX, &[1], "mail.test."),
        pointer(owner, NS, &[], "ns.test."),
        pointer(owner, SRV, &[1, 1, 1], "srv.test."),
        text(owner, &["text"]),
    ]
}

#[test]
fn records_of_another_name_or_type_are_left_out() {
    watchdog(|| {
        let foreign = one_of_each_type("b.test.");
        let mixed = [foreign.clone(), one_of_each_type("A.Test.")].concat();
        for &Record { kind, .. } in &foreign {
            assert_eq!(given(&mixed, |r| of_a_test(r, kind)).unwrap(), 1, "{kind}");
            assert!(dns_error(given(&foreign, |r| of_a_test(r, kind))).is_not_found());
        }
        let other = [pointer("9.0.0.127.in-addr.arpa.", PTR, &[], "b.test.")];
        let names = given(&other, |r| r.lookup_addr(&background(), ip("127.0.0.2")));
        assert!(dns_error(names).is_not_found());
    });
}

#[test]
fn a_record_of_another_class_is_left_out() {
    watchdog(|| {
        let server = Server::new(|query| {
            let mut reply = query.reply(0, &[address(&query.name, "127.0.0.2")]);
            reply[query.reply(0, &[]).len() + 5] = 3;
            vec![reply]
        });
        assert!(dns_error(lookup_v4(&asking(&[&server]).build(), "a.test.")).is_not_found());
    });
}

#[test]
fn aliases_are_followed_in_any_order_and_case_and_only_from_the_name_asked() {
    watchdog(|| {
        let answers = [
            address("stray.test.", "127.6.6.6"),
            address("c.test.", "127.0.0.2"),
            pointer("other.test.", CNAME, &[], "stray.test."),
            pointer("B.test.", CNAME, &[], "C.TEST."),
            pointer("a.test.", CNAME, &[], "b.test."),
        ];
        given(&answers, |resolver| {
            assert_eq!(lookup_v4(resolver, "a.test.").unwrap(), [ip("127.0.0.2")]);
            assert_eq!(
                resolver.lookup_cname(&background(), "a.test.").unwrap(),
                "c.test."
            );
            assert!(dns_error(resolver.lookup_cname(&background(), "z.test.")).is_not_found());
        });
    });
}

#[test]
fn a_malformed_record_does_not_spoil_the_others() {
    const HTTPS: u16 = 65;
    watchdog(|| {
        for kind in [A, AAAA, MX, NS, SRV, TXT, PTR, HTTPS] {
            let damaged = record("a.test.", kind, vec![0xc0, 0xff, 9]);
            let answers = [damaged.clone(), address("a.test.", "127.0.0.2"), damaged];
            let found = given(&answers, |resolver| lookup_v4(resolver, "a.test."));
            assert_eq!(found.unwrap(), [ip("127.0.0.2")], "{kind}");
        }
    });
}

#[test]
fn a_record_with_no_data_is_a_bad_reply_and_not_a_missing_host() {
    watchdog(|| {
        for (kind, asked) in [
            (A, A),
            (AAAA, AAAA),
            (MX, MX),
            (NS, NS),
            (SRV, SRV),
            (CNAME, A),
        ] {
            let empty = [record("a.test.", kind, vec![])];
            let error = dns_error(given(&empty, |resolver| of_a_test(resolver, asked)));
            assert_eq!(error.reason(), "cannot unmarshal DNS message", "{kind}");
        }
    });
}

#[test]
fn a_mail_server_may_be_an_address_of_either_version() {
    watchdog(|| {
        let hosts = ["192.0.2.1.", "2001:db8::1.", "::ffff:192.0.2.1."];
        let answers = [0, 1, 2].map(|n| pointer("a.test.", MX, &[n], hosts[usize::from(n)]));
        let found = given(&answers, |r| r.lookup_mx(&background(), "a.test.")).unwrap();
        assert_eq!(found.iter().map(|mx| &mx.host).collect::<Vec<_>>(), hosts);
    });
}

#[test]
fn a_server_that_does_not_understand_edns0_is_asked_again_without_it() {
    let refusals: [fn(&Query) -> Vec<u8>; 4] = [
        |query| query.reply(FORMERR, &[]),
        |query| query.reply(NOTIMP, &[]),
        |query| query.reply(FORMERR, &[])[..12].to_vec(),
        |query| [&query.reply(FORMERR, &[])[..4], &[0; 8]].concat(),
    ];
    watchdog(move || {
        for refuse in refusals {
            let server = Server::new(move |query| match query.additionals[..] {
                [] => vec![query.reply(0, &[address(&query.name, "127.0.0.2")])],
                _ => vec![refuse(query)],
            });
            let found = lookup_v4(&asking(&[&server]).build(), "a.test.");
            assert_eq!(found.unwrap(), [ip("127.0.0.2")]);
            assert_eq!(server.queries().len(), 2);
        }
    });
}

#[test]
fn a_server_that_understands_nothing_is_misbehaving() {
    watchdog(|| {
        for (edns0, queries) in [(true, 4), (false, 2)] {
            let server = Server::new(|query| vec![query.reply(FORMERR, &[])]);
            let error = dns_error(lookup_v4(
                &asking(&[&server]).edns0(edns0).build(),
                "a.test.",
            ));
            assert_eq!(error.reason(), "server misbehaving");
            assert_eq!(server.queries().len(), queries);
        }
    });
}

#[test]
fn no_truncation_or_changed_byte_of_a_reply_panics_or_hangs() {
    watchdog(|| {
        let alias = pointer("a.test.", CNAME, &[], "b.test.");
        let answers = [&[alias][..], &one_of_each_type("b.test.")].concat();
        let turn = AtomicUsize::new(0);
        // The intact reply follows, for when the damaged one is not taken for a reply at all.
        let server = Server::new(move |query| {
            let intact = query.reply(0, &answers);
            let turn = turn.fetch_add(1, Ordering::SeqCst);
            let (mut damaged, at) = (intact.clone(), (4 + turn / 3) % intact.len());
            match turn % 3 {
                0 => damaged.truncate(at),
                1 => damaged[at] = 0,
                _ => damaged[at] = 0xc0,
            }
            vec![damaged, intact]
        });
        let resolver = asking(&[&server]).build();
        for kind in [A, MX, SRV, TXT].into_iter().cycle().take(600) {
            if let Err(error) = of_a_test(&resolver, kind) {
                assert!(
                    !error.is_timeout() && !error.to_string().contains("panicked"),
                    "{error}"
                );
            }
        }
    });
}
