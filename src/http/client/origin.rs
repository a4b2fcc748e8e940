//! The server that a URL names.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use super::failure::Failure;
use crate::net;

/// A scheme, a host and a port. Requests to one origin share conns.
#[derive(Clone, Debug, Eq)]
pub(super) struct Origin {
    pub(super) is_tls: bool,
    /// As the URL has it, without the credentials.
    pub(super) authority: Authority,
    pub(super) port: u16,
}

impl Origin {
    pub(super) fn of(url: &Uri) -> Result<Self, Failure> {
        match url.scheme_str() {
            Some("http") => Self::new(url, false, 80),
            Some("https") => Self::new(url, true, 443),
            other => Err(Failure::Scheme(other.unwrap_or_default().into())),
        }
    }

    pub(super) fn new(url: &Uri, is_tls: bool, default_port: u16) -> Result<Self, Failure> {
        let authority = url.authority().ok_or(Failure::NoHost)?;
        let authority = match authority.as_str().rsplit_once('@') {
            Some((_, server)) => server.parse().map_err(|_| Failure::NoHost)?,
            None => authority.clone(),
        };
        let host = authority.host();
        if host.is_empty() || host == "[]" {
            return Err(Failure::NoHost);
        }
        // `Authority::port` takes a port that is not a number for no port at all.
        let port = match &authority.as_str()[host.len()..] {
            "" | ":" => default_port,
            text => {
                let digits = text.strip_prefix(':').filter(|d| !d.starts_with('+'));
                let port = digits.and_then(|digits| digits.parse().ok());
                port.ok_or_else(|| Failure::Port(text.into()))?
            }
        };
        Ok(Self {
            is_tls,
            authority,
            port,
        })
    }

    pub(super) fn scheme(&self) -> Scheme {
        if self.is_tls {
            Scheme::HTTPS
        } else {
            Scheme::HTTP
        }
    }

    /// The name or address, without brackets or an IPv6 zone.
    pub(super) fn host(&self) -> &str {
        self.host_and_zone().0
    }

    /// The `host:port` to dial.
    pub(super) fn address(&self) -> String {
        let host: Cow<'_, str> = match self.host_and_zone() {
            (host, None) => host.into(),
            (host, Some(zone)) => format!("{host}%{zone}").into(),
        };
        net::join_host_port(&host, self.port)
    }

    /// The value of the Host header. A zone means nothing to another host, so it is left out.
    pub(super) fn host_header(&self) -> Result<HeaderValue, Failure> {
        let text = self.authority.as_str();
        let text: Cow<'_, str> = match self.host_and_zone() {
            (_, None) => text.trim_end_matches(':').into(),
            (host, Some(_)) => net::join_host_port(host, self.port).into(),
        };
        HeaderValue::from_str(&text).map_err(|_| Failure::HostHeader)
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

/// Whether a client could send a request to `url`.
pub(in crate::http) fn check_url(url: &Uri) -> crate::http::Result<()> {
    Ok(Origin::of(url).map(drop)?)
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
        let pair = [&self.user[..], b":", &self.password].concat();
        let text = format!("Basic {}", BASE64_STANDARD.encode(pair));
        let mut value = HeaderValue::try_from(text).expect("base64 is valid in a header");
        value.set_sensitive(true);
        value
    }
}

/// The text of `url`, with its password hidden.
pub(super) fn redacted(url: &Uri) -> String {
    let text = url.to_string();
    let credentials = url.authority().and_then(|a| a.as_str().rsplit_once('@'));
    match credentials.and_then(|(all, _)| Some((all, all.split_once(':')?.0))) {
        Some((all, user)) => text.replacen(&format!("{all}@"), &format!("{user}:***@"), 1),
        None => text,
    }
}
