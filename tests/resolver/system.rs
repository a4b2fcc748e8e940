//! The C library's resolver, in namespaces where the test owns `/etc` and the only name server.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;
use std::{fs, io, ptr};

use gonet::net;
use gonet::runtime::{self, Builder};
use tempfile::TempDir;

use crate::common::{
    LATE, Limit, eventually, from_both, in_network_namespace, ms, near, on_goroutine, set_limit,
};
use crate::fixtures::{background, dns_error, flags, ip};
use crate::server::Server;
use crate::wire::{CNAME, MX, NS, PTR, SERVFAIL, SRV, address, pointer, text};

fn mount_over(target: &str, dir: &Path) {
    let dir = CString::new(dir.as_os_str().as_bytes()).unwrap();
    let target = CString::new(target).unwrap();
    let (dir, target) = (dir.as_ptr(), target.as_ptr());
    // SAFETY: both paths end in NUL, and a bind mount reads no other pointer.
    let status = unsafe { libc::mount(dir, target, ptr::null(), libc::MS_BIND, ptr::null()) };
    assert_eq!(status, 0, "{}", io::Error::last_os_error());
}

/// Replaces `/etc`, and serves a small zone in which `silent` and `broken` names behave so.
fn private_system() -> (TempDir, Server) {
    let etc = tempfile::tempdir().unwrap();
    for (name, content) in [
        (
            "hosts",
            "127.0.0.1 localhost\n127.0.0.5 files.test alias 123456789012\n",
        ),
        ("nsswitch.conf", "hosts: files dns\n"),
        (
            "resolv.conf",
            "nameserver 127.0.0.1\nsearch test\noptions timeout:30 attempts:5\n",
        ),
    ] {
        fs::write(etc.path().join(name), content).unwrap();
    }
    mount_over("/etc", etc.path());
    // The host's cache is reached by a path, which a network namespace does not cut off.
    if Path::new("/var/run/nscd").exists() {
        mount_over("/var/run/nscd", etc.path());
    }
    let zone = [
        address("web.test.", "127.0.0.6"),
        pointer("www.test.", CNAME, &[], "cdn.test."),
        pointer("cdn.test.", CNAME, &[], "web.test."),
        pointer("6.0.0.127.in-addr.arpa.", PTR, &[], "web.test."),
        pointer("test.", MX, &[10], "mail.test."),
        pointer("test.", NS, &[], "ns.test."),
        pointer("_ldap._tcp.test.", SRV, &[1, 1, 389], "web.test."),
        text("test.", &["hello"]),
    ];
    let server = Server::at("127.0.0.1:53", move |query| match &query.name {
        name if name.starts_with("silent") => vec![],
        name if name.starts_with("broken") => vec![query.reply(SERVFAIL, &[])],
        _ => vec![query.reply_from(&zone)],
    });
    (etc, server)
}

#[test]
fn names_and_addresses_are_found_in_the_hosts_file_and_in_dns() {
    in_network_namespace(|| {
        let _system = private_system();
        from_both(|| {
            assert_eq!(net::lookup_host("alias").unwrap(), [ip("127.0.0.5")]);
            assert_eq!(net::lookup_host("www").unwrap(), [ip("127.0.0.6")]);
            assert_eq!(net::lookup_cname("www.test").unwrap(), "web.test.");
            assert_eq!(net::lookup_cname("alias").unwrap(), "files.test.");
            assert_eq!(net::lookup_addr(ip("127.0.0.1")).unwrap(), ["localhost"]);
            assert_eq!(
                net::lookup_addr(ip("::ffff:127.0.0.6")).unwrap(),
                ["web.test."]
            );
        });
    });
}

#[test]
fn failures_carry_gos_facts() {
    in_network_namespace(|| {
        let (etc, _server) = private_system();
        let missing = dns_error(net::lookup_host("missing.test"));
        assert_eq!(missing.to_string(), "lookup missing.test: no such host");
        assert_eq!(flags(&missing), ["not found"]);
        let nameless = dns_error(net::lookup_addr(ip("127.0.0.9")));
        assert_eq!(nameless.to_string(), "lookup 127.0.0.9: no such host");
        let nul = dns_error(net::lookup_host("localhost\0.test"));
        assert_eq!(nul.reason(), "name contains a NUL byte");
        let other_family = net::Resolver::system().lookup_ip(&background(), "ip6", "files.test");
        assert_eq!(
            other_family.unwrap_err().to_string(),
            "address files.test: no suitable address found"
        );

        // After SERVFAIL, musl waits out the whole timeout.
        fs::write(
            etc.path().join("resolv.conf"),
            "options timeout:1 attempts:1\n",
        )
        .unwrap();
        let broken = dns_error(net::lookup_host("broken.test."));
        assert_eq!(broken.reason(), "Temporary failure in name resolution");
        assert_eq!(flags(&broken), ["temporary"]);
    });
}

#[test]
fn what_parse_ip_refuses_does_not_become_an_address() {
    in_network_namespace(|| {
        let _system = private_system();
        for host in [
            "127.0.0.011",
            "0177.0.0.1",
            "127.1",
            "2130706433",
            "0",
            "0x7f.0.0.1",
            "0X7F000001",
            "127.0.0.1.",
            "127.0.0.256",
        ] {
            assert_eq!(net::parse_ip(host), None);
            let address = format!("{host}:80");
            for error in [
                dns_error(net::lookup_host(host)),
                dns_error(net::dial("tcp4", &address)),
                dns_error(net::listen("tcp", &address)),
                dns_error(net::resolve_udp_addr("udp6", &address)),
            ] {
                assert_eq!(error.to_string(), format!("lookup {host}: no such host"));
            }
        }
        assert_eq!(net::lookup_host("123456789012").unwrap(), [ip("127.0.0.5")]);
    });
}

#[test]
fn a_first_lookup_with_no_free_descriptor_names_the_shortage_and_works_after_it() {
    in_network_namespace(|| {
        let (etc, _server) = private_system();
        fs::write(etc.path().join("services"), "gonet 4242/tcp\n").unwrap();
        let limit = set_limit(Limit::Descriptors, 0);
        for error in [
            net::lookup_host("alias").unwrap_err(),
            net::lookup_host("www.test").unwrap_err(),
            net::lookup_addr(ip("127.0.0.5")).unwrap_err(),
            net::lookup_port("tcp", "gonet").unwrap_err(),
            net::resolve_tcp_addr("tcp", "[fe80::1%lo]:80").unwrap_err(),
        ] {
            assert!(
                error.to_string().ends_with("too many open files"),
                "{error}"
            );
            assert!(error.is_temporary());
        }
        assert_eq!(net::lookup_port("tcp", "https").unwrap(), 443);
        set_limit(Limit::Descriptors, limit);
        assert_eq!(net::lookup_host("alias").unwrap(), [ip("127.0.0.5")]);
        assert_eq!(net::lookup_host("www").unwrap(), [ip("127.0.0.6")]);
        assert_eq!(net::lookup_port("tcp", "gonet").unwrap(), 4242);
    });
}

#[test]
fn getaddrinfo_does_not_run_on_the_callers_stack() {
    in_network_namespace(|| {
        let _system = private_system();
        let caller = Builder::new()
            .stack_size(32 << 10)
            .go(|| net::lookup_host("www.test"));
        assert_eq!(caller.unwrap().join().unwrap().unwrap(), [ip("127.0.0.6")]);
        assert!(runtime::stats().blocking_threads > 0);
    });
}

#[test]
fn hung_lookups_free_their_callers_and_leave_room_in_the_pool() {
    in_network_namespace(|| {
        let _system = private_system();
        let (ctx, cancel) = background().with_cancel();
        let hang = move |n| {
            let ctx = ctx.clone();
            let look_up = move || ctx.run(|| net::lookup_host(&format!("silent{n}.test.")));
            // A caller that moved to the pool would count among its threads.
            near().go(look_up).unwrap()
        };
        let callers = on_goroutine(|| Vec::from_iter((0..600).map(hang)));
        eventually("every caller waits", || {
            runtime::dump().to_string().matches("name lookup").count() == callers.len()
        });
        assert_eq!(runtime::stats().blocking_threads, 128);
        assert_eq!(gonet::blocking(|| "free"), "free");

        let start = Instant::now();
        let (brief, _) = background().with_timeout(ms(50));
        assert!(
            brief
                .run(|| net::lookup_host("silent.test."))
                .unwrap_err()
                .is_timeout()
        );
        assert!((ms(50)..LATE).contains(&start.elapsed()));
        assert_eq!(net::lookup_host("127.0.0.1").unwrap(), [ip("127.0.0.1")]);

        cancel.cancel();
        for caller in callers {
            assert!(caller.join().unwrap().unwrap_err().is_canceled());
        }
    });
}

#[cfg(feature = "dns")]
#[test]
fn other_records_are_looked_up_by_the_dns_client() {
    in_network_namespace(|| {
        let _system = private_system();
        assert_eq!(net::lookup_mx("test.").unwrap()[0].host, "mail.test.");
        assert_eq!(net::lookup_ns("test.").unwrap()[0].host, "ns.test.");
        assert_eq!(
            net::lookup_srv("ldap", "tcp", "test").unwrap().1[0].port,
            389
        );
        assert_eq!(net::lookup_txt("test.").unwrap(), ["hello"]);
    });
}

#[cfg(not(feature = "dns"))]
#[test]
fn other_records_say_which_feature_they_need() {
    let lookup = || net::Resolver::system().lookup_mx(&background(), "a.test");
    let error = crate::common::watchdog(lookup).unwrap_err();
    assert_eq!(
        error.to_string(),
        "lookup a.test: MX lookups need gonet's `dns` feature"
    );
    assert_eq!(error.kind(), io::ErrorKind::Unsupported);
}
