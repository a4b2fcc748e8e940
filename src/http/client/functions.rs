//! The calls that need no client of one's own.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::{Client, Response};
use crate::http::{Body, Result, Values};

/// Making a client never waits, so std's lock is safe here.
static DEFAULT: LazyLock<Client> = LazyLock::new(Client::new);

/// In a simulation, each host has its own.
fn default_client() -> Cow<'static, Client> {
    if let Some(own) = crate::runtime::sim::host_local(0, Client::new) {
        return Cow::Owned(own);
    }
    Cow::Borrowed(&DEFAULT)
}

/// Sends a `GET` with a [`Client`] that the whole process shares. It has no timeout, but
/// [`Context::run`](crate::context::Context::run) can end the call.
///
/// ```
/// use gonet::http::{self, StatusCode, httptest};
///
/// let server = httptest::Server::new(http::not_found)?;
/// let mut response = http::get(server.url())?;
/// assert_eq!(response.status(), StatusCode::NOT_FOUND);
/// assert_eq!(std::io::read_to_string(response.body())?, "404 page not found\n");
/// # Ok::<(), http::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`Client::get`].
#[doc(alias("Get", "DefaultClient"))]
pub fn get(url: &str) -> Result<Response> {
    default_client().get(url)
}

/// Sends a `HEAD` with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::head`].
#[doc(alias = "Head")]
pub fn head(url: &str) -> Result<Response> {
    default_client().head(url)
}

/// Sends a `POST` with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::post`].
#[doc(alias = "Post")]
pub fn post(url: &str, content_type: &str, body: impl Into<Body>) -> Result<Response> {
    default_client().post(url, content_type, body)
}

/// Posts a form with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::post_form`].
#[doc(alias = "PostForm")]
pub fn post_form(url: &str, form: &Values) -> Result<Response> {
    default_client().post_form(url, form)
}
