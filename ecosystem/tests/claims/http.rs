//! Other crates inside the server of `gonet::http`.

use anyhow::Result;
use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use gonet::http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use gonet::http::{self, HeaderValue, Request, ResponseWriter, ServeMux, Server, StatusCode};
use gonet::{go, net};
use tower::ServiceExt;
use tungstenite::WebSocket;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;

use crate::child::succeeds;
use crate::unchanged::assert_echoes;

/// Starts a server, and returns its address.
fn serve(mux: ServeMux) -> Result<String> {
    let listener = net::listen("tcp", "127.0.0.1:0")?;
    let address = listener.addr().to_string();
    go(move || Server::new(mux).serve(listener));
    Ok(address)
}

#[test]
fn an_axum_router_is_a_handler() {
    async fn greet(Path(name): Path<String>, greeting: String) -> String {
        assert!(tokio::runtime::Handle::try_current().is_err());
        format!("{greeting}, {name}")
    }

    succeeds(|| {
        let router = Router::new().route("/api/{name}", post(greet));
        let mut mux = ServeMux::new();
        mux.handle(
            "/api/",
            http::service_handler(move |request| router.clone().oneshot(request)),
        );
        let url = format!("http://{}/api/gopher", serve(mux)?);

        let agent = crate::adapted::agent(None);
        let mut response = agent.post(&url).send("hello")?;
        assert_eq!(response.body_mut().read_to_string()?, "hello, gopher");
        let refusal = agent.get(&url).call();
        assert!(
            matches!(refusal, Err(ureq::Error::StatusCode(405))),
            "{refusal:?}"
        );
        Ok(())
    });
}

fn echo_websocket(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    let accept = derive_accept_key(r.headers()[SEC_WEBSOCKET_KEY].as_bytes());
    w.headers_mut().extend([
        (CONNECTION, HeaderValue::from_static("upgrade")),
        (UPGRADE, HeaderValue::from_static("websocket")),
        (SEC_WEBSOCKET_ACCEPT, accept.parse().unwrap()),
    ]);
    w.write_header(StatusCode::SWITCHING_PROTOCOLS);
    let mut socket = WebSocket::from_raw_socket(w.hijack()?, Role::Server, None);
    while let Ok(message) = socket.read() {
        socket.send(message).unwrap();
    }
    Ok(())
}

#[test]
fn tungstenite_serves_a_hijacked_conn() {
    succeeds(|| {
        let mut mux = ServeMux::new();
        mux.handle_func("GET /echo", echo_websocket);
        let conn = net::dial("tcp", &serve(mux)?)?;
        assert_echoes(&mut tungstenite::client("ws://localhost/echo", conn)?.0)
    });
}
