//! The names of ports and protocols.

use std::fs;
use std::process::Command;

use gonet::net::{self, DnsError};

use crate::common::{in_network_namespace, skip};

fn port_error(network: &str, service: &str) -> String {
    net::lookup_port(network, service).unwrap_err().to_string()
}

/// Puts `contents` in the place of `path`, in the caller's own mount namespace.
fn replace_file(path: &str, contents: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    let mount = Command::new("mount")
        .arg("--bind")
        .arg(file.path())
        .arg(path)
        .output();
    let replaced = mount.is_ok_and(|output| output.status.success());
    if !replaced {
        skip(format_args!("cannot mount over {path}"));
    }
    replaced
}

#[test]
fn a_number_is_a_port_on_any_network() {
    for (service, port) in [
        ("", 0),
        ("0080", 80),
        ("+443", 443),
        ("-0", 0),
        ("65535", 65535),
    ] {
        assert_eq!(net::lookup_port("sctp", service).unwrap(), port);
    }
}

#[test]
fn a_number_that_would_wrap_to_a_port_is_refused() {
    for service in ["65616", "4294967376", "18446744073709551696", "-4294967216"] {
        assert_eq!(
            port_error("tcp", service),
            format!("address {service}: invalid port")
        );
    }
}

#[test]
fn a_letter_after_many_digits_gets_the_error_that_go_gives() {
    for service in ["4294967296x", "42949672960x", "99999999999x"] {
        assert_eq!(
            port_error("tcp", service),
            format!("address {service}: invalid port")
        );
    }
    assert_eq!(
        port_error("tcp", "99999x"),
        "lookup tcp/99999x: unknown port"
    );
}

#[test]
fn a_name_is_found_in_any_case_on_the_networks_that_have_it() {
    for network in ["tcp", "tcp4", "tcp6", "ip", ""] {
        assert_eq!(net::lookup_port(network, "HTTPS").unwrap(), 443);
    }
    assert_eq!(net::lookup_port("udp6", "Domain").unwrap(), 53);
    assert_eq!(port_error("ip4", "http"), "address ip4: unknown network");
}

#[test]
fn an_unknown_name_is_a_lookup_that_found_nothing() {
    let error = net::lookup_port("", "no-such-service").unwrap_err();
    assert_eq!(error.to_string(), "lookup ip/no-such-service: unknown port");
    assert!(error.downcast_ref::<DnsError>().unwrap().is_not_found());
}

#[test]
fn the_services_file_adds_to_the_built_in_names() {
    in_network_namespace(|| {
        let services = b"# caf\xe9\r\n\
            chat\t7000/tcp  talk   # gossip\r\n\
            beacon 7001/udp\n\
            http 8080/tcp\n\
            broken 70x/tcp\n\
            huge 70000/tcp\n\
            lonely\n\
            last 7002/tcp";
        if !replace_file("/etc/services", services) {
            return;
        }
        for (name, port) in [
            ("chat", 7000),
            ("talk", 7000),
            ("beacon", 7001),
            ("last", 7002),
        ] {
            assert_eq!(net::lookup_port("ip", name).unwrap(), port);
        }
        assert_eq!(net::lookup_port("tcp", "http").unwrap(), 8080);
        assert_eq!(net::lookup_port("tcp", "ssh").unwrap(), 22);
        for name in ["gossip", "beacon", "broken", "huge", "lonely"] {
            assert_eq!(
                port_error("tcp", name),
                format!("lookup tcp/{name}: unknown port")
            );
        }
    });
}

#[test]
fn the_protocols_file_adds_to_the_built_in_names() {
    in_network_namespace(|| {
        if !replace_file("/etc/protocols", b"trial 253 test # experiment\n") {
            return;
        }
        for network in ["ip4:trial", "ip:TEST", "ip4:icmp", "ip4:254"] {
            net::resolve_ip_addr(network, "127.0.0.1").unwrap();
        }
        assert_eq!(
            net::resolve_ip_addr("ip4:experiment", "127.0.0.1")
                .unwrap_err()
                .to_string(),
            "address experiment: unknown IP protocol specified"
        );
    });
}
