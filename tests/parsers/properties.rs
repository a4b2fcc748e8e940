//! What must hold of each parser, whatever its input. The targets in `fuzz/` call these too.
//!
//! Those that speak a protocol run in a simulation, where nothing reaches the network and a hang
//! is a failure.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use gonet::context::Context;
use gonet::http::httptest::ResponseRecorder;
use gonet::http::url::{self, Url};
use gonet::http::{self, Client, Handler, Proxy, Request, ServeMux, Server, Uri, Values};
use gonet::net::{
    self, ControlMessage, DialFn, DnsConfig, DnsError, DynConn, IpExt, PipeListener, UnixConn,
    UnixNetwork, ZonedIp,
};
use gonet::{go, sim};

/// A pipe of this capacity delivers any input in one piece.
const WHOLE: usize = 1 << 20;

/// The input is a URL and, on a second line, a reference. Printing a URL keeps its meaning.
pub fn url(input: &[u8]) {
    let escaped = url::query_escape(input);
    assert_eq!(url::query_unescape(&escaped).unwrap(), input);
    assert_eq!(url::path_unescape(&url::path_escape(input)).unwrap(), input);
    if let Ok(values) = Values::parse(input) {
        assert_eq!(Values::parse(values.encode()).unwrap(), values);
    }

    let text = String::from_utf8_lossy(input);
    let (base, reference) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(base) = Url::parse(base) else { return };
    assert_eq!(Url::parse(&base.to_string()).unwrap(), base);
    if let Ok(uri) = Uri::try_from(&base) {
        assert_eq!(uri.query(), base.query());
    }
    let derived = [base.resolve(reference), base.join_path([reference])];
    for url in derived.into_iter().flatten() {
        let printed = Url::parse(&url.to_string()).unwrap();
        assert_eq!(
            (printed.scheme(), printed.host(), printed.query()),
            (url.scheme(), url.host(), url.query())
        );
    }
}

/// The input is a method and a target, and then a pattern on each line. The order in which patterns
/// are registered changes neither their conflicts nor the answer.
pub fn mux(input: &[u8]) {
    fn register(mux: &mut ServeMux, pattern: &str) -> http::Result<()> {
        let name = pattern.to_owned();
        let handler = http::handler_func(move |w, _| Ok(w.write_all(name.as_bytes())?));
        mux.try_handle(pattern, handler)
    }

    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let (method, target) = lines.next().and_then(|line| line.split_once(' ')).unzip();
    let (mut forwards, mut backwards) = (ServeMux::new(), ServeMux::new());
    let mut accepted = Vec::new();
    for pattern in lines {
        if register(&mut forwards, pattern).is_ok() {
            accepted.push(pattern);
        }
    }
    for pattern in accepted.into_iter().rev() {
        register(&mut backwards, pattern).unwrap();
    }

    let answer = |mux: &ServeMux| {
        let mut request = Request::new(method?.parse().ok()?, target?, "").ok()?;
        let mut w = ResponseRecorder::new();
        mux.serve_http(&mut w, &mut request).unwrap();
        let body = w.body().to_vec();
        let (head, _) = w.result().unwrap().into_parts();
        Some((head.status, head.headers, body))
    };
    assert_eq!(answer(&forwards), answer(&backwards));
}

/// The input is what a SOCKS5 proxy sends. The client takes exactly a valid handshake from it, and
/// fails on any other.
pub fn socks5(input: &[u8]) {
    let after_handshake = || {
        let ([5, 0, reply @ ..] | [5, 2, _, 0, reply @ ..]) = input else {
            return None;
        };
        match reply {
            [5, 0, _, 1, rest @ ..] => rest.get(4 + 2..),
            [5, 0, _, 4, rest @ ..] => rest.get(16 + 2..),
            [5, 0, _, 3, len, rest @ ..] => rest.get(usize::from(*len) + 2..),
            _ => None,
        }
    };
    let proxy = Proxy::all("socks5://user:secret@proxy.test").unwrap();
    let Some(rest) = after_handshake() else {
        return assert_eq!(fetch(proxy, input.to_vec(), WHOLE), None);
    };
    let mut sent = input[..input.len() - rest.len()].to_vec();
    sent.extend(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    let (_, body) = fetch(proxy, sent, WHOLE).unwrap();
    assert_eq!(body.unwrap(), b"ok");
}

/// Whatever is read as an address is read as the same one after it has been printed.
pub fn address(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    if let Ok((host, port)) = net::split_host_port(text) {
        let joined = net::join_host_port(host, port);
        assert_eq!(net::split_host_port(&joined).unwrap(), (host, port));
    }
    if let Ok(addr) = text.parse::<ZonedIp>() {
        assert_eq!(addr.to_string().parse::<ZonedIp>().unwrap(), addr);
        assert_eq!(net::parse_ip(&addr.ip.to_string()), Some(addr.ip));
    }
    if let Ok((ip, network)) = net::parse_cidr(text) {
        assert_eq!(net::parse_cidr(&network.to_string()).unwrap().1, network);
        // An IPv4-mapped address is in no IPv6 network, as in Go.
        assert_eq!(ip.is_in(network), ip.is_ipv4() == network.addr().is_ipv4());
    }
    if let Ok(mac) = net::parse_mac(text) {
        assert_eq!(net::parse_mac(&mac.to_string()).unwrap(), mac);
    }
    if let Ok(number) = text.parse::<i128>() {
        let port = u16::try_from(number).ok();
        assert_eq!(net::lookup_port("tcp", text).ok(), port);
    }
}

/// The input is both `resolv.conf` and the hosts file. Servers are dialled only by literal
/// addresses, and a name has only addresses that are in the file.
pub fn resolver(input: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, input).unwrap();
    let text = String::from_utf8_lossy(input);
    let words = text.split(|c: char| c.is_ascii_whitespace() || c == '#' || c == '%');
    let listed: Vec<IpAddr> = words.filter_map(net::parse_ip).collect();

    simulate(move || {
        let (ctx, cancel) = Context::background().with_cancel();
        let servers = Arc::new(Mutex::new(Vec::new()));
        let dialled = Arc::clone(&servers);
        let refuse = DialFn::new(move |_, _, server| {
            let mut dialled = dialled.lock().unwrap();
            dialled.push(server.to_owned());
            // As in Go, `attempts` has no limit.
            if dialled.len() == 50 {
                drop(dialled);
                cancel.cancel();
            }
            Err(net::Error::other("no server"))
        });
        let config = DnsConfig::new().resolv_conf(&path).hosts(&path);
        let resolver = config.nsswitch_conf(&path).dial(refuse).build();

        match resolver.lookup_host(&ctx, "db") {
            Ok(found) => assert!(found.iter().all(|ip| listed.contains(ip)), "{found:?}"),
            Err(error) => {
                // A source's panic comes back as an error.
                let reason = error.downcast_ref::<DnsError>().unwrap().reason();
                assert!(!reason.contains("panicked"), "{error}");
            }
        }
        for server in servers.lock().unwrap().iter() {
            let (host, port) = net::split_host_port(server).unwrap();
            assert!(host.parse::<ZonedIp>().is_ok() && port == "53", "{server}");
        }
    });
}

/// The input chooses the reader's options and room, and then a message with each pair of bytes.
/// Descriptors and credentials arrive whole, or the read says that some were lost.
pub fn control_message(input: &[u8]) {
    /// The kernel ignores this level on a Unix socket.
    const LEVEL: i32 = 17;
    let [options, room, messages @ ..] = input else {
        return;
    };
    let null = File::open("/dev/null").unwrap();
    let (fds, data) = ([null.as_fd(); 7], [0xff; 255]);
    let (writer, reader) = UnixConn::pair(UnixNetwork::Datagram).unwrap();
    let wants_credentials = options & 1 == 1;
    reader.set_receive_credentials(wants_credentials).unwrap();
    let credentials = reader.peer_credentials().unwrap();

    let (mut control, mut space, mut sent_fds) = (Vec::new(), 0, 0);
    for &[kind, len] in messages.as_chunks().0.iter().take(32) {
        let len = usize::from(len);
        let (message, data_len) = match kind % 3 {
            0 => {
                let fds = &fds[..1 + len % fds.len()];
                sent_fds += fds.len();
                (ControlMessage::Rights(fds), size_of_val(fds))
            }
            1 => (ControlMessage::Credentials(credentials), 12),
            _ => {
                let (level, kind, data) = (LEVEL, kind.into(), &data[..len]);
                (ControlMessage::Other { level, kind, data }, len)
            }
        };
        control.push(message);
        space += ControlMessage::space(data_len);
    }
    let written = writer.write_msg(b"x", &control, None);
    assert_eq!(written.is_ok(), space <= 4096, "{written:?}");
    if written.is_err() {
        return;
    }

    let mut room = vec![0xff; usize::from(*room)];
    let got = reader.read_msg(&mut [0], &mut room).unwrap();
    let has_credentials = got.control_messages().any(
        |message| matches!(message, ControlMessage::Credentials(sender) if sender == credentials),
    );
    let is_whole = got.fds.len() == sent_fds && has_credentials == wants_credentials;
    assert_eq!(got.control_truncated, !is_whole);
}

/// The input is what a client sends. The server finds the same requests in it however it is cut up.
pub fn http1_request(input: &[u8]) {
    let requests_through = |capacity| {
        let input = input.to_vec();
        simulate(move || {
            let seen = Arc::new(Mutex::new(Vec::new()));
            let log = Arc::clone(&seen);
            let handler = http::handler_func(move |_, r| {
                let head = format!("{} {} {:?}", r.method(), r.uri(), r.headers());
                let body = read_body(r.body());
                log.lock().unwrap().push((head, body));
                Ok(())
            });
            let server = Server::new(handler).error_log(|_| {});
            let listener = PipeListener::new(capacity);
            let conn = listener.dial().unwrap();
            go!([server] server.serve(listener.into()));
            play(&conn, &input);
            server.shutdown(&Context::background()).unwrap();
            seen.lock().unwrap().clone()
        })
    };
    assert_eq!(requests_through(piece_len(input)), requests_through(WHOLE));
}

/// The input is what a server sends. The client finds the same response in it however it is cut up.
pub fn http1_response(input: &[u8]) {
    let through = |capacity| fetch(Proxy::none(), input.to_vec(), capacity);
    assert_eq!(through(piece_len(input)), through(WHOLE));
}

fn simulate<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    sim::run_seeded(0, body)
}

/// A few bytes, and more for a long input, which would otherwise take long.
fn piece_len(input: &[u8]) -> usize {
    1 + input.len() % 7 + input.len() / 64
}

/// Sends `bytes` and the end of the stream, and discards what comes back until that ends too.
fn play(conn: &DynConn, bytes: &[u8]) {
    let mut replies = conn.clone();
    let discarding = go(move || io::copy(&mut replies, &mut io::sink()));
    // The peer may hang up at any point.
    let _ = conn.write(bytes);
    let _ = conn.close_write();
    let _ = discarding.join().unwrap();
}

/// The head and the body that a client makes of `reply`, which comes through a pipe of `capacity`.
fn fetch(proxy: Proxy, reply: Vec<u8>, capacity: usize) -> Option<(String, Option<Vec<u8>>)> {
    simulate(move || {
        let dial = DialFn::new(move |_, _, _| {
            let (conn, peer) = net::buffered_pipe(capacity);
            go!([reply] {
                // Bytes that come before any request would make the conn unfit for use.
                let _ = peer.read(&mut [0]);
                play(&peer, &reply);
            });
            Ok(conn)
        });
        let client = Client::new().proxy(proxy).dial(dial);
        let request = Request::new(http::Method::GET, "http://origin.test/", "").unwrap();
        let mut response = client.round_trip(request).ok()?;
        let head = format!("{} {:?}", response.status(), response.headers());
        Some((head, read_body(response.body())))
    })
}

fn read_body(body: &mut http::Body) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    Read::read_to_end(body, &mut bytes).ok()?;
    Some(bytes)
}
