//! Crates that need one of this package's adapters.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use gonet::context::Context;
use gonet::net::{self, DynConn, DynListener};
use gonet::{go, time};
use gonet_ecosystem::redis::Connection;
use redis::{ConnectionLike, TypedCommands};
use tempfile::TempDir;

use crate::child::{join, succeeds};

fn http_listener() -> Result<(DynListener, String)> {
    let listener = net::listen("tcp", "127.0.0.1:0")?;
    let url = format!("http://{}/", listener.addr());
    Ok((listener, url))
}

pub fn agent(timeout: Option<Duration>) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None);
    gonet_ecosystem::ureq::agent(config.timeout_global(timeout).build())
}

fn read_request(conn: &DynConn) -> Result<()> {
    let mut lines = BufReader::new(conn).lines();
    while !lines.next().context("the client has left")??.is_empty() {}
    Ok(())
}

#[test]
fn ureq_sends_requests_over_one_conn() {
    succeeds(|| {
        let (listener, url) = http_listener()?;
        go(move || {
            let conn = listener.accept()?;
            for body in ["one", "two"] {
                read_request(&conn)?;
                conn.write(
                    format!("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n{body}").as_bytes(),
                )?;
            }
            anyhow::Ok(())
        });
        let agent = agent(None);
        for body in ["one", "two"] {
            assert_eq!(agent.get(&url).call()?.body_mut().read_to_string()?, body);
        }
        Ok(())
    });
}

#[test]
fn ureq_never_goes_around_its_proxy() {
    succeeds(|| {
        let ((_target, url), (proxy, proxy_url)) = (http_listener()?, http_listener()?);
        go(move || {
            let conn = proxy.accept()?;
            for reply in ["\r\n", "Content-Length: 7\r\n\r\nproxied"] {
                read_request(&conn)?;
                conn.write(format!("HTTP/1.1 200 OK\r\n{reply}").as_bytes())?;
            }
            anyhow::Ok(())
        });
        let get_through = |scheme| {
            let proxy = ureq::Proxy::new(&proxy_url.replace("http", scheme))?;
            let config = ureq::Agent::config_builder().proxy(Some(proxy)).build();
            gonet_ecosystem::ureq::agent(config).get(&url).call()
        };
        assert_eq!(get_through("http")?.body_mut().read_to_string()?, "proxied");
        let result = get_through("https");
        assert!(
            matches!(result, Err(ureq::Error::TlsRequired)),
            "{result:?}"
        );
        for scheme in ["socks5", "socks5h"] {
            let result = get_through(scheme);
            let is_refused = matches!(result, Err(ureq::Error::ConnectProxyFailed(_)));
            assert!(is_refused, "{result:?}");
        }
        Ok(())
    });
}

#[test]
fn ureq_keeps_its_timeouts() {
    succeeds(|| {
        let (_listener, url) = http_listener()?;
        let result = agent(Some(Duration::from_millis(20))).get(&url).call();
        assert!(
            matches!(result, Err(ureq::Error::Timeout(ureq::Timeout::Global))),
            "{result:?}"
        );
        Ok(())
    });
}

#[test]
fn ureq_refuses_https_until_a_tls_connector_is_chained() {
    succeeds(|| {
        let (_listener, url) = http_listener()?;
        let result = agent(None).get(url.replace("http:", "https:")).call();
        assert!(
            matches!(result, Err(ureq::Error::TlsRequired)),
            "{result:?}"
        );
        Ok(())
    });
}

#[test]
fn a_context_cancels_a_request_of_ureq() {
    succeeds(|| {
        let (listener, url) = http_listener()?;
        let (ctx, cancel) = Context::background().with_cancel();
        let _server = go(move || {
            let conn = listener.accept()?;
            read_request(&conn)?;
            cancel.cancel();
            Ok::<_, anyhow::Error>(conn.read(&mut [0])?)
        });
        let Err(ureq::Error::Io(error)) = ctx.run(|| agent(None).get(&url).call()) else {
            bail!("the request did not fail with an I/O error");
        };
        assert!(net::Error::from(error).is_canceled());
        Ok(())
    });
}

/// A real Redis server on a Unix socket. Dropping it kills it.
struct Redis {
    server: Child,
    folder: TempDir,
}

impl Redis {
    fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        // The time limit ends the server even if this process is killed first.
        let server = Command::new("timeout")
            .args([
                "60",
                "redis-server",
                "--port",
                "0",
                "--unixsocket",
                "socket",
            ])
            .args(["--save", ""])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .spawn()?;
        let mut redis = Self { server, folder };
        while redis.connect().is_err() {
            if let Some(status) = redis.server.try_wait()? {
                bail!("redis-server did not start ({status}): run .ci/ecosystem");
            }
            time::sleep(Duration::from_millis(5));
        }
        Ok(redis)
    }

    fn connect(&self) -> net::Result<Connection> {
        let path = self.folder.path().join("socket");
        net::dial("unix", &path.to_string_lossy()).map(Connection::new)
    }

    fn wait_for_a_blocked_client(connection: &mut Connection) -> Result<()> {
        let mut info = || {
            redis::cmd("INFO")
                .arg("clients")
                .query::<String>(connection)
        };
        while !info()?.contains("blocked_clients:1") {}
        Ok(())
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        if let Ok(mut connection) = self.connect() {
            // The server closes the conn in place of a reply.
            let _ = redis::cmd("SHUTDOWN").exec(&mut connection);
        }
        let _ = self.server.wait();
    }
}

#[test]
fn redis_runs_commands_and_transactions() {
    succeeds(|| {
        let redis = Redis::start()?;
        let mut connection = redis.connect()?;
        connection.set("word", "text")?;
        assert!(connection.incr("word", 1).is_err());
        let mut transaction = redis::pipe();
        transaction.atomic().incr("count", 2).get("word");
        let replies: (i32, String) = transaction.query(&mut connection)?;
        assert_eq!(replies, (2, "text".to_owned()));
        assert!(connection.check_connection());
        Ok(())
    });
}

#[test]
fn a_blocking_redis_command_parks_only_its_goroutine() {
    succeeds(|| {
        let redis = Redis::start()?;
        let (mut consumer, mut producer) = (redis.connect()?, redis.connect()?);
        let popped = go(move || consumer.blpop("jobs", 0.0));
        Redis::wait_for_a_blocked_client(&mut producer)?;
        producer.rpush("jobs", "job")?;
        assert_eq!(join(popped)?, Some(["jobs", "job"].map(String::from)));
        Ok(())
    });
}

#[test]
fn a_context_cancels_a_redis_command_and_closes_its_conn() {
    succeeds(|| {
        let redis = Redis::start()?;
        let (mut consumer, mut observer) = (redis.connect()?, redis.connect()?);
        let (ctx, cancel) = Context::background().with_cancel();
        let canceller =
            go(move || Redis::wait_for_a_blocked_client(&mut observer).map(|()| cancel.cancel()));
        let error = ctx.run(|| consumer.blpop("jobs", 0.0)).unwrap_err();
        assert!(error.to_string().contains("canceled"), "{error}");
        assert!(!consumer.is_open());
        join(canceller)
    });
}
