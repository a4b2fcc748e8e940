//! What a resolver does around any source: literals, families, order, malformed names, errors.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::IpAddr;

use gonet::context::Context;
use gonet::net::{self, Cause, DnsError, Lookup, Mx, Ns, Resolver, Srv, ZonedIp};

use crate::common::{in_child, watchdog};
use crate::fixtures::{background, dns_error, flags, ip};

fn returning(addrs: &[&str]) -> Resolver {
    let addrs: Vec<IpAddr> = addrs.iter().copied().map(ip).collect();
    Resolver::from_fn(move |_| Ok(addrs.clone()))
}

/// Answers every question with these names, each with its priority and weight.
struct Names(&'static [(&'static str, u16, u16)]);

impl Lookup for Names {
    fn lookup_ip(&self, _: &Context, _: &str, _: &str) -> net::Result<Vec<ZonedIp>> {
        Ok(Vec::new())
    }

    fn lookup_addr(&self, _: &Context, _: ZonedIp) -> net::Result<Vec<String>> {
        Ok(self.0.iter().map(|entry| entry.0.into()).collect())
    }

    fn lookup_cname(&self, _: &Context, _: &str) -> net::Result<String> {
        Ok(self.0[0].0.into())
    }

    fn lookup_mx(&self, _: &Context, _: &str) -> net::Result<Vec<Mx>> {
        let mx = |&(host, pref, _): &(&str, _, _)| Mx {
            host: host.into(),
            pref,
        };
        Ok(self.0.iter().map(mx).collect())
    }

    fn lookup_ns(&self, ctx: &Context, _: &str) -> net::Result<Vec<Ns>> {
        let names = self.lookup_addr(ctx, ip("::1").into())?;
        Ok(names.into_iter().map(|host| Ns { host }).collect())
    }

    fn lookup_srv(&self, _: &Context, name: &str) -> net::Result<(String, Vec<Srv>)> {
        let srv = |&(target, priority, weight): &(&str, _, _)| Srv {
            target: target.into(),
            port: 1,
            priority,
            weight,
        };
        Ok((name.into(), self.0.iter().map(srv).collect()))
    }
}

fn mail_hosts(resolver: &Resolver) -> Vec<String> {
    let records = resolver.lookup_mx(&background(), "a.test").unwrap();
    records.into_iter().map(|mx| mx.host).collect()
}

fn targets(resolver: &Resolver) -> Vec<String> {
    let (_, records) = resolver
        .lookup_srv(&background(), "s", "tcp", "a.test")
        .unwrap();
    records.into_iter().map(|srv| srv.target).collect()
}

#[test]
fn literals_bypass_the_source() {
    let resolver = returning(&["127.9.9.9"]);
    for (literal, plain, scope_id) in [
        ("127.0.0.1", "127.0.0.1", 0),
        ("::ffff:127.0.0.1", "127.0.0.1", 0),
        ("fe80::1%7", "fe80::1", 7),
    ] {
        let (ip, found) = (ip(plain), resolver.lookup_ip_addr(&background(), literal));
        assert_eq!(found.unwrap(), [ZonedIp { ip, scope_id }]);
    }
}

#[test]
fn an_empty_name_and_an_empty_answer_are_no_such_host() {
    watchdog(|| {
        for (resolver, host) in [(returning(&["127.0.0.1"]), ""), (returning(&[]), "a.test")] {
            let error = dns_error(resolver.lookup_host(&background(), host));
            assert_eq!(error.to_string(), format!("lookup {host}: no such host"));
            assert_eq!((error.name(), error.server()), (host, None));
            assert_eq!(flags(&error), ["not found"]);
        }
    });
}

#[test]
fn lookup_ip_keeps_the_family_that_was_asked_for() {
    watchdog(|| {
        let both = returning(&["::1", "::ffff:127.0.0.2", "127.0.0.1"]);
        let lookup = |network, host| both.lookup_ip(&background(), network, host);
        assert_eq!(
            lookup("ip4", "a.test").unwrap(),
            ["127.0.0.2", "127.0.0.1"].map(ip)
        );
        assert_eq!(lookup("ip6", "a.test").unwrap(), [ip("::1")]);
        let unsuitable = lookup("ip6", "127.0.0.1").unwrap_err();
        assert_eq!(
            unsuitable.to_string(),
            "address 127.0.0.1: no suitable address found"
        );
        assert_eq!(
            lookup("tcp", "a.test").unwrap_err().to_string(),
            "unknown network tcp"
        );
    });
}

#[test]
fn a_sources_own_error_can_be_found_inside_the_dns_error() {
    #[derive(Debug, thiserror::Error)]
    #[error("the registry is down")]
    struct Down;

    watchdog(|| {
        let resolver = Resolver::from_fn(|_| Err(net::Error::other(Down)));
        let error = resolver.lookup_host(&background(), "a.test").unwrap_err();
        assert_eq!(error.to_string(), "lookup a.test: the registry is down");
        assert!(matches!(error.cause(), Cause::Dns(_)));
        assert!(error.downcast_ref::<Down>().is_some());
    });
}

#[test]
fn a_sources_dns_error_is_passed_on_as_it_is() {
    watchdog(|| {
        let resolver = Resolver::from_fn(|host| {
            let busy = DnsError::new(host, net::Error::other("busy"));
            Err(busy.with_server("registry").temporary().into())
        });
        let error = dns_error(resolver.lookup_host(&background(), "a.test"));
        assert_eq!(error.to_string(), "lookup a.test on registry: busy");
        assert_eq!(flags(&error), ["temporary"]);
    });
}

#[test]
fn what_a_source_does_not_implement_is_unsupported() {
    let error = watchdog(|| returning(&[]).lookup_txt(&background(), "a.test")).unwrap_err();
    assert_eq!(error.to_string(), "lookup a.test: unsupported operation");
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn records_with_malformed_names_are_left_out() {
    watchdog(|| {
        let names = Names(&[
            ("<b>.test.", 1, 0),
            ("ok.test.", 2, 0),
            ("127.0.0.1.", 3, 0),
        ]);
        let (resolver, ctx) = (Resolver::new(names), background());
        assert_eq!(resolver.lookup_addr(&ctx, ip("::1")).unwrap(), ["ok.test."]);
        assert_eq!(resolver.lookup_ns(&ctx, "a.test").unwrap().len(), 1);
        assert_eq!(targets(&resolver), ["ok.test."]);
        assert_eq!(mail_hosts(&resolver), ["ok.test.", "127.0.0.1."]);
    });
}

#[test]
fn nothing_but_malformed_names_is_an_error() {
    watchdog(|| {
        let (resolver, ctx) = (Resolver::new(Names(&[("a b.", 1, 0)])), background());
        for error in [
            dns_error(resolver.lookup_addr(&ctx, ip("::1"))),
            dns_error(resolver.lookup_cname(&ctx, "a.test")),
            dns_error(resolver.lookup_mx(&ctx, "a.test")),
            dns_error(resolver.lookup_ns(&ctx, "a.test")),
            dns_error(resolver.lookup_srv(&ctx, "", "", "a.test")),
        ] {
            assert_eq!(
                error.reason(),
                "DNS response contained records which contain invalid names"
            );
        }
        let header = dns_error(resolver.lookup_srv(&ctx, "", "", "a b"));
        assert_eq!(header.reason(), "SRV header name is invalid");
    });
}

#[test]
fn mail_servers_come_by_preference_and_at_random_among_equals() {
    watchdog(|| {
        let resolver = Resolver::new(Names(&[("c", 20, 0), ("a", 10, 0), ("b", 10, 0)]));
        let orders: HashSet<_> = (0..64).map(|_| mail_hosts(&resolver).concat()).collect();
        assert_eq!(orders, ["abc".into(), "bac".into()].into());
    });
}

#[test]
fn services_come_by_priority_and_in_proportion_to_weight_among_equals() {
    watchdog(|| {
        let names = Names(&[("d", 2, 9), ("c", 1, 0), ("b", 1, 1), ("a", 1, 4)]);
        let resolver = Resolver::new(names);
        let orders: Vec<_> = (0..400).map(|_| targets(&resolver).concat()).collect();
        let count = |wanted| orders.iter().filter(|&order| order == wanted).count();
        assert_eq!(count("abcd") + count("bacd"), 400);
        // 80 are expected, and the bounds are seven standard deviations away.
        assert!((24..=136).contains(&count("bacd")), "{}", count("bacd"));
    });
}

#[test]
fn the_free_functions_ask_the_default_resolver() {
    in_child(|| {
        Resolver::set_default(returning(&["127.0.0.7"]));
        assert_eq!(net::lookup_host("localhost").unwrap(), [ip("127.0.0.7")]);
        assert_eq!(net::lookup_ip("localhost").unwrap(), [ip("127.0.0.7")]);
        assert_eq!(
            Resolver::default()
                .lookup_port(&Context::background(), "tcp", "https")
                .unwrap(),
            443
        );
    });
}

#[test]
fn a_network_may_name_a_protocol() {
    let resolver = Resolver::from_fn(|_| Ok(vec![ip("::1"), ip("127.0.0.1")]));
    let found = resolver.lookup_ip(&background(), "ip4:icmp", "a.test");
    assert_eq!(found.unwrap(), [ip("127.0.0.1")]);
}
