//! Every input of `tests/data/vectors.jsonl` gives what it gave in Go.

use std::fmt::Display;
use std::net::IpAddr;

use gonet::net::{self, IpExt, Resolver};
use serde_json::{Value, json};

use crate::common::in_child;

const VECTORS: &str = include_str!("../data/vectors.jsonl");

/// gonet's results for Go's `function`, or the text of its error.
fn call(function: &str, args: &[&str]) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    Ok(match (function, args) {
        ("SplitHostPort", [s]) => {
            let (host, port) = net::split_host_port(s)?;
            texts(&[&host, &port])
        }
        ("JoinHostPort", [host, port]) => texts(&[&net::join_host_port(host, port)]),
        ("ParseIP", [s]) => texts(&[&net::parse_ip(s).ok_or("nil")?]),
        ("ParseCIDR", [s]) => {
            let (ip, network) = net::parse_cidr(s)?;
            texts(&[&ip, &network])
        }
        ("ParseMAC", [s]) => texts(&[&net::parse_mac(s)?]),
        // std's parser leaves an IPv4-mapped address as it is, which is the harder case.
        ("CIDRContains", [cidr, ip]) => {
            texts(&[&ip.parse::<IpAddr>()?.is_in(net::parse_cidr(cidr)?.1)])
        }
        ("IPClass", [ip]) => classes(ip.parse()?),
        ("ResolveTCPAddr", [network, s]) => texts(&[&net::resolve_tcp_addr(network, s)?]),
        ("ResolveUDPAddr", [network, s]) => texts(&[&net::resolve_udp_addr(network, s)?]),
        _ => panic!("no counterpart of {function}{args:?}"),
    })
}

fn texts(values: &[&dyn Display]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn classes(ip: IpAddr) -> Vec<String> {
    let classes = [
        ("IsUnspecified", ip.to_canonical().is_unspecified()),
        ("IsLoopback", ip.to_canonical().is_loopback()),
        ("IsPrivate", ip.is_private()),
        ("IsMulticast", ip.to_canonical().is_multicast()),
        (
            "IsInterfaceLocalMulticast",
            ip.is_interface_local_multicast(),
        ),
        ("IsLinkLocalMulticast", ip.is_link_local_multicast()),
        ("IsLinkLocalUnicast", ip.is_link_local_unicast()),
        ("IsGlobalUnicast", ip.is_global_unicast()),
    ];
    classes
        .into_iter()
        .filter(|&(_, holds)| holds)
        .map(|(name, _)| name.to_owned())
        .collect()
}

#[test]
fn every_recorded_input_gives_the_result_that_go_gave() {
    in_child(|| {
        Resolver::set_default(Resolver::from_fn(|host| {
            panic!("{host:?} was taken for a name")
        }));
        compare_with_go();
    });
}

fn compare_with_go() {
    let mut differences = Vec::new();
    for line in VECTORS.lines() {
        let recorded: Value = serde_json::from_str(line).unwrap();
        let function = recorded["fn"].as_str().unwrap();
        let args = recorded["in"].as_array().unwrap().iter();
        let args: Vec<_> = args.map(|arg| arg.as_str().unwrap()).collect();
        let got = match call(function, &args) {
            Ok(out) => json!({"fn": function, "in": args, "out": out}),
            Err(error) => json!({"fn": function, "in": args, "err": error.to_string()}),
        };
        if got != recorded {
            differences.push(format!("   Go: {recorded}\ngonet: {got}"));
        }
    }
    assert!(!VECTORS.is_empty());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
