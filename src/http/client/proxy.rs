//! Choosing the proxy, if any, that a request goes through, and the SOCKS5 protocol.

use std::io::Read;
use std::net::IpAddr;
use std::{env, fmt};

use http::{HeaderMap, Uri};

use super::failure::Failure;
use super::origin::{Credentials, Origin, is_within};
use crate::http::Result;
use crate::http::url::{self, Url, UrlError};
use crate::net::{self, DynConn, IpNet};

/// Which proxy a [`Client`](super::Client) uses for which URL.
///
/// A proxy's address is a URL with the scheme `http`, `https`, `socks5` or `socks5h`, or a bare
/// `host:port`, which means `http`. A `user:password@` before the host is sent to the proxy; only a
/// `%` in it needs an escape. With either SOCKS scheme, the proxy looks the names up. An `https`
/// request goes through an HTTP proxy in a `CONNECT` tunnel, so the proxy cannot read it.
///
/// ```
/// use gonet::http::{Client, Proxy};
///
/// let proxy = Proxy::all("http://user:secret@proxy.internal:3128")?.except(".internal, 10.0.0.0/8");
/// let client = Client::new().proxy(proxy);
/// # Ok::<(), gonet::http::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Proxy {
    http: Choice,
    https: Choice,
    exceptions: Vec<Exception>,
    pub(super) connect_headers: HeaderMap,
}

#[derive(Clone, Debug)]
enum Choice {
    Direct,
    Through(Hop),
    /// The variable cannot be used, so the requests that it is for fail.
    Refused(Failure),
}

/// A proxy server.
#[derive(Clone)]
pub(super) struct Hop {
    pub(super) origin: Origin,
    pub(super) is_socks: bool,
    pub(super) credentials: Option<Credentials>,
}

/// An entry of `NO_PROXY`.
#[derive(Clone, Debug)]
struct Exception {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    All,
    Network(IpNet),
    /// This name and those under it.
    Domain(String),
    /// Only the names under this one.
    Subdomains(String),
}

impl Proxy {
    /// Uses `HTTP_PROXY` for `http` URLs and `HTTPS_PROXY` for `https` URLs, with the
    /// [exceptions](Self::except) in `NO_PROXY`. This is what a new client does.
    ///
    /// The variables are read now. If one is unset or empty, its lower-case name is tried. As in Go,
    /// `ALL_PROXY` is not read, and `localhost` and loopback addresses are always reached directly.
    ///
    /// If an address is malformed, the requests that would use it fail. So do those that would use
    /// `HTTP_PROXY` in a CGI program, since a client of that program can set it. Inside a
    /// simulation, no proxy is used.
    #[doc(alias = "ProxyFromEnvironment")]
    #[must_use]
    pub fn from_env() -> Self {
        if crate::runtime::sim::is_active() {
            // The variables describe the real network.
            return Self::none();
        }
        let read = |names: &[&str]| {
            let mut values = names.iter().filter_map(env::var_os);
            let value = values.find(|value| !value.is_empty())?;
            Some(value.to_string_lossy().into_owned())
        };
        let choose = |names| match read(names).map(|address| Hop::parse(&address)) {
            None => Choice::Direct,
            Some(Ok(hop)) => Choice::Through(hop),
            Some(Err(failure)) => Choice::Refused(failure),
        };
        let http = match choose(&["HTTP_PROXY", "http_proxy"]) {
            Choice::Through(_) if read(&["REQUEST_METHOD"]).is_some() => {
                Choice::Refused(Failure::ProxyUnderCgi)
            }
            choice => choice,
        };
        let proxy = Self {
            http,
            https: choose(&["HTTPS_PROXY", "https_proxy"]),
            ..Self::none()
        };
        let listed = read(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        proxy.except("localhost,127.0.0.0/8,::1").except(&listed)
    }

    /// Reaches every server directly.
    #[must_use]
    pub fn none() -> Self {
        Self {
            http: Choice::Direct,
            https: Choice::Direct,
            exceptions: Vec::new(),
            connect_headers: HeaderMap::new(),
        }
    }

    /// Sends every request through the proxy at `address`, those for loopback included.
    ///
    /// # Errors
    ///
    /// The address is malformed, or has another scheme than those [above](Self).
    #[doc(alias = "ProxyURL")]
    pub fn all(address: &str) -> Result<Self> {
        let choice = Choice::Through(Hop::parse(address)?);
        Ok(Self {
            http: choice.clone(),
            https: choice,
            ..Self::none()
        })
    }

    /// Reaches the servers in `list` directly. It has the form of `NO_PROXY`: entries are
    /// separated by commas or spaces, and malformed ones are ignored.
    ///
    /// | entry | matches |
    /// | --- | --- |
    /// | `example.com` | that name and the names under it |
    /// | `.example.com`, `*.example.com` | only the names under it |
    /// | `192.0.2.1`, `10.0.0.0/8` | a URL that has such an address; names are not looked up |
    /// | `example.com:8080`, `[2001:db8::1]:80` | only that port |
    /// | `*` | everything |
    #[doc(alias("NO_PROXY", "no_proxy"))]
    #[must_use]
    pub fn except(mut self, list: &str) -> Self {
        let entries = list.split(',').flat_map(str::split_whitespace);
        self.exceptions.extend(entries.filter_map(Exception::parse));
        self
    }

    /// Sends `headers` with each `CONNECT` that asks an HTTP proxy for a tunnel. The server at the
    /// other end never sees them.
    #[doc(alias("ProxyConnectHeader", "GetProxyConnectHeader"))]
    #[must_use]
    pub fn connect_headers(mut self, mut headers: HeaderMap) -> Self {
        for value in headers.values_mut() {
            // That keeps a token out of the `Debug` text.
            value.set_sensitive(true);
        }
        self.connect_headers = headers;
        self
    }

    pub(super) fn hop_for(&self, origin: &Origin) -> Result<Option<&Hop>> {
        let choice = if origin.is_tls {
            &self.https
        } else {
            &self.http
        };
        match choice {
            Choice::Direct => Ok(None),
            _ if self.excepts(origin) => Ok(None),
            Choice::Through(hop) => Ok(Some(hop)),
            Choice::Refused(failure) => Err(failure.clone().into()),
        }
    }

    fn excepts(&self, origin: &Origin) -> bool {
        let ip = origin
            .host()
            .parse()
            .ok()
            .map(|ip: IpAddr| ip.to_canonical());
        let name = origin.host().to_ascii_lowercase();
        self.exceptions.iter().any(|exception| {
            exception.port.is_none_or(|port| port == origin.port)
                && match (&exception.hosts, ip) {
                    (Hosts::All, _) => true,
                    (Hosts::Network(network), Some(ip)) => network.contains(&ip),
                    (Hosts::Domain(domain), None) => is_within(&name, domain),
                    (Hosts::Subdomains(domain), None) => {
                        name != *domain && is_within(&name, domain)
                    }
                    _ => false,
                }
        })
    }
}

impl Hop {
    /// The errors do not quote the address, since it may hold a password.
    fn parse(address: &str) -> std::result::Result<Self, Failure> {
        let invalid = |reason: &dyn fmt::Display| Failure::ProxyAddress(reason.to_string());
        let invalid_url = |error| match error {
            UrlError::Port(_) => invalid(&"invalid port"),
            error => invalid(&error),
        };
        let address = address.trim();
        let (scheme, rest) = (address.split_once("://"))
            .filter(|(scheme, _)| !scheme.contains([':', '@']))
            .unwrap_or(("http", address));
        // People rarely escape a password. A proxy has no path, so the last `@` is where it ends.
        let (credentials, server) = match rest.rsplit_once('@') {
            Some((credentials, server)) => (Some(Credentials::parse(credentials)), server),
            None => (None, rest),
        };
        let url = Url::split(&format!("{scheme}://{server}")).map_err(invalid_url)?;
        let url = Uri::try_from(&url).map_err(|error| invalid(&error))?;
        let is_socks = matches!(url.scheme_str(), Some("socks5" | "socks5h"));
        let origin = if is_socks {
            Origin::new(&url, false, 1080)
        } else {
            Origin::of(&url)
        };
        Ok(Self {
            origin: origin.map_err(invalid_url)?,
            is_socks,
            credentials,
        })
    }

    /// Whether the proxy is sent the requests for `origin` themselves, and not asked for a tunnel.
    pub(super) fn forwards(&self, origin: &Origin) -> bool {
        !self.is_socks && !origin.is_tls
    }
}

impl fmt::Debug for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.authority.fmt(f)
    }
}

impl Exception {
    fn parse(entry: &str) -> Option<Self> {
        let (host, port) = match net::split_host_port(entry) {
            Ok((host, "")) => (host, None),
            Ok((host, port)) => (host, Some(port.parse().ok()?)),
            Err(_) => (entry.trim_matches(['[', ']']), None),
        };
        let ascii = |name| Some(url::ascii_host(name).ok()?.to_ascii_lowercase());
        let hosts = if entry == "*" {
            Hosts::All
        } else if let Ok(network) = host.parse() {
            Hosts::Network(network)
        } else if let Ok(ip) = host.parse::<IpAddr>() {
            Hosts::Network(ip.to_canonical().into())
        } else if let Some(domain) = host.strip_prefix("*.").or(host.strip_prefix('.')) {
            Hosts::Subdomains(ascii(domain)?)
        } else {
            Hosts::Domain(ascii(host)?)
        };
        Some(Self { hosts, port })
    }
}

// SOCKS5, of RFC 1928 and RFC 1929.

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
pub(super) fn socks_tunnel(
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
