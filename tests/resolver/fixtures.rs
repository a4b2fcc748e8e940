//! Small things that every topic needs.

use std::fmt::Debug;
use std::net::IpAddr;

use gonet::context::Context;
use gonet::net::{self, DnsError};

pub(crate) fn background() -> Context {
    Context::background()
}

pub(crate) fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[track_caller]
pub(crate) fn dns_error<T: Debug>(result: net::Result<T>) -> DnsError {
    let error = result.unwrap_err();
    let found = error.downcast_ref::<DnsError>();
    found
        .unwrap_or_else(|| panic!("not a DnsError: {error}"))
        .clone()
}

/// Which of Go's three flags are set.
pub(crate) fn flags(error: &DnsError) -> Vec<&'static str> {
    let all = [
        (error.is_not_found(), "not found"),
        (error.is_timeout(), "timeout"),
        (error.is_temporary(), "temporary"),
    ];
    all.iter()
        .filter(|flag| flag.0)
        .map(|flag| flag.1)
        .collect()
}
