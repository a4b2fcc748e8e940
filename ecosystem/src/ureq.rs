//! ureq's lookups, dials and I/O, through gonet.

use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{self, DynConn, Liveness};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    Transport,
};
use ureq::{Agent, Error, Proxy};

/// An agent whose waits park the goroutine, and end with the context that it runs under.
///
/// It uses the HTTP proxy of `config`, and fails a request that needs a SOCKS proxy. For `https`,
/// chain one of ureq's TLS connectors after [`Dial`].
pub fn agent(config: Config) -> Agent {
    let connector = RefuseTls
        .chain(ConnectProxyConnector::default())
        .chain(Dial);
    Agent::with_parts(config, connector, NoLookup)
}

/// ureq itself would send an `https` proxy its credentials in clear text.
#[derive(Debug)]
struct RefuseTls;

impl Connector for RefuseTls {
    type Out = ();

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<()>, Error> {
        if details.needs_tls() {
            return Err(Error::TlsRequired);
        }
        Ok(None)
    }
}

/// Leaves the name to [`Dial`], since ureq's own resolver blocks the thread.
#[derive(Debug)]
pub struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        if proxy_for(uri, config).is_some_and(Proxy::resolve_target) {
            return Err(unsupported_proxy());
        }
        Ok(self.empty())
    }
}

/// Dials the host of a request, unless an earlier connector has reached it through a proxy.
#[derive(Debug)]
pub struct Dial;

impl<In: Transport> Connector<In> for Dial {
    type Out = Either<In, Conn>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        chained: Option<In>,
    ) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = chained {
            return Ok(Some(Either::A(tunnel)));
        }
        let ConnectionDetails {
            uri,
            config,
            timeout,
            ..
        } = *details;
        if proxy_for(uri, config).is_some() {
            return Err(unsupported_proxy());
        }
        let host = uri.host().ok_or(Error::HostNotFound)?;
        let port = uri
            .port_u16()
            .unwrap_or(if details.needs_tls() { 443 } else { 80 });
        let dialer = net::Dialer::new().deadline(deadline(timeout));
        let conn = dialer.dial_context(&Context::current(), "tcp", &format!("{host}:{port}"));
        Ok(Some(Either::B(Conn {
            conn: conn.map_err(|error| convert(error, timeout))?,
            buffers: LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()),
        })))
    }
}

fn proxy_for<'a>(uri: &Uri, config: &'a Config) -> Option<&'a Proxy> {
    config.proxy().filter(|proxy| !proxy.is_no_proxy(uri))
}

fn unsupported_proxy() -> Error {
    let text = "only an HTTP proxy that looks up the target's name itself is supported";
    Error::ConnectProxyFailed(text.to_owned())
}

/// A conn with the buffers that ureq reads from and writes to.
#[derive(Debug)]
pub struct Conn {
    conn: DynConn,
    buffers: LazyBuffers,
}

impl Transport for Conn {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let timeout = timeout.for_write();
        self.conn
            .set_write_deadline(deadline(timeout))
            .and_then(|()| self.conn.write(&self.buffers.output()[..amount]))
            .map_err(|error| convert(error, timeout))?;
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let timeout = timeout.for_read();
        let count = self
            .conn
            .set_read_deadline(deadline(timeout))
            .and_then(|()| self.conn.read(self.buffers.input_append_buf()))
            .map_err(|error| convert(error, timeout))?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.conn.liveness() == Liveness::Idle
    }
}

fn deadline(timeout: NextTimeout) -> Option<Instant> {
    let after: Duration = *timeout.not_zero()?;
    gonet::time::from_now(after)
}

fn convert(error: net::Error, timeout: NextTimeout) -> Error {
    match error.is_timeout() {
        true => Error::Timeout(timeout.reason),
        false => Error::Io(error.into()),
    }
}
