//! The client and the reverse proxy, against servers of Go's `net/http`.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use gonet::http::{self, Body, Client, Method, Proxy, Request, ReverseProxy, httptest};
use gonet::tls::ClientConfig;
use serde_json::Value;

use crate::common::{eventually, in_child, open_sockets, watchdog};

/// The running `server.go`.
struct Go {
    process: Child,
    announced: Value,
}

impl Go {
    fn start() -> Self {
        let mut process = Command::new("go")
            .args([
                "run",
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/http_peers/server.go"),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Go is installed");
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        let announced = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        Self { process, announced }
    }

    fn get(&self, name: &str) -> &str {
        self.announced[name].as_str().unwrap()
    }

    fn client(&self) -> Client {
        let config = ClientConfig::trusting_pem(self.get("certificate")).unwrap();
        Client::new().proxy(Proxy::none()).tls_config(config)
    }
}

impl Drop for Go {
    /// Waiting closes its standard input.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

const SERVERS: [(&str, &str); 3] = [
    ("http1", "HTTP/1.1"),
    ("https1", "HTTP/1.1"),
    ("https2", "HTTP/2.0"),
];

fn text(response: http::Result<http::Response>) -> String {
    io::read_to_string(response.unwrap().body()).unwrap()
}

/// Everything that must work between `client` and Go's handlers, which speak `version`.
fn exercise(client: &Client, base: &str, version: &str) {
    println!("{base}, to Go's {version}");
    let url = |path| format!("{base}{path}");
    let who = text(client.get(&url("/who")));
    assert!(who.starts_with(version), "{who}");
    assert_eq!(text(client.get(&url("/who"))), who, "the conn is reused");

    let data = "0123456789".repeat(600_000);
    let reader = |len| Body::from_reader(io::Cursor::new(data.clone()), len);
    for (path, body, declared) in [
        ("/moved", data.clone().into(), "6000000"),
        ("/echo", reader(Some(6_000_000)), "6000000"),
        ("/echo", reader(None), "-1"),
    ] {
        let mut response = client.post(&url(path), "text/plain", body).unwrap();
        assert!(io::read_to_string(response.body()).unwrap() == data);
        assert_eq!(
            response.body().trailers().unwrap()["declared-length"],
            declared
        );
    }
    assert!(text(client.get(&url("/gzip"))) == "words ".repeat(100_000));

    let endless = Body::from_reader(io::repeat(0), None);
    assert_eq!(
        client
            .post(&url("/refuse"), "a/b", endless)
            .unwrap()
            .status(),
        413
    );
    let cut = client.get(&url("/cut"));
    cut.and_then(|mut response| Ok(response.body().read_to_end(&mut Vec::new())?))
        .unwrap_err();

    let mut stalled = client.get(&url("/stall")).unwrap();
    assert_eq!(stalled.body().next_chunk().unwrap().unwrap(), "first");
    drop(stalled);
    assert_eq!(text(client.get(&url("/left"))), "true");

    let mut request = Request::new(Method::GET, &url("/upgrade"), "").unwrap();
    request
        .headers_mut()
        .insert("connection", "upgrade".parse().unwrap());
    request
        .headers_mut()
        .insert("upgrade", "echo".parse().unwrap());
    let conn = client.send(request).unwrap().into_conn().unwrap();
    conn.write(b"ping").unwrap();
    conn.close_write().unwrap();
    assert_eq!(io::read_to_string(conn).unwrap(), "ping");

    // That is more than the 250 streams that Go allows on a conn.
    let callers = Vec::from_iter((0..300).map(|caller| {
        let (client, url) = (client.clone(), url("/echo"));
        gonet::go(move || {
            assert_eq!(
                text(client.post(&url, "a/b", caller.to_string())),
                caller.to_string()
            )
        })
    }));
    callers
        .into_iter()
        .for_each(|caller| caller.join().unwrap());
}

#[test]
fn the_client_works_with_go_and_leaves_nothing_behind() {
    in_child(|| {
        let go = Go::start();
        let before = (0, open_sockets());
        for (server, version) in SERVERS {
            exercise(&go.client(), go.get(server), version);
        }
        eventually("all is released", || {
            (gonet::num_goroutine(), open_sockets()) == before
        });
    });
}

#[test]
fn the_reverse_proxy_works_in_front_of_go() {
    watchdog(|| {
        let go = Go::start();
        for (server, version) in SERVERS {
            // Each has a pool of its own, where no conn of the other's requests can arrive late.
            let proxy = || {
                let proxy = ReverseProxy::new(go.get(server)).unwrap();
                http::Server::new(proxy.client(go.client())).error_log(|_| ())
            };
            for front in [
                httptest::Server::start(proxy()),
                httptest::Server::start_tls(proxy()),
            ] {
                let front = front.unwrap();
                exercise(&front.client(), front.url(), version);
            }
        }
    });
}

#[test]
fn no_get_fails_when_go_closes_idle_conns_under_it() {
    watchdog(|| {
        let go = Go::start();
        let config = ClientConfig::trusting_pem(go.get("certificate")).unwrap();
        for client in [
            go.client(),
            go.client().tls_config(config.with_alpn(["http/1.1"])),
        ] {
            // The pauses are spread around the server's idle timeout of 20 ms.
            for pause in (16_000..24_000)
                .step_by(200)
                .map(std::time::Duration::from_micros)
            {
                assert!(
                    text(client.get(&format!("{}/who", go.get("impatient")))).starts_with("HTTP/")
                );
                gonet::time::sleep(pause);
            }
        }
    });
}
