//! An HTTP server that makes a query for each request. `go/postgres.go` is its counterpart.

use std::env;
use std::io::Write;

use anyhow::{Context as _, Result};
use gonet::context::Context;
use gonet::http::{ServeMux, Server};
use gonet::net;
use gonet_ecosystem::postgres::Pool;
use harness::sizes::{IDLE_TIMEOUT, LOOPBACK, QUERY};
use harness::{Args, UPSTREAM_VARIABLE};

const SQL: &str = "SELECT $1::text FROM pg_sleep($2)";

fn main() -> Result<()> {
    let count = Args::from_env()?.count;
    let url = env::var(UPSTREAM_VARIABLE).context(UPSTREAM_VARIABLE)?;
    let db = Pool::builder(&url).max_conns(count).build()?;
    // The pool is filled first, so that no login is measured.
    let conns = (0..count).map(|_| db.conn(&Context::background()));
    drop(conns.collect::<Result<Vec<_>, _>>()?);

    let mut mux = ServeMux::new();
    mux.handle_func("GET /hello/{name}", move |w, r| {
        let name = r.path_value("name");
        let row = db.query_one(r.context(), SQL, &[&name, &QUERY.as_secs_f64()])?;
        w.set_header("content-type", "text/plain")?;
        Ok(writeln!(w, "hello, {}", row.get::<_, &str>(0))?)
    });
    let server = Server::new(mux)
        .read_header_timeout(IDLE_TIMEOUT)
        .read_timeout(IDLE_TIMEOUT)
        .write_timeout(IDLE_TIMEOUT)
        .idle_timeout(IDLE_TIMEOUT)
        .unencrypted_http2(true);
    let listener = net::listen("tcp", LOOPBACK)?;
    harness::announce_server(listener.addr());
    Ok(server.serve(listener)?)
}
