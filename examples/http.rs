//! An HTTP/1.1 server made of `httparse`, which knows nothing of gonet, and a `DynConn`.
//!
//! Usage: `http [ADDRESS]`, by default on 127.0.0.1:8080.
//!
//! `GET /` greets, and `POST /echo` returns its body. Connections are kept alive. A head has at
//! most 8 KiB and 64 fields, a body 1 MiB, and each exchange 30 seconds. The descriptor limit
//! bounds the number of clients.

use std::io::{self, IoSlice, Read};
use std::time::Duration;

use gonet::io::BufReader;
use gonet::net::{self, DynConn};
use gonet::{go, time};

const MAX_HEAD: usize = 8 << 10;
const MAX_FIELDS: usize = 64;
const MAX_BODY: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client has to hang up after the last response.
const LINGER: Duration = Duration::from_secs(1);

/// A code and its reason.
type Status = &'static str;
const BAD_REQUEST: Status = "400 Bad Request";
const HEAD_TOO_LARGE: Status = "431 Request Header Fields Too Large";

struct Head {
    method: String,
    path: String,
    body_len: usize,
    expects_continue: bool,
    keep_alive: bool,
}

impl Head {
    fn new(request: &httparse::Request<'_, '_>) -> Result<Self, Status> {
        let field = |name: &'static str| {
            let fields = request.headers.iter();
            let named = fields.filter(move |field| field.name.eq_ignore_ascii_case(name));
            named.map(|field| String::from_utf8_lossy(field.value).to_ascii_lowercase())
        };
        let lists =
            |name, token| field(name).any(|list| list.split(',').any(|item| item.trim() == token));
        if field("transfer-encoding").next().is_some() {
            return Err("411 Length Required");
        }
        let body_len = match &field("content-length").collect::<Vec<_>>()[..] {
            [] => 0,
            [len] if !len.starts_with('+') => len.parse().map_err(|_| BAD_REQUEST)?,
            _ => return Err(BAD_REQUEST),
        };
        if body_len > MAX_BODY {
            return Err("413 Content Too Large");
        }
        let path = request.path.and_then(|target| target.split('?').next());
        let is_1_1 = request.version == Some(1);
        Ok(Self {
            method: request.method.ok_or(BAD_REQUEST)?.to_owned(),
            path: path.ok_or(BAD_REQUEST)?.to_owned(),
            body_len,
            expects_continue: is_1_1 && lists("expect", "100-continue"),
            keep_alive: is_1_1 && !lists("connection", "close"),
        })
    }
}

/// Shows the parser more and more of the buffer, until it has a head or a status to refuse with.
fn read_head(reader: &mut BufReader) -> net::Result<Result<Head, Status>> {
    loop {
        let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
        let mut request = httparse::Request::new(&mut fields);
        match request.parse(reader.buffer()) {
            Ok(httparse::Status::Complete(len)) => {
                let head = Head::new(&request);
                reader.discard(len)?;
                return Ok(head);
            }
            Ok(httparse::Status::Partial) => {}
            Err(httparse::Error::TooManyHeaders) => return Ok(Err(HEAD_TOO_LARGE)),
            Err(_) => return Ok(Err(BAD_REQUEST)),
        }
        if reader.buffered() == MAX_HEAD {
            return Ok(Err(HEAD_TOO_LARGE));
        }
        reader.peek(reader.buffered() + 1)?;
    }
}

fn route(head: &Head, body: Vec<u8>) -> (Status, Vec<u8>) {
    match (head.method.as_str(), head.path.as_str()) {
        ("GET" | "HEAD", "/") => ("200 OK", b"Hello from gonet\n".into()),
        ("POST", "/echo") => ("200 OK", body),
        _ => ("404 Not Found", b"try GET / or POST /echo\n".into()),
    }
}

fn response_head(status: Status, body_len: usize, keep_alive: bool) -> String {
    let close = if keep_alive {
        ""
    } else {
        "Connection: close\r\n"
    };
    format!("HTTP/1.1 {status}\r\nContent-Length: {body_len}\r\n{close}\r\n")
}

/// Answers one request, and returns whether another may follow.
fn exchange(c: &DynConn, reader: &mut BufReader) -> net::Result<bool> {
    c.set_deadline(time::from_now(TIMEOUT))?;
    if reader.peek(1)?.is_none() {
        return Ok(false);
    }
    let head = match read_head(reader)? {
        Ok(head) => head,
        Err(status) => {
            c.write(response_head(status, 0, false).as_bytes())?;
            return Ok(false);
        }
    };
    if head.expects_continue {
        c.write(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut body = vec![0; head.body_len];
    reader.read_exact(&mut body)?;

    let (status, body) = route(&head, body);
    let response = response_head(status, body.len(), head.keep_alive);
    let body = if head.method == "HEAD" { &[] } else { &*body };
    c.write_vectored(&[IoSlice::new(response.as_bytes()), IoSlice::new(body)])?;
    Ok(head.keep_alive)
}

fn serve(mut c: DynConn) -> net::Result<()> {
    let mut reader = BufReader::with_capacity(MAX_HEAD, c.clone());
    while exchange(&c, &mut reader)? {}

    // A client that is still sending would get a reset, and might never see why it was refused.
    c.close_write()?;
    c.set_read_deadline(time::from_now(LINGER))?;
    let _ = io::copy(&mut c, &mut io::sink());
    Ok(())
}

fn main() -> net::Result<()> {
    let address = std::env::args().nth(1);
    let l = net::listen("tcp", address.as_deref().unwrap_or("127.0.0.1:8080"))?;
    println!("listening on {}", l.addr());
    loop {
        let c = net::accept_with_backoff(&l, |error, _| eprintln!("{error}"))?;
        go(move || serve(c).inspect_err(|error| eprintln!("{error}")));
    }
}
