//! The DNS client against a real server. Run by `.ci/dnsmasq`, which starts one with the zone in
//! `dnsmasq.conf`; `cargo test` alone leaves it out.

#[path = "../common/mod.rs"]
mod common;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use common::{from_both, has_ipv6, watchdog};
use gonet::context::Context;
use gonet::net::{DialFn, Dialer, DnsConfig, DnsError, Resolver};

fn server() -> SocketAddr {
    let port = env::var("GONET_DNSMASQ_PORT").expect("run these tests with .ci/dnsmasq");
    ([127, 0, 0, 1], port.parse().unwrap()).into()
}

fn config() -> DnsConfig {
    DnsConfig::new()
        .name_servers([server()])
        .resolv_conf("/dev/null")
        .hosts("/dev/null")
        .nsswitch_conf("/dev/null")
}

/// Runs `check` over UDP and over TCP, with `gonet.test` as the search list.
fn over_both(check: fn(&Resolver, &Context)) {
    from_both(move || {
        for options in ["", "options use-vc"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, format!("search gonet.test\n{options}")).unwrap();
            check(
                &config().resolv_conf(file.path()).build(),
                &Context::background(),
            );
        }
    });
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn addresses_are_found_through_the_search_list_and_aliases() {
    over_both(|resolver, ctx| {
        let mut best_first = ["127.0.0.2", "::1"].map(ip);
        if has_ipv6() {
            best_first.reverse();
        }
        assert_eq!(resolver.lookup_host(ctx, "www").unwrap(), best_first);
        assert_eq!(
            resolver.lookup_host(ctx, "FOUR.gonet.test.").unwrap(),
            [ip("127.0.0.4")]
        );
        assert_eq!(
            resolver.lookup_cname(ctx, "www").unwrap(),
            "web.gonet.test."
        );
    });
}

#[test]
fn names_are_found_by_address() {
    over_both(|resolver, ctx| {
        for addr in ["127.0.0.2", "::1"] {
            assert_eq!(
                resolver.lookup_addr(ctx, ip(addr)).unwrap(),
                ["web.gonet.test."]
            );
        }
    });
}

#[test]
fn the_other_records_are_found() {
    over_both(|resolver, ctx| {
        let mail = resolver.lookup_mx(ctx, "gonet.test").unwrap();
        let mail: Vec<_> = mail.iter().map(|mx| (&*mx.host, mx.pref)).collect();
        assert_eq!(mail, [("mail.gonet.test.", 10), ("backup.gonet.test.", 20)]);

        let (name, servers) = resolver
            .lookup_srv(ctx, "ldap", "tcp", "gonet.test")
            .unwrap();
        let servers: Vec<_> = servers
            .iter()
            .map(|s| (&*s.target, s.port, s.weight))
            .collect();
        assert_eq!(name, "_ldap._tcp.gonet.test.");
        assert_eq!(
            servers,
            [("web.gonet.test.", 389, 5), ("four.gonet.test.", 3389, 0)]
        );

        assert_eq!(
            resolver.lookup_ns(ctx, "gonet.test").unwrap()[0].host,
            "ns.gonet.test."
        );
        assert_eq!(
            resolver.lookup_txt(ctx, "gonet.test").unwrap(),
            ["v=spf1 -all"]
        );
    });
}

#[test]
fn missing_names_missing_types_and_refusals_are_told_apart_as_in_go() {
    over_both(|resolver, ctx| {
        for (host, reason) in [
            ("missing.gonet.test.", "no such host"),
            ("four.gonet.test.", "no such host"),
            ("no.upstream.invalid.", "server misbehaving"),
        ] {
            let error = resolver.lookup_ip(ctx, "ip6", host).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("lookup {host} on {}: {reason}", server())
            );
            let error = error.downcast_ref::<DnsError>().unwrap();
            assert_eq!(error.is_not_found(), reason == "no such host");
        }
    });
}

#[test]
fn a_reply_that_does_not_fit_a_datagram_comes_over_tcp() {
    watchdog(|| {
        // The script adds these, each record of 200 bytes: 4 fit only with EDNS0, and 12 never.
        for (count, edns0, last) in [(4, true, "udp"), (4, false, "tcp"), (12, true, "tcp")] {
            let network_used = Arc::new(Mutex::new(String::new()));
            let noted = Arc::clone(&network_used);
            let dial = DialFn::new(move |ctx, network, address| {
                *noted.lock().unwrap() = network.to_owned();
                Dialer::new().dial_context(ctx, network, address)
            });
            let resolver = config().edns0(edns0).dial(dial).build();
            let name = format!("long{count}.gonet.test.");
            let mut texts = resolver.lookup_txt(&Context::background(), &name).unwrap();
            texts.sort();
            assert_eq!(
                texts,
                Vec::from_iter((1..=count).map(|n| format!("{n:0200}")))
            );
            assert_eq!(*network_used.lock().unwrap(), last);
        }
    });
}
