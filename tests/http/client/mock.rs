//! Servers that a test scripts byte by byte, and clients that can reach nothing but loopback.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::http::{self, Client, Handler, Proxy, Response, httptest};
use gonet::io::BufReader;
use gonet::net::{self, DialFn, Dialer, DynConn, DynListener};
use gonet::runtime::JoinHandle;
use gonet::sync::Chan;

use crate::common::{LATE, spawn, tcp_listener};

pub(super) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// A client that ignores the proxies of the environment.
pub(super) fn client() -> Client {
    Client::new().proxy(Proxy::none())
}

pub(super) fn text(response: http::Result<Response>) -> String {
    std::io::read_to_string(response.unwrap().body()).unwrap()
}

/// The error that reading the whole body ends with.
pub(super) fn body_error(response: &mut Response) -> http::Error {
    response
        .body()
        .read_to_end(&mut Vec::new())
        .unwrap_err()
        .into()
}

/// Starts a `GET` beside the caller.
pub(super) fn start_get(client: &Client, url: &str) -> JoinHandle<http::Result<Response>> {
    let (client, url) = (client.clone(), url.to_owned());
    spawn(move || client.get(&url))
}

/// Runs `test` with a client of a server for `handler`, over HTTP/1.1 and then over HTTP/2.
pub(super) fn in_both_versions<H: Handler>(handler: impl Fn() -> H, test: impl Fn(Client, &str)) {
    for http2 in [false, true] {
        println!("with HTTP/2: {http2}");
        let server = http::Server::new(handler()).unencrypted_http2(http2);
        let server = httptest::Server::start(server.error_log(|_| ())).unwrap();
        test(client().unencrypted_http2(http2), server.url());
    }
}

/// Dials one loopback address whatever it is asked for, and records what that was.
#[derive(Clone)]
pub(super) struct Dials {
    to: String,
    pub(super) asked: Chan<String>,
}

impl Dials {
    pub(super) fn to(address: impl ToString) -> Self {
        let (to, asked) = (address.to_string(), Chan::new(1024));
        Self { to, asked }
    }

    pub(super) fn dial_fn(&self) -> DialFn {
        let this = self.clone();
        DialFn::new(move |ctx, network, address| {
            this.asked.send(address.to_owned()).unwrap();
            Dialer::new().dial_context(ctx, network, &this.to)
        })
    }
}

/// A reader that gives what is sent on a channel, and ends when that is closed.
pub(super) struct Fed(pub(super) Chan<&'static str>);

impl Read for Fed {
    fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
        self.0.recv().unwrap_or_default().as_bytes().read(buf)
    }
}

/// A reader of endless zeros that counts them.
#[derive(Clone, Default)]
pub(super) struct Counted(Arc<AtomicUsize>);

impl Counted {
    pub(super) fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Read for Counted {
    fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
        buf.fill(0);
        self.0.fetch_add(buf.len(), SeqCst);
        Ok(buf.len())
    }
}

/// A listener whose conns the test serves itself.
pub(super) struct Mock {
    pub(super) listener: DynListener,
    pub(super) url: String,
}

impl Mock {
    pub(super) fn new() -> Self {
        let listener = tcp_listener();
        let url = format!("http://{}", listener.addr());
        Self { listener, url }
    }

    pub(super) fn accept(&self) -> Peer {
        Peer::new(self.listener.accept().unwrap())
    }

    /// Has `client` make a `GET` on a new conn, and answers it with `response`.
    pub(super) fn answer(&self, client: &Client, response: &str) -> (http::Result<Response>, Peer) {
        let call = start_get(client, &self.url);
        let mut peer = self.accept();
        peer.head();
        // A client that refuses the response may close before all of it is written.
        let _ = peer.conn.write(response.as_bytes());
        (call.join().unwrap(), peer)
    }
}

/// The server's end of a conn.
pub(super) struct Peer {
    pub(super) conn: DynConn,
    pub(super) reader: BufReader,
}

impl Peer {
    pub(super) fn new(conn: DynConn) -> Self {
        conn.set_deadline(gonet::time::from_now(LATE)).unwrap();
        let reader = BufReader::new(conn.clone());
        Self { conn, reader }
    }

    /// The lines of the next head, each with a line feed alone.
    pub(super) fn head(&mut self) -> String {
        let mut head = String::new();
        loop {
            match self.reader.read_line(1 << 16).unwrap().expect("a head") {
                b"" => return head,
                line => head.extend([str::from_utf8(line).unwrap(), "\n"]),
            }
        }
    }

    pub(super) fn take(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.reader.read_full(&mut bytes).unwrap();
        bytes
    }

    pub(super) fn send(&self, bytes: impl AsRef<[u8]>) {
        self.conn.write(bytes.as_ref()).unwrap();
    }

    /// Ends the stream, unless the client has already reset the conn for what it was sent.
    pub(super) fn hang_up(&self) {
        if let Err(error) = self.conn.close_write() {
            assert_eq!(error.raw_os_error(), Some(libc::ENOTCONN), "{error}");
        }
    }

    /// Serves one `GET` of `client` on this conn.
    pub(super) fn serve(&mut self, client: &Client, url: &str) {
        let call = start_get(client, url);
        self.head();
        self.send(OK);
        assert_eq!(text(call.join().unwrap()), "ok");
    }

    /// Waits until the client has closed or reset the conn.
    pub(super) fn await_close(&mut self) {
        let ended: net::Result<()> = loop {
            match self.reader.read(&mut [0; 16 << 10]) {
                Ok(1..) => {}
                ended => break ended.map(drop),
            }
        };
        assert!(
            !ended.is_err_and(|error| error.is_timeout()),
            "the conn is still open"
        );
    }
}
