//! Other crates inside the server of `gonet::http`.

use anyhow::Result;
use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use gonet::http::{self, ServeMux, Server};
use gonet::{go, net};
use tower::ServiceExt;

use crate::child::succeeds;

/// Starts a server, and returns its address.
pub fn serve(mux: ServeMux) -> Result<String> {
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
