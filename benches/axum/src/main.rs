//! The benchmark's HTTP server, written with axum. It is only run on one core.

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use harness::Args;
use harness::sizes::{IDLE_TIMEOUT, LOOPBACK};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::runtime;
use tower_http::timeout::TimeoutLayer;

fn main() -> Result<()> {
    let Args { program, .. } = Args::from_env()?;
    ensure!(program == "http-server", "no program is named {program:?}");
    runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(serve())
}

async fn greet(Path(name): Path<String>) -> String {
    format!("hello, {name}\n")
}

/// Does what `axum::serve` does, which has no way to set a timeout for a request's head.
async fn serve() -> Result<()> {
    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, IDLE_TIMEOUT);
    let router = Router::new()
        .route("/hello/{name}", get(greet))
        .layer(timeout);
    // Without this, the router builds each route's service again for every request.
    let service = TowerToHyperService::new(router.with_state::<()>(()));
    let listener = TcpListener::bind(LOOPBACK).await?;
    harness::announce_server(listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service.clone();
        tokio::spawn(async move {
            let mut builder = auto::Builder::new(TokioExecutor::new());
            builder
                .http1()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT);
            builder
                .serve_connection(TokioIo::new(stream), service)
                .await
        });
    }
}
