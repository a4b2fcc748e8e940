//! `ServeMux`: registering handlers, and choosing the answer to a request.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, ptr};

use http::header::{ALLOW, CONNECTION};
use http::{HeaderValue, Method, StatusCode, Version};

use super::pattern::Pattern;
use super::tree::Tree;
use crate::http::handler::recover;
use crate::http::url::{check_escapes, clean_path};
use crate::http::{Error, Handler, Request, ResponseWriter, Result, error, not_found, redirect};
use crate::net;

/// A [`Handler`] that passes each request to the handler with the most specific matching pattern.
///
/// ```
/// use gonet::http::httptest::ResponseRecorder;
/// use gonet::http::{Handler, Method, Request, ServeMux};
/// use std::io::Write;
///
/// let mut mux = ServeMux::new();
/// mux.handle_func("GET /users/{id}", |w, r| Ok(write!(w, "user {}", r.path_value("id"))?));
/// mux.handle_func("GET /users/me", |w, _| Ok(write!(w, "you")?));
///
/// let mut w = ResponseRecorder::new();
/// mux.serve_http(&mut w, &mut Request::new(Method::GET, "/users/7", "")?)?;
/// assert_eq!(w.body(), b"user 7");
/// # Ok::<(), gonet::http::Error>(())
/// ```
///
/// # Patterns
///
/// A pattern is `[METHOD ][HOST]/PATH`, as in Go 1.22 and later.
///
/// | pattern | matches |
/// | --- | --- |
/// | `/about` | that path, with any method and host |
/// | `GET /about` | only `GET` and `HEAD` |
/// | `example.com/about` | only that host, on any port |
/// | `/users/{id}` | any one segment in place of `{id}`, which [`Request::path_value`] returns |
/// | `/files/{path...}` | all that follows, which may be nothing |
/// | `/files/` | the same without a name, so `/` matches every path |
/// | `/files/{$}` | only `/files/` |
///
/// Paths are compared segment by segment with their escapes decoded, so `%2F` does not divide one.
///
/// # Precedence
///
/// The order of registration does not matter. A pattern with a host comes before one without.
/// Otherwise one pattern is more specific than another if it matches only a part of the requests
/// that the other does. Two that share a request, with neither more specific, are in conflict, and
/// the second is refused.
///
/// # What the mux answers by itself
///
/// | request | status |
/// | --- | --- |
/// | a path with an empty, `.` or `..` segment, unless the method is `CONNECT` | 307 to the clean path |
/// | `/files`, if only `/files/` has a pattern of its own | 307 to that |
/// | a path that matches only with other methods | 405, with `Allow` |
/// | any other that matches nothing | 404 |
/// | a malformed escape, a wildcard whose value is not UTF-8, or the target `*` | 400 |
#[derive(Default)]
pub struct ServeMux {
    /// Holds indices into `entries`.
    tree: Tree,
    entries: Vec<Registration>,
}

struct Registration {
    pattern: Arc<Pattern>,
    handler: Box<dyn Handler>,
    registered_at: &'static Location<'static>,
}

enum Answer<'a> {
    Handler(&'a Registration),
    Redirect(String),
    WrongMethod { allow: String },
    NotFound,
}

impl ServeMux {
    /// A mux with no patterns.
    #[doc(alias = "NewServeMux")]
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers `handler` for the requests that match `pattern`.
    ///
    /// # Panics
    ///
    /// Where [`try_handle`](Self::try_handle) fails.
    #[doc(alias = "Handle")]
    #[track_caller]
    pub fn handle(&mut self, pattern: &str, handler: impl Handler) {
        if let Err(error) = self.try_handle(pattern, handler) {
            panic!("{error}");
        }
    }

    /// Like [`handle`](Self::handle), for a closure, whose parameters then need no types.
    ///
    /// # Panics
    ///
    /// Where [`try_handle`](Self::try_handle) fails.
    #[doc(alias = "HandleFunc")]
    #[track_caller]
    pub fn handle_func(
        &mut self,
        pattern: &str,
        handler: impl Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
    ) {
        self.handle(pattern, handler);
    }

    /// Like [`handle`](Self::handle), for a pattern that is not written in the program.
    ///
    /// # Errors
    ///
    /// The pattern is malformed, or [conflicts](Self#precedence) with one that is registered. The
    /// mux is then unchanged.
    #[track_caller]
    pub fn try_handle(&mut self, pattern: &str, handler: impl Handler) -> Result<()> {
        self.register(pattern, Box::new(handler), Location::caller())
            .map_err(|text| Error::new(ErrorKind::InvalidInput, text))
    }

    fn register(
        &mut self,
        text: &str,
        handler: Box<dyn Handler>,
        registered_at: &'static Location<'static>,
    ) -> std::result::Result<(), String> {
        let pattern = Pattern::parse(text).map_err(|error| format!("parsing {text:?}: {error}"))?;
        for index in self.tree.overlapping(&pattern) {
            let other = &self.entries[index];
            if let Some(conflict) = pattern.conflict_with(&other.pattern) {
                return Err(format!(
                    "pattern {text:?} (registered at {registered_at}) conflicts with pattern {:?} \
                     (registered at {}): {conflict}",
                    other.pattern.text, other.registered_at,
                ));
            }
        }
        self.tree.insert(&pattern, self.entries.len());
        self.entries.push(Registration {
            pattern: Arc::new(pattern),
            handler,
            registered_at,
        });
        Ok(())
    }

    fn answer(&self, r: &Request) -> Answer<'_> {
        let (method, asked) = (r.method(), r.uri().path());
        let host = if self.tree.has_hosts() { r.host() } else { "" };
        let (host, path) = if method == Method::CONNECT {
            (host, asked.into())
        } else {
            (without_port(host), clean_path(asked))
        };
        let find = |path: &str| Some(&self.entries[self.tree.find(host, method, path)?]);
        let is_exact = |entry: Option<&Registration>, path: &str| {
            entry.is_some_and(|entry| !entry.pattern.absorbs_part_of(path))
        };

        let entry = find(&path);
        let with_slash =
            (!is_exact(entry, &path) && !path.ends_with('/')).then(|| [&path, "/"].concat());
        match (entry, with_slash) {
            (_, Some(other)) if !path.is_empty() && is_exact(find(&other), &other) => {
                Answer::Redirect(other)
            }
            _ if path != asked => Answer::Redirect(path.into()),
            (Some(entry), _) => Answer::Handler(entry),
            (None, with_slash) => {
                // As in Go, only the target's own host counts for a CONNECT here.
                let is_hostless = method == Method::CONNECT && r.uri().authority().is_none();
                let host = if is_hostless { "" } else { host };
                let paths = with_slash.as_deref().into_iter().chain([&*path]);
                Answer::refusal(
                    paths
                        .flat_map(|path| self.tree.methods(host, path))
                        .collect(),
                )
            }
        }
    }
}

impl Answer<'_> {
    /// For a request that matches nothing, though it would with any of `methods`.
    fn refusal(mut methods: BTreeSet<&str>) -> Self {
        if methods.is_empty() {
            return Self::NotFound;
        }
        if methods.contains("GET") {
            methods.insert("HEAD");
        }
        let allow = Vec::from_iter(methods).join(", ");
        Self::WrongMethod { allow }
    }
}

impl Handler for ServeMux {
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        const BAD_REQUEST: StatusCode = StatusCode::BAD_REQUEST;
        if r.uri().path() == "*" {
            if r.version() >= Version::HTTP_11 {
                let close = HeaderValue::from_static("close");
                w.headers_mut().insert(CONNECTION, close);
            }
            w.write_header(BAD_REQUEST);
            return Ok(());
        }
        if check_escapes(r.uri().path()).is_err() {
            return error(w, "400 Bad Request: invalid URL escape", BAD_REQUEST);
        }
        match self.answer(r) {
            Answer::Handler(entry) => {
                if let Some(exchange) = w.exchange() {
                    // The handler of a subtree may route further by hand.
                    let path = entry.pattern.is_subtree().then(|| r.uri().path());
                    exchange.set_route((ptr::from_ref(entry), r.method(), path));
                }
                let (route, uri) = r.route_mut();
                match route.enter(&entry.pattern, uri) {
                    Ok(()) => recover(|| entry.handler.serve_http(w, r)),
                    Err(_) => error(w, "400 Bad Request: the path is not UTF-8", BAD_REQUEST),
                }
            }
            Answer::Redirect(mut url) => {
                if let Some(query) = r.uri().query().filter(|query| !query.is_empty()) {
                    url.extend(["?", query]);
                }
                redirect(w, r, &url, StatusCode::TEMPORARY_REDIRECT)
            }
            Answer::WrongMethod { allow } => {
                w.headers_mut().insert(ALLOW, allow.try_into()?);
                error(w, "Method Not Allowed", StatusCode::METHOD_NOT_ALLOWED)
            }
            Answer::NotFound => not_found(w, r),
        }
    }
}

impl fmt::Debug for ServeMux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns = Vec::from_iter(self.entries.iter().map(|entry| &entry.pattern.text));
        f.debug_tuple("ServeMux").field(&patterns).finish()
    }
}

fn without_port(host: &str) -> &str {
    // The check spares the common case the making of an error.
    let split = host.contains(':').then(|| net::split_host_port(host).ok());
    split.flatten().map_or(host, |(host, _)| host)
}
