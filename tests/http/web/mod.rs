//! What a handler uses: fields, cookies, forms, files and middleware.

mod fields;
mod files;
mod forms;
mod wrapping;

use gonet::http::httptest::ResponseRecorder;
use gonet::http::{self, Handler, Method, Request};

type Fields<'a> = &'a [(&'static str, &'a str)];

/// A `GET` of `url` with `fields`.
fn request(url: &str, fields: Fields) -> Request {
    let mut request = Request::new(Method::GET, url, "").unwrap();
    for (name, value) in fields {
        let value = value.as_bytes().try_into().unwrap();
        request.headers_mut().append(*name, value);
    }
    request
}

/// What `handler` writes for such a request.
fn call(handler: &impl Handler, url: &str, fields: Fields) -> ResponseRecorder {
    let mut w = ResponseRecorder::new();
    handler
        .serve_http(&mut w, &mut request(url, fields))
        .unwrap();
    w
}

fn text(w: &ResponseRecorder) -> &str {
    str::from_utf8(w.body()).unwrap()
}

/// The status that a client gets if a handler passes `result` on.
fn status_of<T>(result: http::Result<T>) -> u16 {
    let w = ResponseRecorder::new();
    w.status_after(&result.map(drop)).as_u16()
}

/// Bytes in which a piece that is out of place shows.
fn pattern(len: usize) -> Vec<u8> {
    Vec::from_iter((0..len).map(|index| (index % 251) as u8))
}
