//! Which names are asked for, of which servers, and which failures count.

use super::setup::{Etc, asking, lookup_v4};
use crate::common::{Child, watchdog};
use crate::fixtures::{background, dns_error, flags, ip};
use crate::server::Server;
use crate::wire::{A, AAAA, Query, REFUSED, SERVFAIL, address};

/// The names that are tried for a host that does not exist.
fn tried(resolv_conf: &str, host: &str) -> Vec<String> {
    let (server, etc) = (
        Server::with_zone([]),
        Etc::new().with("resolv.conf", resolv_conf),
    );
    let error = dns_error(lookup_v4(&etc.asking(&[&server]).build(), host));
    assert_eq!((error.name(), flags(&error)), (host, vec!["not found"]));
    server.names_asked()
}

/// Has an address in each family for any name, except that it fails where `code` is not zero.
fn failing_with(code: fn(&Query) -> u16) -> Server {
    Server::new(move |query| {
        let zone = ["127.0.0.1", "::1"].map(|addr| address(&query.name, addr));
        match code(query) {
            0 => vec![query.reply_from(&zone)],
            code => vec![query.reply(code, &[])],
        }
    })
}

#[test]
fn ndots_decides_whether_the_name_itself_comes_first_or_last() {
    watchdog(|| {
        let conf = "search x.test y.test.\noptions ndots:2";
        assert_eq!(tried(conf, "a.b"), ["a.b.x.test.", "a.b.y.test.", "a.b."]);
        assert_eq!(
            tried(conf, "a.b.c"),
            ["a.b.c.", "a.b.c.x.test.", "a.b.c.y.test."]
        );
        assert_eq!(tried(conf, "a."), ["a."]);
        assert_eq!(tried("search x.test", "a"), ["a.x.test.", "a."]);
        let fifteen_dots = "a.".repeat(15) + "a";
        assert_eq!(
            tried("search x\noptions ndots:99", &fifteen_dots)[0],
            fifteen_dots + "."
        );
    });
}

#[test]
fn the_last_search_or_domain_line_wins() {
    watchdog(|| {
        assert_eq!(tried("search x y\ndomain z", "a"), ["a.z.", "a."]);
        assert_eq!(tried("domain z\nsearch . x", "a"), ["a.x.", "a."]);
    });
}

#[test]
fn names_that_are_malformed_too_long_or_onions_are_never_sent() {
    watchdog(|| {
        let too_long = "a.".repeat(127) + "a";
        for host in [
            "a b",
            "a..b",
            "-a",
            "b\u{fc}cher.test",
            "127.1",
            "a.ONION.",
            &too_long,
        ] {
            assert_eq!(tried("search x", host), [""; 0], "{host}");
        }
        let longest = &too_long[2..];
        assert_eq!(tried("search x", longest), [format!("{longest}.")]);
        assert_eq!(tried("search onion x", "a"), ["a.x.", "a."]);
    });
}

#[test]
fn the_search_stops_at_the_first_name_that_has_records() {
    watchdog(|| {
        let zone = [address("a.y.", "127.0.0.2"), address("a.z.", "127.0.0.3")];
        let (server, etc) = (
            Server::with_zone(zone),
            Etc::new().with("resolv.conf", "search x y z"),
        );
        assert_eq!(
            lookup_v4(&etc.asking(&[&server]).build(), "a").unwrap(),
            [ip("127.0.0.2")]
        );
        assert_eq!(server.names_asked(), ["a.x.", "a.y."]);
    });
}

#[test]
fn the_error_is_that_of_the_name_as_it_was_given() {
    watchdog(|| {
        let server = failing_with(|query| {
            if query.name.ends_with(".x.") {
                REFUSED
            } else {
                SERVFAIL
            }
        });
        let etc = Etc::new().with("resolv.conf", "search x");
        for host in ["a", "a.b"] {
            let error = dns_error(lookup_v4(&etc.asking(&[&server]).build(), host));
            assert_eq!(flags(&error), ["temporary"]);
        }
    });
}

#[test]
fn a_name_is_not_called_missing_when_one_family_failed() {
    watchdog(|| {
        for failing in [A, AAAA] {
            let code = move |query: &Query| if query.kind == failing { SERVFAIL } else { 0 };
            let server = Server::new(move |query| vec![query.reply(code(query), &[])]);
            let found = asking(&[&server])
                .build()
                .lookup_host(&background(), "a.test.");
            assert_eq!(flags(&dns_error(found)), ["temporary"]);
        }
    });
}

#[test]
fn strict_errors_stops_the_search_at_a_temporary_failure() {
    watchdog(|| {
        let server = failing_with(|query| if query.name == "a.x." { SERVFAIL } else { 0 });
        let etc = Etc::new().with("resolv.conf", "search x y");
        let lookup = |strict| lookup_v4(&etc.asking(&[&server]).strict_errors(strict).build(), "a");
        assert_eq!(flags(&dns_error(lookup(true))), ["temporary"]);
        assert_eq!(server.names_asked(), ["a.x.", "a.x."]);
        assert_eq!(lookup(false).unwrap(), [ip("127.0.0.1")]);
    });
}

#[test]
fn strict_errors_refuses_one_family_without_the_other() {
    watchdog(|| {
        let server = failing_with(|query| if query.kind == AAAA { SERVFAIL } else { 0 });
        let lookup = |strict| {
            let resolver = asking(&[&server]).strict_errors(strict).build();
            resolver.lookup_host(&background(), "a.test.")
        };
        assert_eq!(lookup(false).unwrap(), [ip("127.0.0.1")]);
        assert_eq!(dns_error(lookup(true)).reason(), "server misbehaving");
    });
}

#[test]
fn single_request_finishes_one_family_before_it_starts_the_other() {
    watchdog(|| {
        for option in ["single-request", "single-request-reopen"] {
            let server = failing_with(|_| SERVFAIL);
            let etc = Etc::new().with("resolv.conf", format!("options {option} attempts:4"));
            dns_error(
                etc.asking(&[&server])
                    .build()
                    .lookup_host(&background(), "a.test."),
            );
            let kinds: Vec<_> = server.queries().iter().map(|query| query.kind).collect();
            assert_eq!(kinds, [[A; 4], [AAAA; 4]].concat());
        }
    });
}

#[test]
fn rotate_spreads_queries_over_the_servers() {
    watchdog(|| {
        for (options, expected) in [("", [4, 0]), ("options rotate", [2, 2])] {
            let servers = [(); 2].map(|()| failing_with(|_| 0));
            let etc = Etc::new().with("resolv.conf", options);
            let resolver = etc.asking(&servers.each_ref()).build();
            for _ in 0..4 {
                lookup_v4(&resolver, "a.test.").unwrap();
            }
            assert_eq!(servers.map(|server| server.queries().len()), expected);
        }
    });
}

#[test]
fn comments_and_stray_dots_are_no_part_of_the_search_list() {
    watchdog(|| {
        assert_eq!(tried("search .x ; y", "a"), ["a.x.", "a."]);
        assert_eq!(tried("search x # y\nsearch", "a"), ["a.x.", "a."]);
        assert_eq!(tried("search x\nsearch .", "a"), ["a."]);
    });
}

#[test]
fn no_tld_query_keeps_a_name_without_dots_to_the_search_list() {
    watchdog(|| {
        let conf = "search x\noptions no-tld-query ndots:2";
        assert_eq!(tried(conf, "a"), ["a.x."]);
        assert_eq!(tried(conf, "a.b"), ["a.b.x.", "a.b."]);
        assert_eq!(tried(conf, "a."), ["a."]);
        assert_eq!(tried("search .\noptions no-tld-query", "a"), ["a."]);
    });
}

#[test]
fn no_aaaa_keeps_queries_for_ipv6_out_of_dns_but_not_out_of_the_hosts_file() {
    watchdog(|| {
        let (server, etc) = (failing_with(|_| 0), Etc::new().with("hosts", "::1 six"));
        let etc = etc.with("resolv.conf", "options no-aaaa");
        let (resolver, ctx) = (etc.asking(&[&server]).build(), background());
        assert_eq!(resolver.lookup_host(&ctx, "a.").unwrap(), [ip("127.0.0.1")]);
        assert!(dns_error(resolver.lookup_ip(&ctx, "ip6", "a.")).is_not_found());
        assert_eq!(resolver.lookup_host(&ctx, "six").unwrap(), [ip("::1")]);
        assert_eq!(server.queries().len(), 1);
    });
}

#[test]
fn sortlist_orders_addresses_that_are_otherwise_equal() {
    watchdog(|| {
        let listed = ["127.1.0.1", "127.2.0.1", "127.3.0.1", "127.4.0.1"];
        let server = Server::with_zone(listed.map(|addr| address("a.", addr)));
        let conf = "sortlist 10.0.0.0 127.3.0.0/255.255.0.0 junk 127.2.0.9/255.255.255.0";
        let etc = Etc::new().with("resolv.conf", conf);
        let found = lookup_v4(&etc.asking(&[&server]).build(), "a.");
        assert_eq!(found.unwrap(), [2, 1, 0, 3].map(|at| ip(listed[at])));
    });
}

#[test]
fn localdomain_replaces_the_search_list_and_res_options_amends_the_options() {
    let child = Child::new().env("LOCALDOMAIN", " p\tq. ");
    child.env("RES_OPTIONS", "junk ndots:2").run(|| {
        let conf = "search x\noptions ndots:1 no-tld-query";
        assert_eq!(tried(conf, "a.b"), ["a.b.p.", "a.b.q.", "a.b."]);
        assert_eq!(tried(conf, "a"), ["a.p.", "a.q."]);
    });
}

#[test]
fn an_empty_localdomain_is_an_empty_search_list() {
    let child = Child::new().env("LOCALDOMAIN", "");
    child.run(|| assert_eq!(tried("search x", "a"), ["a."]));
}

#[test]
fn hostaliases_gives_a_name_without_dots_its_one_full_name() {
    let etc = Etc::new().with(
        "aliases",
        "DB db.example\ndb second.example\na.b c.example\n",
    );
    Child::new()
        .env("HOSTALIASES", etc.path("aliases"))
        .run(|| {
            assert_eq!(tried("search x", "db"), ["db.example."]);
            assert_eq!(tried("search x", "a.b"), ["a.b.", "a.b.x."]);
            assert_eq!(tried("search x", "web"), ["web.x.", "web."]);
        });
}
