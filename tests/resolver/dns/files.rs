//! `hosts`, `resolv.conf` and `nsswitch.conf`, as people write and save them.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gonet::net::{self, DialFn, ZonedIp};

use super::setup::{Etc, asking, lookup_v4};
use crate::common::{eventually, has_ipv6, in_child, in_network_namespace, skip, watchdog};
use crate::fixtures::{background, dns_error, ip};
use crate::server::Server;
use crate::wire::{PTR, address, pointer};

/// What a lookup asks its dial function for, and with which timeout. Nothing is really dialled.
fn dialled(etc: &Etc) -> Vec<(String, Duration)> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let dials = Arc::clone(&log);
    let dial = DialFn::new(move |ctx, network, address| {
        let timeout = ctx
            .deadline()
            .unwrap()
            .saturating_duration_since(Instant::now());
        dials
            .lock()
            .unwrap()
            .push((format!("{network} {address}"), timeout));
        Err(net::Error::other("not dialled"))
    });
    let error = dns_error(lookup_v4(&etc.files_only().dial(dial).build(), "a.test."));
    assert_eq!(error.reason(), "not dialled");
    log.lock().unwrap().clone()
}

fn servers(resolv_conf: impl AsRef<[u8]>) -> Vec<String> {
    let dials = dialled(&Etc::new().with("resolv.conf", resolv_conf));
    dials.into_iter().map(|(server, _)| server).collect()
}

/// The same lines, saved in ways that make no difference.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let with_ending = |ending: &[u8]| {
        let lines = text.lines().map(|line| [line.as_bytes(), ending].concat());
        lines.collect::<Vec<_>>().concat()
    };
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace(' ', " \t ").replace('\n', "\n\n\t").into(),
        format!("\u{feff}# saved on Windows\n{text}").into(),
        with_ending(b"\r\n"),
        with_ending(b" # caf\xe9 in Latin-1\n"),
        with_ending(b"\n\xff\xfe\0 nonsense\n; note\nnameserver\n127.0.0.9\n"),
    ]
}

#[test]
fn resolv_conf_is_read_however_it_was_saved() {
    watchdog(|| {
        let text = "nameserver 127.0.0.2\nnameserver ::1\noptions unheard-of use-vc attempts:1\n";
        for file in as_saved(text) {
            assert_eq!(
                servers(&file),
                ["tcp 127.0.0.2:53", "tcp [::1]:53"],
                "{}",
                file.escape_ascii()
            );
        }
    });
}

#[test]
fn hosts_is_read_however_it_was_saved() {
    watchdog(|| {
        let server = Server::with_zone([]);
        for file in as_saved("127.0.0.2 a.test a\n127.0.0.3 b.test a\n") {
            let etc = Etc::new().with("hosts", &file);
            let found = lookup_v4(&etc.asking(&[&server]).build(), "a");
            assert_eq!(
                found.unwrap(),
                ["127.0.0.2", "127.0.0.3"].map(ip),
                "{}",
                file.escape_ascii()
            );
        }
    });
}

#[test]
fn as_in_go_and_glibc_a_byte_order_mark_spoils_the_first_line_alone() {
    watchdog(|| {
        let file = "\u{feff}nameserver 127.0.0.2\nnameserver 127.0.0.3\noptions attempts:1";
        assert_eq!(servers(file), ["udp 127.0.0.3:53"]);
    });
}

#[test]
fn the_first_three_valid_name_servers_are_used() {
    watchdog(|| {
        let listed = [
            "ns.test",
            "127.0.0.2",
            "127.0.0.9:53",
            "127.0.0.3",
            "127.0.0.4",
            "127.0.0.5",
        ];
        let file = listed
            .map(|server| format!("nameserver {server}\n"))
            .concat();
        let round = ["udp 127.0.0.2:53", "udp 127.0.0.3:53", "udp 127.0.0.4:53"];
        assert_eq!(servers(file), [round, round].concat());
    });
}

#[test]
fn a_name_server_may_have_a_zone() {
    watchdog(|| {
        let found =
            servers("nameserver fe80::1%lo\nnameserver fe80::2%no-such.0\noptions attempts:1");
        assert_eq!(found, ["udp [fe80::1%lo]:53", "udp [fe80::2%no-such.0]:53"]);
    });
}

#[test]
fn with_no_file_or_no_name_server_this_machine_is_asked_twice() {
    watchdog(|| {
        let local = ["udp 127.0.0.1:53", "udp [::1]:53"];
        assert_eq!(servers("search test"), [local, local].concat());
        let without_a_file = dialled(&Etc::new());
        assert_eq!(without_a_file.len(), 4);
        assert!(without_a_file[0].1 <= Duration::from_secs(5));
    });
}

#[test]
fn options_are_read_as_leniently_as_go_reads_them() {
    watchdog(|| {
        for (options, tries) in [
            ("attempts:3x", 3),
            ("attempts:0", 1),
            ("attempts:-4", 1),
            ("attempts:", 1),
        ] {
            assert_eq!(
                servers(format!("nameserver ::1\noptions {options}")).len(),
                tries,
                "{options}"
            );
        }
        for spelling in ["use-vc", "usevc", "tcp"] {
            assert_eq!(
                servers(format!("options {spelling}"))[0],
                "tcp 127.0.0.1:53"
            );
        }
        let (_, timeout) = dialled(&Etc::new().with("resolv.conf", "options timeout:600s"))[0];
        assert!((500..=600).contains(&timeout.as_secs()), "{timeout:?}");
    });
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_tried_again() {
    watchdog(|| {
        let (server, etc) = (
            Server::with_zone([address("a.test.", "127.0.0.2")]),
            Etc::new(),
        );
        let path = etc.path("resolv.conf");
        fs::create_dir(&path).unwrap();
        let resolver = etc.asking(&[&server]).build();
        assert_eq!(
            dns_error(lookup_v4(&resolver, "a.test.")).reason(),
            format!(
                "error reading DNS config {}: is a directory",
                path.display()
            )
        );
        fs::remove_dir(&path).unwrap();
        assert_eq!(lookup_v4(&resolver, "a.test.").unwrap(), [ip("127.0.0.2")]);
    });
}

#[test]
fn the_hosts_file_gives_addresses_names_and_canonical_names() {
    watchdog(|| {
        let hosts = "127.0.0.2 Web.Test web #old\n127.0.0.2 more.test.\nfe80::1%7 link\n";
        let (server, etc) = (Server::with_zone([]), Etc::new().with("hosts", hosts));
        let (resolver, ctx) = (etc.asking(&[&server]).build(), background());
        for host in ["web.test", "WEB.test.", "web", "more.test"] {
            assert_eq!(resolver.lookup_host(&ctx, host).unwrap(), [ip("127.0.0.2")]);
        }
        assert_eq!(resolver.lookup_cname(&ctx, "web").unwrap(), "web.test.");
        let names = resolver.lookup_addr(&ctx, ip("127.0.0.2")).unwrap();
        assert_eq!(names, ["Web.Test.", "web", "more.test."]);
        let link: ZonedIp = "fe80::1%7".parse().unwrap();
        assert_eq!(resolver.lookup_ip_addr(&ctx, "link").unwrap(), [link]);
        assert_eq!(resolver.lookup_addr(&ctx, link).unwrap(), ["link"]);
        assert_eq!(server.queries().len(), 0);
        assert!(dns_error(resolver.lookup_host(&ctx, "old")).is_not_found());
    });
}

#[test]
fn nsswitch_conf_sets_the_order_of_the_hosts_file_and_dns() {
    const FILES: Option<&str> = Some("127.0.0.2");
    const DNS: Option<&str> = Some("127.0.0.3");
    watchdog(|| {
        let server =
            Server::with_zone(["both.test.", "dns.test."].map(|n| address(n, "127.0.0.3")));
        for (nsswitch, expected) in [
            ("passwd: files", [FILES, FILES, DNS]),
            (
                "hosts: files mdns4_minimal [NOTFOUND=return] dns",
                [FILES, FILES, DNS],
            ),
            ("hosts:\tmyhostname files dns\r\n", [FILES, FILES, DNS]),
            ("hosts: dns files", [DNS, FILES, DNS]),
            ("hosts: resolve [!UNAVAIL=return] files", [DNS, FILES, DNS]),
            (
                "#hosts: dns\nhosts: files [ SUCCESS=return ] # dns",
                [FILES, FILES, None],
            ),
            ("hosts: dns", [DNS, None, DNS]),
        ] {
            let etc = Etc::new().with("hosts", "127.0.0.2 both.test files.test");
            let etc = etc.with("nsswitch.conf", nsswitch);
            let resolver = etc.asking(&[&server]).build();
            let found =
                ["both.test", "files.test", "dns.test"].map(|host| lookup_v4(&resolver, host).ok());
            assert_eq!(
                found,
                expected.map(|addr| Some(vec![ip(addr?)])),
                "{nsswitch}"
            );
        }
    });
}

#[test]
fn a_missing_hosts_file_leaves_reverse_lookups_to_dns() {
    watchdog(|| {
        let server = Server::with_zone([pointer("1.0.0.127.in-addr.arpa.", PTR, &[], "a.test.")]);
        let names = asking(&[&server])
            .build()
            .lookup_addr(&background(), ip("127.0.0.1"));
        assert_eq!(names.unwrap(), ["a.test."]);
    });
}

#[test]
fn a_zone_works_once_its_link_has_come_up() {
    const LINK: &str = "ip link add name lan0 type veth peer name far \
        && ip link set lan0 up && ip link set far up && ip address add fe80::53/64 dev lan0 nodad";
    in_network_namespace(|| {
        let etc = Etc::new().with("resolv.conf", "nameserver fe80::53%lan0");
        let etc = etc.with("hosts", "fe80::7%lan0 printer");
        let (resolver, ctx) = (etc.files_only().build(), background());
        let error = dns_error(lookup_v4(&resolver, "a.test."));
        assert!(
            error.reason().ends_with("no such network interface"),
            "{error}"
        );
        assert!(error.is_temporary());

        let linked = Command::new("sh").args(["-c", LINK]).output().unwrap();
        if !has_ipv6() || !linked.status.success() {
            return skip("it needs IPv6 and a veth pair");
        }
        let lan0 = net::interface_by_name("lan0").unwrap().index;
        let addr = format!("[fe80::53%{lan0}]:53");
        eventually("the address has its route", || {
            let routes = fs::read_to_string("/proc/net/ipv6_route").unwrap();
            routes.contains("fe800000000000000000000000000053 80")
        });
        let zone = [address("a.test.", "127.0.0.2")];
        let _server = Server::at(&addr, move |query| vec![query.reply_from(&zone)]);
        assert_eq!(lookup_v4(&resolver, "a.test.").unwrap(), [ip("127.0.0.2")]);
        let printer = resolver.lookup_ip_addr(&ctx, "printer").unwrap()[0];
        assert_eq!(printer.scope_id, lan0);
        assert_eq!(resolver.lookup_addr(&ctx, printer).unwrap(), ["printer"]);
    });
}

#[test]
fn the_files_are_read_without_the_blocking_pool() {
    in_child(|| {
        let server = Server::with_zone([address("a.test.", "127.0.0.2")]);
        let etc = Etc::new().with("resolv.conf", "search test");
        let found = lookup_v4(&etc.asking(&[&server]).build(), "a");
        assert_eq!(found.unwrap(), [ip("127.0.0.2")]);
        assert_eq!(gonet::runtime::stats().blocking_threads, 0);
    });
}
