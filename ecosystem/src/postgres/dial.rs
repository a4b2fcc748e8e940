//! Reaching a server, with TLS where it is due, and logging in.

use std::io::Read;
use std::time::Duration;

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::tls::{self, ClientConfig};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, SslNegotiation, TargetSessionAttrs};

use super::Result;
use super::session::Session;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The message that asks a server for TLS: its length, and the code 1234.5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// What a pool needs to open a session.
pub(super) struct Connector {
    /// For the driver, to which TLS is invisible.
    login: Config,
    endpoints: Vec<Endpoint>,
}

impl Connector {
    pub(super) fn new(url: &str, tls: Option<ClientConfig>) -> Result<Self> {
        // The driver does not know this mode, which is what `require` means here.
        let url = url.replace("sslmode=verify-full", "sslmode=require");
        let mut login: Config = url.parse()?;
        let (hosts, ips, ports) = (login.get_hosts(), login.get_hostaddrs(), login.get_ports());
        let mut endpoints = Vec::new();
        for index in 0..hosts.len().max(ips.len()) {
            let port = *ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            let ip = ips.get(index).map(ToString::to_string);
            let (network, address, server_name) = match (hosts.get(index), ip) {
                (Some(Host::Unix(folder)), None) => {
                    let path = format!("{}/.s.PGSQL.{port}", folder.display());
                    ("unix", path, String::new())
                }
                (Some(Host::Tcp(name)), ip) => {
                    let host = ip.as_ref().unwrap_or(name);
                    ("tcp", net::join_host_port(host, port), name.clone())
                }
                (_, Some(ip)) => ("tcp", net::join_host_port(&ip, port), ip),
                (None, None) => unreachable!("the index is within one of the lists"),
            };
            endpoints.push(Endpoint {
                network,
                address,
                server_name,
                mode: login.get_ssl_mode(),
                negotiation: login.get_ssl_negotiation(),
                tls: tls.clone(),
            });
        }
        if endpoints.is_empty() {
            return Err(net::Error::other("the connection string names no host").into());
        }
        login.ssl_mode(SslMode::Disable);
        Ok(Self { login, endpoints })
    }

    /// Tries each host in turn. If none will do, the error is the last one's.
    pub(super) fn connect(&self, ctx: &Context) -> Result<Session> {
        let mut failure = None;
        for endpoint in &self.endpoints {
            match self.connect_to(ctx, endpoint) {
                Ok(session) => return Ok(session),
                Err(error) => failure = Some(error),
            }
            if let Some(ended) = ctx.err() {
                return Err(ended.into());
            }
        }
        Err(failure.expect("there is at least one host"))
    }

    fn connect_to(&self, ctx: &Context, endpoint: &Endpoint) -> Result<Session> {
        let timeout = self.login.get_connect_timeout();
        let (ctx, _) = ctx.with_timeout(*timeout.unwrap_or(&DEFAULT_CONNECT_TIMEOUT));
        let mut session = Session::open(&ctx, endpoint, &self.login)?;
        let wanted = match self.login.get_target_session_attrs() {
            TargetSessionAttrs::ReadWrite => "off",
            TargetSessionAttrs::ReadOnly => "on",
            _ => return Ok(session),
        };
        let show = "SHOW transaction_read_only";
        let row = session.run(&ctx, async |client| client.query_one(show, &[]).await)?;
        if row.try_get::<_, &str>(0)? != wanted {
            let reason = format!("{} does not meet target_session_attrs", endpoint.address);
            return Err(net::Error::other(reason).into());
        }
        Ok(session)
    }
}

/// One server, and how to secure a conn to it.
#[derive(Clone)]
pub(super) struct Endpoint {
    network: &'static str,
    address: String,
    server_name: String,
    mode: SslMode,
    negotiation: SslNegotiation,
    tls: Option<ClientConfig>,
}

impl Endpoint {
    pub(super) fn dial(&self, ctx: &Context) -> net::Result<DynConn> {
        let conn = net::Dialer::new().dial_context(ctx, self.network, &self.address)?;
        // A Unix socket has no such address, and the server offers no TLS on one.
        let Some(peer) = conn.remote_addr().socket_addr() else {
            return Ok(conn);
        };
        let needs_tls = match self.mode {
            SslMode::Disable => false,
            SslMode::Prefer => self.tls.is_some() || !peer.ip().is_loopback(),
            _ => true,
        };
        if needs_tls {
            return ctx.run(|| self.secure(conn));
        }
        Ok(conn)
    }

    fn secure(&self, mut conn: DynConn) -> net::Result<DynConn> {
        if self.negotiation == SslNegotiation::Postgres {
            conn.write(&SSL_REQUEST)?;
            let mut answer = [0];
            conn.read_exact(&mut answer)?;
            if answer != *b"S" {
                let advice = "does not offer TLS: to allow clear text, set sslmode=disable";
                return Err(net::Error::other(format!("{} {advice}", self.address)));
            }
        }
        let config = match &self.tls {
            Some(config) => config.clone(),
            None => ClientConfig::system()?,
        };
        let conn = tls::client(conn, config.with_alpn(["postgresql"]), &self.server_name)?;
        conn.handshake()?;
        Ok(conn.into())
    }

    /// The very server that `conn` leads to, since a name can stand for several.
    pub(super) fn pinned_to(&self, conn: &DynConn) -> Self {
        let mut pinned = self.clone();
        if let Some(peer) = conn.remote_addr().socket_addr() {
            pinned.address = peer.to_string();
        }
        pinned
    }
}
