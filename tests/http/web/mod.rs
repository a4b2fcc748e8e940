//! What a handler uses: fields, cookies, forms, files and middleware.

mod fields;

use gonet::http::{Method, Request};

/// A `GET` of `url` with `fields`.
fn request(url: &str, fields: &[(&'static str, &str)]) -> Request {
    let mut request = Request::new(Method::GET, url, "").unwrap();
    for (name, value) in fields {
        let value = value.as_bytes().try_into().unwrap();
        request.headers_mut().append(*name, value);
    }
    request
}
