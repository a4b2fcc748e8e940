//! Whole responses in one call: errors and redirects.

use std::fmt::Display;
use std::io::Write;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::{Request, ResponseWriter, Result, url};

/// Replies with `status`, and with `message` as a line of plain text that no browser takes for HTML.
///
/// If the handler then returns an error, that is logged, and this reply is sent rather than a 500.
/// As in Go, the status cannot change once anything has been written.
///
/// # Errors
///
/// Those of writing to `w`.
#[doc(alias = "Error")]
pub fn error(w: &mut ResponseWriter, message: impl Display, status: StatusCode) -> Result<()> {
    let headers = w.headers_mut();
    headers.remove(CONTENT_LENGTH);
    let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
    headers.insert(CONTENT_TYPE, plain_text);
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    w.write_error_reply(status, message)
}

/// Replies with a 404. The function is itself a [`Handler`](super::Handler).
///
/// # Errors
///
/// Those of writing to `w`.
#[doc(alias("NotFound", "NotFoundHandler"))]
pub fn not_found(w: &mut ResponseWriter, _: &mut Request) -> Result<()> {
    error(w, "404 page not found", StatusCode::NOT_FOUND)
}

/// Replies with a redirect to `url`, which may be relative to the request's path.
///
/// Control characters and what is not ASCII are percent-encoded, so `url` cannot add a field to the
/// header. Unless a `Content-Type` is set, a `GET` also gets a small page with the link.
///
/// # Errors
///
/// Those of writing to `w`.
#[doc(alias("Redirect", "RedirectHandler"))]
pub fn redirect(w: &mut ResponseWriter, r: &Request, url: &str, status: StatusCode) -> Result<()> {
    let url = resolve(r.uri().path(), url);
    let headers = w.headers_mut();
    let location = utf8_percent_encode(&url, CONTROLS).to_string();
    headers.insert(LOCATION, location.try_into()?);
    let has_page =
        !headers.contains_key(CONTENT_TYPE) && matches!(*r.method(), Method::GET | Method::HEAD);
    if has_page {
        let html = HeaderValue::from_static("text/html; charset=utf-8");
        headers.insert(CONTENT_TYPE, html);
    }
    w.write_header(status);
    if has_page && r.method() == Method::GET {
        let reason = status.canonical_reason().unwrap_or_default();
        writeln!(w, "<a href=\"{}\">{reason}</a>.\n", escape_html(&url))?;
    }
    Ok(())
}

/// Makes a `url` that has neither scheme nor host into a clean path from the root.
fn resolve(base: &str, url: &str) -> String {
    let (path, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let has_scheme = path.split('/').next().is_some_and(|it| it.contains(':'));
    let has_host = path.starts_with("//") && !path.starts_with("///");
    if has_scheme || has_host {
        return url.to_owned();
    }
    let directory = match base.rfind('/') {
        Some(end) if !path.starts_with('/') => &base[..end],
        _ => "",
    };
    let joined = format!("{directory}/{path}");
    // A browser reads `/\host` as `//host`, which would leave the site.
    url::clean_path(&joined).replace('\\', "%5C") + rest
}

pub(super) fn escape_html(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&#34;"),
            '\'' => escaped.push_str("&#39;"),
            _ => escaped.push(character),
        }
    }
    escaped
}
