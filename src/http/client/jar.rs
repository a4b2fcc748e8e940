//! `CookieJar`: the storage rules of RFC 6265.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use http::header::COOKIE;

use super::origin::is_within;
use super::response::Response;
use crate::http::timer::has_passed;
use crate::http::url::{Url, ascii_host};
use crate::http::{Cookie, Request, Result};
use crate::runtime::primitives::StaticMutex;
use crate::time;

/// A browser's limit on the name and the value together. The path has the same.
const MAX_COOKIE_BYTES: usize = 4096;
const MAX_COOKIES_PER_SITE: usize = 500;
const MAX_SITES: usize = 10_000;

/// Keeps the cookies that servers set, for a [`Client`](super::Client::jar) to send back. Clones
/// share their cookies, which are held in memory alone.
///
/// ```
/// use gonet::http::{Client, Cookie, CookieJar};
///
/// let jar = CookieJar::new();
/// let client = Client::new().jar(jar.clone());
///
/// let cookies = [Cookie::parse("id=7; Domain=example.co.uk")?, Cookie::parse("spy=1; Domain=co.uk")?];
/// jar.set_cookies(&"https://www.example.co.uk/".parse()?, cookies);
/// assert_eq!(jar.cookies(&"https://api.example.co.uk/".parse()?), [Cookie::new("id", "7")]);
/// # Ok::<(), gonet::http::Error>(())
/// ```
///
/// It knows the Public Suffix List, so no server can set a cookie for all of `co.uk` or `github.io`.
/// It ignores a cookie of more than 4 KiB. Beyond 500 cookies for a site the oldest goes, and beyond
/// 10,000 sites the one that has gone unused for longest.
#[doc(alias("Jar", "cookiejar", "PublicSuffixList"))]
#[derive(Clone, Default)]
pub struct CookieJar(Arc<StaticMutex<HashMap<String, Site>>>);

/// The cookies of a registered domain and the names under it, or of an address.
struct Site {
    /// The oldest comes first.
    cookies: Vec<StoredCookie>,
    last_used: Instant,
}

struct StoredCookie {
    /// Its name and value alone.
    pair: Cookie,
    domain: String,
    has_subdomains: bool,
    path: String,
    is_secure: bool,
    expires: Option<Instant>,
}

impl CookieJar {
    /// An empty jar.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// The names and values of the cookies that a request for `url` carries, with the longest paths
    /// first.
    #[doc(alias = "Cookies")]
    #[must_use]
    pub fn cookies(&self, url: &Url) -> Vec<Cookie> {
        let Some(host) = canonical_host(url) else {
            return Vec::new();
        };
        let mut sites = self.0.lock();
        let Some(site) = sites.get_mut(site_of(&host)) else {
            return Vec::new();
        };
        site.last_used = time::now();
        site.cookies.retain(|cookie| !has_passed(cookie.expires));
        let mut chosen = Vec::from_iter(site.cookies.iter().filter(|it| it.is_for(url, &host)));
        chosen.sort_by_key(|cookie| Reverse(cookie.path.len()));
        chosen.iter().map(|cookie| cookie.pair.clone()).collect()
    }

    /// Stores the cookies of a response from `url`. It ignores those that such a response may not
    /// set, and one that has expired deletes the cookie that it replaces.
    #[doc(alias = "SetCookies")]
    pub fn set_cookies(&self, url: &Url, cookies: impl IntoIterator<Item = Cookie>) {
        let Some(host) = canonical_host(url) else {
            return;
        };
        for cookie in cookies {
            if let Some(cookie) = StoredCookie::new(cookie, &host, url.path()) {
                self.store(site_of(&host), cookie);
            }
        }
    }

    pub(super) fn add_to(&self, request: &mut Request) -> Result<()> {
        for cookie in self.cookies(&url_of(request)) {
            request.add_cookie(&cookie)?;
        }
        Ok(())
    }

    /// Stores the cookies of `response`. Those of the same names leave the request's own field, so
    /// that a redirect does not send the old values beside the new.
    pub(super) fn update(&self, request: &mut Request, response: &Response) -> Result<()> {
        let cookies = Vec::from_iter(response.cookies());
        let own = Vec::from_iter(request.cookies());
        let is_replaced = |old: &Cookie| cookies.iter().any(|new| new.name == old.name);
        if own.iter().any(is_replaced) {
            request.headers_mut().remove(COOKIE);
            for cookie in own.iter().filter(|cookie| !is_replaced(cookie)) {
                request.add_cookie(cookie)?;
            }
        }
        self.set_cookies(&url_of(request), cookies);
        Ok(())
    }

    fn store(&self, site_name: &str, cookie: StoredCookie) {
        let mut sites = self.0.lock();
        if sites.len() >= MAX_SITES
            && !sites.contains_key(site_name)
            && let Some((stalest, _)) = sites.iter().min_by_key(|(name, it)| (it.last_used, *name))
        {
            let stalest = stalest.clone();
            sites.remove(&stalest);
        }
        let site = sites.entry(site_name.to_owned()).or_insert_with(|| Site {
            cookies: Vec::new(),
            last_used: time::now(),
        });
        match site
            .cookies
            .iter_mut()
            .find(|old| old.key() == cookie.key())
        {
            Some(old) => *old = cookie,
            None => site.cookies.push(cookie),
        }
        site.cookies.retain(|cookie| !has_passed(cookie.expires));
        if site.cookies.len() > MAX_COOKIES_PER_SITE {
            site.cookies.remove(0);
        }
    }
}

// It leaves the cookies out, since they are often credentials.
opaque_debug!(CookieJar);

impl StoredCookie {
    /// `None` if `host` may not set the cookie.
    fn new(cookie: Cookie, host: &str, request_path: &str) -> Option<Self> {
        let domain = cookie.domain.as_deref();
        let domain = domain.map(|it| it.strip_prefix('.').unwrap_or(it).to_ascii_lowercase());
        let has_subdomains = match &domain {
            None => false,
            // An address or a public suffix can only name itself.
            Some(domain) if is_address(host) || psl::domain_str(domain).is_none() => {
                if domain != host {
                    return None;
                }
                false
            }
            Some(domain) if is_within(host, domain) && is_within(domain, site_of(host)) => true,
            Some(_) => return None,
        };
        let path = match (cookie.path, request_path.rsplit_once('/')) {
            (Some(path), _) if path.starts_with('/') => path,
            (_, Some((directory, _))) if !directory.is_empty() => directory.to_owned(),
            _ => "/".to_owned(),
        };
        if path.len().max(cookie.name.len() + cookie.value.len()) > MAX_COOKIE_BYTES {
            return None;
        }
        let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        let life = cookie.max_age.or(cookie.expires.map(until));
        Some(Self {
            pair: Cookie::new(cookie.name, cookie.value).quoted(cookie.quoted),
            domain: domain.unwrap_or_else(|| host.to_owned()),
            has_subdomains,
            path,
            is_secure: cookie.secure,
            expires: life.and_then(time::from_now),
        })
    }

    /// A cookie replaces the one that has the same key.
    fn key(&self) -> [&str; 3] {
        [&self.pair.name, &self.domain, &self.path]
    }

    fn is_for(&self, url: &Url, host: &str) -> bool {
        let is_host = host == self.domain || self.has_subdomains && is_within(host, &self.domain);
        let path = if url.path().is_empty() {
            "/"
        } else {
            url.path()
        };
        let is_path = path.strip_prefix(&self.path).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/')
        });
        is_host && is_path && (!self.is_secure || url.scheme() == Some("https") || is_local(host))
    }
}

/// As in Go, a request's own `Host` decides whose cookies it has.
fn url_of(request: &Request) -> Url {
    let url = Url::from(request.uri());
    let host = request.header("host").filter(|host| !host.is_empty());
    let renamed = host.and_then(|host| url.resolve(&format!("//{host}{}", url.path())).ok());
    renamed.unwrap_or(url)
}

/// `None` unless `url` is one of HTTP.
fn canonical_host(url: &Url) -> Option<String> {
    if !matches!(url.scheme(), Some("http" | "https")) {
        return None;
    }
    let name = url.hostname();
    let name = name.strip_suffix('.').unwrap_or(name);
    match is_address(name) {
        true => Some(name.to_ascii_lowercase()),
        false => Some(ascii_host(name).ok()?.to_ascii_lowercase()),
    }
}

fn site_of(host: &str) -> &str {
    match is_address(host) {
        true => host,
        false => psl::domain_str(host).unwrap_or(host),
    }
}

fn is_address(host: &str) -> bool {
    host.contains(':') || host.parse::<IpAddr>().is_ok()
}

/// As in Go and in browsers, the machine itself counts as secure without TLS.
fn is_local(host: &str) -> bool {
    is_within(host, "localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
