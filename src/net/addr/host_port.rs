//! Taking `host:port` apart and putting it together.

use std::fmt::Display;

use crate::net::{AddrError, Result};

const MISSING_PORT: &str = "missing port in address";
const TOO_MANY_COLONS: &str = "too many colons in address";

/// Splits `host:port` or `[host]:port` into its host and port.
///
/// Only the punctuation is checked: either part may be empty, and the port may be a name.
///
/// ```
/// use gonet::net::split_host_port;
///
/// assert_eq!(split_host_port("[fe80::1%eth0]:ssh")?, ("fe80::1%eth0", "ssh"));
/// assert_eq!(split_host_port(":8080")?, ("", "8080"));
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// An [`AddrError`], if there is no port, a bracket is out of place, or a host with a colon has no
/// brackets.
#[doc(alias = "SplitHostPort")]
pub fn split_host_port(s: &str) -> Result<(&str, &str)> {
    split(s).map_err(|fault| AddrError::new(fault, s).into())
}

fn split(s: &str) -> std::result::Result<(&str, &str), &'static str> {
    let before_last_colon = s.rsplit_once(':').ok_or(MISSING_PORT)?;
    let (host, port) = match s.strip_prefix('[') {
        Some(rest) => {
            let (host, rest) = rest.split_once(']').ok_or("missing ']' in address")?;
            match rest.strip_prefix(':') {
                None => return Err(MISSING_PORT),
                Some(port) if port.contains(':') => return Err(TOO_MANY_COLONS),
                Some(port) => (host, port),
            }
        }
        None if before_last_colon.0.contains(':') => return Err(TOO_MANY_COLONS),
        None => before_last_colon,
    };
    let has = |bracket| host.contains(bracket) || port.contains(bracket);
    if has('[') {
        Err("unexpected '[' in address")
    } else if has(']') {
        Err("unexpected ']' in address")
    } else {
        Ok((host, port))
    }
}

/// Makes `host:port`, or `[host]:port` if the host has a colon, as an IPv6 address does.
///
/// ```
/// use gonet::net::join_host_port;
///
/// assert_eq!(join_host_port("::1", 80), "[::1]:80");
/// assert_eq!(join_host_port("localhost", "http"), "localhost:http");
/// ```
#[doc(alias = "JoinHostPort")]
pub fn join_host_port(host: &str, port: impl Display) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}
