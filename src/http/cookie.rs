//! `Cookie`, and the `Cookie` and `Set-Cookie` fields that carry one.

use std::fmt;
use std::io::ErrorKind;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderName, HeaderValue};

use super::{Error, Request, ResponseWriter, Result};

/// The last second of the year 9999, which is the latest that a date in a header can name.
const LATEST_DATE: Duration = Duration::from_secs(253_402_300_799);

/// A cookie of RFC 6265. Each field is public, and has a method of its name that sets it.
///
/// ```
/// use gonet::http::{Cookie, SameSite, httptest::ResponseRecorder};
///
/// let mut w = ResponseRecorder::new();
/// w.set_cookie(&Cookie::new("id", "7").path("/").http_only(true).same_site(SameSite::Lax))?;
/// assert_eq!(w.header("set-cookie"), Some("id=7; Path=/; HttpOnly; SameSite=Lax"));
/// # Ok::<(), gonet::http::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cookie {
    /// The name, which is a token, as that of a field is.
    pub name: String,
    /// Printable ASCII without `"`, `;` or `\`. Encode anything else, with base64 for example.
    pub value: String,
    /// Whether the value travels between double quotes. One with a space or a comma always does.
    pub quoted: bool,
    /// The paths that it is sent to. By default, those in the directory of the request that set it.
    pub path: Option<String>,
    /// The domain that it is sent to, with its subdomains. By default, only the host that set it.
    pub domain: Option<String>,
    /// When it expires.
    pub expires: Option<SystemTime>,
    /// How long it lasts, which overrides `expires`. Zero deletes it, as a negative `MaxAge` does
    /// in Go.
    pub max_age: Option<Duration>,
    /// Whether it is sent only over HTTPS.
    pub secure: bool,
    /// Whether it is hidden from scripts.
    pub http_only: bool,
    /// Whether it is sent with requests that another site causes.
    pub same_site: Option<SameSite>,
    /// Whether a browser keeps it apart for each top-level site. That needs `secure`.
    pub partitioned: bool,
}

/// Which requests from other sites carry a [`Cookie`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SameSite {
    /// None of them.
    Strict,
    /// Those that navigate to this site with a safe method, as following a link does.
    Lax,
    /// All of them. Browsers accept this only on a cookie that is `secure`.
    None,
}

macro_rules! setters {
    ($($field:ident: $type:ty => $value:expr,)+) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $value;
            self
        }
    )+};
}

impl Cookie {
    /// A cookie with no attributes, which lasts until the browser is closed.
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            ..Self::default()
        }
    }

    setters! {
        quoted: bool => quoted,
        path: impl Into<String> => Some(path.into()),
        domain: impl Into<String> => Some(domain.into()),
        expires: SystemTime => Some(expires),
        max_age: Duration => Some(max_age),
        secure: bool => secure,
        http_only: bool => http_only,
        same_site: SameSite => Some(same_site),
        partitioned: bool => partitioned,
    }

    /// Reads the value of a `Set-Cookie` field. An attribute that is unknown or malformed is ignored.
    ///
    /// # Errors
    ///
    /// The name or the value is malformed.
    #[doc(alias = "ParseSetCookie")]
    pub fn parse(line: impl AsRef<[u8]>) -> Result<Self> {
        let line = String::from_utf8_lossy(line.as_ref());
        let mut parts = line.split(';').map(str::trim_ascii);
        let Some((name, value)) = parts.next().and_then(|pair| pair.split_once('=')) else {
            return Err(invalid("http: '=' not found in cookie"));
        };
        let mut cookie = Self::from_pair(name, value)?;
        for attribute in parts {
            let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            if value.chars().all(is_value_char) {
                cookie.set_attribute(name.trim_ascii(), value.trim_ascii());
            }
        }
        Ok(cookie)
    }

    fn from_pair(name: &str, value: &str) -> Result<Self> {
        let unquoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let cookie = Self::new(name.trim_ascii(), unquoted.unwrap_or(value));
        cookie.check_pair()?;
        Ok(cookie.quoted(unquoted.is_some()))
    }

    fn set_attribute(&mut self, name: &str, value: &str) {
        let text = || (!value.is_empty()).then(|| value.to_owned());
        match name.to_ascii_lowercase().as_str() {
            "path" => self.path = text(),
            "domain" => self.domain = text(),
            "expires" => self.expires = parse_date(value),
            "max-age" => {
                if let Ok(seconds) = value.parse::<i64>() {
                    self.max_age = Some(Duration::from_secs(seconds.try_into().unwrap_or(0)));
                }
            }
            "secure" => self.secure = true,
            "httponly" => self.http_only = true,
            "partitioned" => self.partitioned = true,
            "samesite" => {
                self.same_site = match value.to_ascii_lowercase().as_str() {
                    "strict" => Some(SameSite::Strict),
                    "lax" => Some(SameSite::Lax),
                    "none" => Some(SameSite::None),
                    _ => None,
                }
            }
            _ => {}
        }
    }

    fn check_pair(&self) -> Result<()> {
        if HeaderName::from_bytes(self.name.as_bytes()).is_err() || self.name.contains('"') {
            let text = format!("http: invalid cookie name {:?}", self.name);
            return Err(invalid(text));
        }
        self.check_text("value", &self.value, is_value_char)
    }

    fn check_text(&self, part: &str, text: &str, is_allowed: fn(char) -> bool) -> Result<()> {
        match text.chars().find(|&character| !is_allowed(character)) {
            Some(found) => Err(invalid(format!(
                "http: invalid character {found:?} in the {part} of cookie {:?}",
                self.name
            ))),
            None => Ok(()),
        }
    }

    /// `name=value`, as both fields have it.
    fn pair(&self) -> Result<String> {
        self.check_pair()?;
        let is_quoted = self.quoted || self.value.contains([' ', ',']);
        let quote = if is_quoted { "\"" } else { "" };
        Ok(format!("{}={quote}{}{quote}", self.name, self.value))
    }

    /// The value of a `Set-Cookie` field.
    fn line(&self) -> Result<String> {
        let mut parts = vec![self.pair()?];
        if let Some(path) = &self.path {
            self.check_text("path", path, |it| matches!(it, ' '..='~') && it != ';')?;
            parts.push(format!("Path={path}"));
        }
        if let Some(domain) = &self.domain {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
            self.check_text("domain", domain, is_allowed)?;
            parts.push(format!("Domain={}", domain.trim_start_matches('.')));
        }
        if let Some(expires) = self.expires {
            parts.push(format!("Expires={}", format_date(expires)));
        }
        if let Some(max_age) = self.max_age {
            // Rounding down would make a short life into a deletion.
            parts.push(format!(
                "Max-Age={}",
                max_age.as_nanos().div_ceil(1_000_000_000)
            ));
        }
        if self.http_only {
            parts.push("HttpOnly".into());
        }
        if self.secure {
            parts.push("Secure".into());
        }
        if let Some(same_site) = self.same_site {
            parts.push(format!("SameSite={same_site:?}"));
        }
        if self.partitioned {
            if !self.secure {
                return Err(invalid("http: partitioned cookies must be set with Secure"));
            }
            parts.push("Partitioned".into());
        }
        Ok(parts.join("; "))
    }
}

/// It leaves the value out, since that is often a credential.
impl fmt::Debug for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cookie")
            .field("name", &self.name)
            .field("path", &self.path)
            .field("domain", &self.domain)
            .finish_non_exhaustive()
    }
}

impl Request {
    /// The value of the first cookie called `name`.
    #[doc(alias = "Cookie")]
    pub fn cookie(&self, name: &str) -> Option<String> {
        let mut named = self.cookie_pairs().filter(|pair| pair.0 == name);
        let cookie = named.find_map(|(name, value)| Cookie::from_pair(name, value).ok())?;
        Some(cookie.value)
    }

    /// The cookies that the request carries, without any that are malformed.
    #[doc(alias("Cookies", "CookiesNamed", "ParseCookie"))]
    pub fn cookies(&self) -> impl Iterator<Item = Cookie> {
        let pairs = self.cookie_pairs();
        pairs.filter_map(|(name, value)| Cookie::from_pair(name, value).ok())
    }

    fn cookie_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.headers().get_all(COOKIE).into_iter();
        lines
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
            .filter_map(|pair| str::from_utf8(pair.trim_ascii()).ok())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(name, value)| (name.trim_ascii(), value))
    }

    /// Adds the name and the value of `cookie` to the request's `Cookie` field.
    ///
    /// # Errors
    ///
    /// The name or the value has a character that a cookie cannot carry.
    #[doc(alias = "AddCookie")]
    pub fn add_cookie(&mut self, cookie: &Cookie) -> Result<()> {
        let pair = cookie.pair()?;
        let earlier = self.headers().get_all(COOKIE).into_iter();
        let mut pairs = Vec::from_iter(earlier.map(HeaderValue::as_bytes));
        pairs.push(pair.as_bytes());
        let mut line = HeaderValue::try_from(pairs.join(&b"; "[..]))?;
        line.set_sensitive(true);
        self.headers_mut().insert(COOKIE, line);
        Ok(())
    }
}

impl ResponseWriter {
    /// Adds a `Set-Cookie` field to the header.
    ///
    /// # Errors
    ///
    /// Part of the cookie has a character that it cannot carry, which Go would drop, or the cookie is
    /// partitioned and not secure.
    #[doc(alias = "SetCookie")]
    pub fn set_cookie(&mut self, cookie: &Cookie) -> Result<()> {
        let mut line = HeaderValue::try_from(cookie.line()?)?;
        line.set_sensitive(true);
        self.headers_mut().append(SET_COOKIE, line);
        Ok(())
    }
}

fn is_value_char(character: char) -> bool {
    matches!(character, ' '..='~') && !matches!(character, '"' | ';' | '\\')
}

fn invalid(text: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidData, text.into())
}

/// A date for a header. A time outside the years 1970 to 9999 becomes the nearest within them.
pub(super) fn format_date(time: SystemTime) -> String {
    httpdate::fmt_http_date(time.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST_DATE))
}

/// Reads a date of HTTP, or one of the variations that cookies have: with dashes, with the wrong
/// weekday, or, to delete the cookie, from before 1970.
fn parse_date(text: &str) -> Option<SystemTime> {
    if let Ok(date) = httpdate::parse_http_date(text) {
        return Some(date);
    }
    let mut words = text.split([' ', '-', ',']).filter(|it| !it.is_empty());
    let (_weekday, day, month) = (words.next()?, words.next()?, words.next()?);
    let (year, time) = (words.next()?, words.next()?);
    let year = match (year.parse::<u16>().ok()?, year.len()) {
        (year @ ..70, 2) => year + 2000,
        (year, 2) => year + 1900,
        (..1970, _) => return Some(UNIX_EPOCH),
        (year, _) => year,
    };
    // The parser accepts only the weekday that is right for the date.
    let weekdays = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
    weekdays.iter().find_map(|weekday| {
        httpdate::parse_http_date(&format!("{weekday}, {day:0>2} {month} {year} {time} GMT")).ok()
    })
}
