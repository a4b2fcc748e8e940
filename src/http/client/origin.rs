//! The server that a URL names.

use std::hash::{Hash, Hasher};

use http::uri::Authority;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use crate::http::Result;
use crate::http::request::basic_credentials;
use crate::http::url::{self, UrlError};
use crate::net;

/// A scheme, a host and a port. Requests to one origin share conns.
#[derive(Clone, Debug, Eq)]
pub(in crate::http) struct Origin {
    pub(super) is_tls: bool,
    /// As the URL has it, without the credentials.
    pub(super) authority: Authority,
    pub(super) port: u16,
}

impl Origin {
    /// It fails unless a client could send a request to `url`.
    pub(in crate::http) fn of(url: &Uri) -> std::result::Result<Self, UrlError> {
        match url.scheme_str() {
            Some("http") => Self::new(url, false, 80),
            Some("https") => Self::new(url, true, 443),
            other => Err(UrlError::Scheme(other.unwrap_or_default().into())),
        }
    }

    pub(super) fn new(
        url: &Uri,
        is_tls: bool,
        default_port: u16,
    ) -> std::result::Result<Self, UrlError> {
        let authority = url.authority().ok_or(UrlError::NoHost)?;
        let authority = match authority.as_str().rsplit_once('@') {
            Some((_, server)) => server.parse().map_err(|_| UrlError::NoHost)?,
            None => authority.clone(),
        };
        // A `Uri` may have anything in its brackets, and as its port.
        url::check_host(authority.as_str())?;
        let port = match authority.as_str().split_at(authority.host().len()) {
            ("", _) => return Err(UrlError::NoHost),
            (_, "" | ":") => default_port,
            (_, port) => port[1..].parse().map_err(|_| UrlError::Port(port.into()))?,
        };
        Ok(Self {
            is_tls,
            authority,
            port,
        })
    }

    /// The name or address, without brackets or an IPv6 zone.
    pub(super) fn host(&self) -> &str {
        self.host_and_zone().0
    }

    /// The `host:port` to dial.
    pub(super) fn address(&self) -> String {
        match self.host_and_zone() {
            (host, None) => net::join_host_port(host, self.port),
            (host, Some(zone)) => net::join_host_port(&format!("{host}%{zone}"), self.port),
        }
    }

    /// The value of the Host header. A zone means nothing to another host, so it is left out.
    pub(super) fn host_header(&self) -> Result<Authority> {
        let port = &self.authority.as_str()[self.authority.host().len()..];
        Ok(match (self.host_and_zone(), port) {
            ((ip, Some(_)), port) => format!("[{ip}]{}", port.trim_end_matches(':')).parse()?,
            (_, ":") => self.authority.host().parse()?,
            _ => self.authority.clone(),
        })
    }

    fn host_and_zone(&self) -> (&str, Option<&str>) {
        let host = self.authority.host();
        let Some(ip) = host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) else {
            return (host, None);
        };
        let zoned = ip.split_once("%25");
        zoned.map_or((ip, None), |(ip, zone)| (ip, Some(zone)))
    }
}

/// The case of the name counts, as in Go. `Authority` ignores it by hashing one byte at a time.
impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        (self.is_tls, self.port, self.authority.as_str())
            == (other.is_tls, other.port, other.authority.as_str())
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.authority.as_str().hash(state);
    }
}

/// Whether `host` is `domain`, or a name under it. Both are in lower case.
pub(super) fn is_within(host: &str, domain: &str) -> bool {
    let rest = host.strip_suffix(domain);
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.') && !rest.starts_with('['))
}

/// The user and password in a URL, decoded.
#[derive(Clone)]
pub(super) struct Credentials {
    pub(super) user: Vec<u8>,
    pub(super) password: Vec<u8>,
}

impl Credentials {
    pub(super) fn of(url: &Uri) -> Option<Self> {
        let (text, _) = url.authority()?.as_str().rsplit_once('@')?;
        Some(Self::parse(text))
    }

    /// `text` is `user` or `user:password`.
    pub(super) fn parse(text: &str) -> Self {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        Self {
            user: percent_decode_str(user).collect(),
            password: percent_decode_str(password).collect(),
        }
    }

    /// The value of an Authorization or Proxy-Authorization header.
    pub(super) fn basic(&self) -> HeaderValue {
        basic_credentials(&self.user, &self.password)
    }
}
