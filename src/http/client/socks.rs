//! Asking a SOCKS5 proxy for a tunnel (RFC 1928 and RFC 1929).

use std::io::Read;
use std::net::IpAddr;

use super::failure::Failure;
use super::origin::{Credentials, Origin};
use crate::http::Result;
use crate::net::DynConn;

const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const SUCCEEDED: u8 = 0;

const NO_AUTHENTICATION: u8 = 0;
const PASSWORD: u8 = 2;
const PASSWORD_VERSION: u8 = 1;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Makes `proxy` a conn to `origin`. The proxy looks the name up.
pub(super) fn tunnel(
    mut proxy: &DynConn,
    credentials: Option<&Credentials>,
    origin: &Origin,
) -> Result<()> {
    authenticate(proxy, credentials)?;
    let address = match origin.host().parse() {
        Ok(IpAddr::V4(ip)) => [&[IPV4], &ip.octets()[..]].concat(),
        Ok(IpAddr::V6(ip)) => [&[IPV6], &ip.octets()[..]].concat(),
        Err(_) => [vec![NAME], with_length(origin.host().as_bytes())?].concat(),
    };
    proxy.write(
        &[
            &[VERSION, CONNECT, 0],
            &address[..],
            &origin.port.to_be_bytes(),
        ]
        .concat(),
    )?;

    let bound_address_len = match read(proxy)? {
        [VERSION, SUCCEEDED, _, IPV4] => 4,
        [VERSION, SUCCEEDED, _, IPV6] => 16,
        [VERSION, SUCCEEDED, _, NAME] => usize::from(read::<1>(proxy)?[0]),
        [VERSION, code @ 1..=u8::MAX, ..] => return Err(Failure::Socks(refusal(code)).into()),
        _ => return Err(Failure::Socks("malformed reply").into()),
    };
    Ok(proxy.read_exact(&mut vec![0; bound_address_len + size_of::<u16>()])?)
}

fn authenticate(proxy: &DynConn, credentials: Option<&Credentials>) -> Result<()> {
    proxy.write(match credentials {
        Some(_) => &[VERSION, 2, NO_AUTHENTICATION, PASSWORD],
        None => &[VERSION, 1, NO_AUTHENTICATION],
    })?;
    match (read(proxy)?, credentials) {
        ([VERSION, NO_AUTHENTICATION], _) => Ok(()),
        ([VERSION, PASSWORD], Some(Credentials { user, password })) => {
            let fields = [
                vec![PASSWORD_VERSION],
                with_length(user)?,
                with_length(password)?,
            ];
            proxy.write(&fields.concat())?;
            match read(proxy)? {
                [_, SUCCEEDED] => Ok(()),
                _ => Err(Failure::Socks("username/password authentication failed").into()),
            }
        }
        ([VERSION, _], _) => Err(Failure::Socks("no acceptable authentication methods").into()),
        _ => Err(Failure::Socks("unexpected protocol version").into()),
    }
}

fn read<const N: usize>(mut proxy: &DynConn) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    proxy.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn with_length(field: &[u8]) -> Result<Vec<u8>> {
    let too_long = |_| Failure::Socks("a name or password is longer than 255 bytes");
    Ok([&[u8::try_from(field.len()).map_err(too_long)?], field].concat())
}

fn refusal(code: u8) -> &'static str {
    match code {
        2 => "connection not allowed by ruleset",
        3 => "network unreachable",
        4 => "host unreachable",
        5 => "connection refused",
        6 => "TTL expired",
        7 => "command not supported",
        8 => "address type not supported",
        _ => "general SOCKS server failure",
    }
}
