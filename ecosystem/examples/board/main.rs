//! A whole web service: a board where users log in, share files and chat.
//!
//! Usage: `board UPLOAD_FOLDER [ADDRESS]`, by default on 127.0.0.1:8080, with PostgreSQL's URL in
//! `DATABASE_URL`. To try it with a throwaway database, run this in `ecosystem/`:
//!
//! ```sh
//! ../.ci/with-postgres cargo run --all-features --example board -- /tmp/uploads
//! ```
//!
//! On SIGTERM or Ctrl-C it finishes the requests in progress, ends the event streams and chats, and
//! exits. Its cookie is `Secure`, so anywhere but on loopback it needs `serve_tls` or a proxy with
//! TLS. Anybody can sign up, and it leaves the rate of sign-ups and logins for a proxy to limit.

mod accounts;
mod files;
mod live;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use gonet::context::Context;
use gonet::http::{self, Handler, ServeMux, Server};
use gonet::signal::{self, Signal};
use gonet::sync::{Semaphore, WaitGroup};
use gonet::{net, time};
use gonet_ecosystem::postgres::Pool;
use tracing::{error, info};

use live::Topic;

const STATIC_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/board/static");
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// What the handlers share. They are its methods.
struct Board {
    db: Pool,
    upload_folder: PathBuf,
    /// Bounds the passwords that are hashed at once, since each takes a core and 46 MiB.
    hashing: Semaphore,
    news: Topic,
    room: Topic,
    /// The open WebSockets, for which a server's shutdown does not wait.
    chats: WaitGroup,
}

fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let mut args = std::env::args().skip(1);
    let upload_folder = args
        .next()
        .context("usage: board UPLOAD_FOLDER [ADDRESS]")?;
    let address = args.next().unwrap_or_else(|| "127.0.0.1:8080".into());
    let database_url = std::env::var("DATABASE_URL").context("reading DATABASE_URL")?;
    let signals = [Signal::INTERRUPT, Signal::TERMINATE];
    let (running, _) = signal::notify_context(&Context::background(), &signals)?;

    // It lives as long as the process, so each route can keep a plain reference to it.
    let board: &Board = Box::leak(Box::new(Board {
        db: Pool::builder(&database_url).max_conns(20).build()?,
        upload_folder: upload_folder.into(),
        hashing: Semaphore::new(4),
        news: Topic::default(),
        room: Topic::default(),
        chats: WaitGroup::new(),
    }));
    std::fs::create_dir_all(&board.upload_folder).context("making the upload folder")?;
    board
        .db
        .batch_execute(&running, include_str!("schema.sql"))?;

    let server = Server::new(logged(protected(http::gzip_handler(routes(board)))))
        .read_timeout(READ_TIMEOUT)
        .error_log(|error| error!("{error}"));
    let listener = net::listen("tcp", &address)?;
    info!("listening on http://{}", listener.addr());
    server.serve_until(&running, listener, DRAIN_TIMEOUT)?;
    let closed = board.chats.wait_timeout(DRAIN_TIMEOUT);
    closed.context("closing the chats")
}

fn routes(board: &'static Board) -> ServeMux {
    let mut mux = ServeMux::new();
    mux.handle("GET /", http::file_server(STATIC_FOLDER));
    mux.handle_func("POST /signup", |w, r| board.sign_up(w, r));
    mux.handle_func("POST /login", |w, r| board.log_in(w, r));
    mux.handle_func("POST /logout", |w, r| board.log_out(w, r));
    mux.handle_func("GET /files", |w, r| board.list_files(w, r));
    mux.handle_func("POST /files", |w, r| board.upload(w, r));
    mux.handle_func("GET /files/{id}", |w, r| board.download(w, r));
    mux.handle_func("GET /events", |w, r| board.stream_news(w, r));
    mux.handle_func("GET /chat", |w, r| board.chat(w, r));
    mux
}

/// Keeps other sites from posting in a user's name, framing the page, or getting a script into it.
fn protected(next: impl Handler) -> impl Handler {
    const POLICY: &str = "default-src 'self'; frame-ancestors 'none'";
    let next = http::cross_origin_handler(&[], next);
    http::handler_func(move |w, r| {
        w.set_header("content-security-policy", POLICY)?;
        w.set_header("x-content-type-options", "nosniff")?;
        next.serve_http(w, r)
    })
}

/// Logs a line for each request, also if its handler fails or panics.
fn logged(next: impl Handler) -> impl Handler {
    http::handler_func(move |w, r| {
        let start = time::now();
        let served = next.serve_http(w, r);
        info!(
            client = %r.remote_addr(),
            method = %r.method(),
            path = r.uri().path(),
            status = w.status_after(&served).as_u16(),
            bytes = w.bytes_written(),
            took = ?time::since(start),
        );
        served
    })
}
