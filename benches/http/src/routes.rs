//! The server's routes. `go/routes.go` has the same ones.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use gonet::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use gonet::http::{
    Handler, Request, ResponseWriter, Result, ServeMux, file_server, handler_func, strip_prefix,
};
use harness::sizes::{MEBIBYTE, QUERY};

pub fn all(files: PathBuf) -> ServeMux {
    let mut mux = ServeMux::new();
    mux.handle_func("GET /hello/{name}", greet);
    mux.handle("GET /block/{name}", greet_after(|| thread::sleep(QUERY)));
    mux.handle("GET /block-briefly/{name}", greet_after(block_briefly));
    mux.handle("GET /block-rarely/{name}", greet_after(block_rarely));
    mux.handle(
        "GET /compute/{name}",
        greet_after(|| harness::work(100_000)),
    );
    mux.handle_func("GET /endless/{name}", endless);
    mux.handle_func("GET /events", events);
    mux.handle_func("GET /query", query);
    mux.handle_func("POST /upload", upload);
    mux.handle("GET /files/", strip_prefix("/files", file_server(files)));
    let large = vec![b'x'; MEBIBYTE];
    mux.handle_func("GET /download", move |w, _| {
        set_plain_text(w);
        w.headers_mut().insert(CONTENT_LENGTH, large.len().into());
        Ok(w.write_all(&large)?)
    });
    mux
}

fn set_plain_text(w: &mut ResponseWriter) {
    let plain_text = HeaderValue::from_static("text/plain");
    w.headers_mut().insert(CONTENT_TYPE, plain_text);
}

fn greet(w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
    set_plain_text(w);
    Ok(writeln!(w, "hello, {}", r.path_value("name"))?)
}

fn greet_after(task: fn()) -> impl Handler {
    handler_func(move |w, r| {
        task();
        greet(w, r)
    })
}

fn block_briefly() {
    thread::sleep(Duration::from_micros(300));
}

fn block_rarely() {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    if REQUESTS.fetch_add(1, Ordering::Relaxed) % 200 == 199 {
        thread::sleep(Duration::from_millis(100));
    }
}

fn endless(w: &mut ResponseWriter, _: &mut Request) -> Result<()> {
    static PIECE: [u8; 4096] = [b'x'; 4096];
    set_plain_text(w);
    loop {
        w.write_all(&PIECE)?;
    }
}

fn events(w: &mut ResponseWriter, _: &mut Request) -> Result<()> {
    set_plain_text(w);
    for _ in 0..100 {
        w.write_all(&[b'x'; 64])?;
        w.flush()?;
    }
    Ok(())
}

fn query(w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
    set_plain_text(w);
    for name in ["c", "g", "k", "o", "s"] {
        w.write_all(r.query_value(name).unwrap_or_default().as_bytes())?;
    }
    Ok(())
}

fn upload(w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
    let received = io::copy(r.body(), &mut io::sink())?;
    set_plain_text(w);
    Ok(writeln!(w, "{received}")?)
}
