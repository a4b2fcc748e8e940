//! Go's `net/http`, with plain blocking handlers. Needs the `http` feature.
//!
//! ```no_run
//! use gonet::http::{self, ServeMux};
//! use std::io::Write;
//!
//! let mut mux = ServeMux::new();
//! mux.handle_func("GET /hello/{name}", |w, r| {
//!     writeln!(w, "hello, {}", r.path_value("name"))?;
//!     Ok(())
//! });
//! http::listen_and_serve("127.0.0.1:8080", mux)?;
//! # Ok::<(), http::Error>(())
//! ```
//!
//! It all runs on gonet's own workers, with no async runtime. The crate's `docs/http.md` and
//! `docs/http-client.md` are guides, and list the differences from Go.
//!
//! | for | see |
//! | --- | --- |
//! | answering a request | [`Handler`], [`Request`], [`ResponseWriter`], [`Body`] |
//! | cookies, uploads and files | [`Cookie`], [`FormFile`], [`multipart`], [`file_server`] |
//! | middleware | [`gzip_handler`], [`cross_origin_handler`], [`ResponseWrapper`] |
//! | routing | [`ServeMux`], [`strip_prefix`] |
//! | timeouts, limits, TLS and shutdown | [`Server`], [`timeout_handler`], [`max_bytes_handler`] |
//! | sending a request | [`get`], [`post`], [`Client`], [`RoundTripper`], [`CookieJar`] |
//! | URLs, queries and forms | [`url`], [`Values`] |
//! | passing requests on | [`ReverseProxy`], [`service_handler`] |
//! | tests | [`httptest`] |

// From the bottom up. Code uses only its own group and those before it.

// What the client and the server share.
mod body;
mod error;
mod fields;
mod form;
mod http1;
mod http2;
mod timer;
pub mod url;
mod wire;

// What a handler sees.
mod content;
mod cookie;
mod disk;
mod exchange;
mod files;
mod form_data;
mod gzip;
mod handler;
pub mod multipart;
mod mux;
mod reply;
mod request;
mod response_writer;
mod service;
mod sniff;

mod server;

// The client, and the handler that is built on it.
mod client;
mod reverse_proxy;

pub mod httptest;

#[doc(no_inline)]
pub use ::http::{
    Extensions, HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version, header,
};
#[doc(no_inline)]
pub use bytes::Bytes;

pub use body::Body;
pub use client::{Client, CookieJar, Proxy, Response, RoundTripper, get, head, post, post_form};
pub use content::serve_content;
pub use cookie::{Cookie, SameSite};
pub use error::{Error, MaxBytesError, OrStatus, Result};
pub use files::{file_server, serve_file};
pub use form::Values;
pub use form_data::FormFile;
pub use gzip::gzip_handler;
pub use handler::{
    Handler, cross_origin_handler, handler_func, max_bytes_handler, strip_prefix, timeout_handler,
};
pub use mux::ServeMux;
pub use reply::{error, not_found, redirect};
pub use request::Request;
pub use response_writer::{ResponseWrapper, ResponseWriter};
pub use reverse_proxy::ReverseProxy;
#[cfg(feature = "tls")]
pub use server::listen_and_serve_tls;
pub use server::{Server, listen_and_serve};
pub use service::service_handler;
pub use sniff::detect_content_type;
