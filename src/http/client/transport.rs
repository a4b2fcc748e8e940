//! One request and one response: finding a conn, and trying again where that is safe.

use std::sync::Arc;
use std::time::Duration;

use super::connect::connect;
use super::failure::{Attempt, Retry};
use super::message::{Additions, Message};
use super::options::Options;
use super::origin::Origin;
use super::pool::{Lease, Pool};
use super::proxy::Hop;
use super::response::Response;
use super::{http1, http2, wait};
use crate::context::Context;
use crate::http::Result;
use crate::time;

/// The pause before each retry. The first is for a conn that died while idle, and the later ones
/// are for an HTTP/2 server that keeps refusing the stream.
const RETRY_PAUSES_MS: [u64; 5] = [0, 0, 10, 100, 1000];

/// Go's `http.Transport`: a pool, and the options that its conns were made with.
pub(super) struct Transport {
    pub(super) options: Options,
    pub(super) pool: Arc<Pool>,
}

/// What stays the same through the attempts at one request.
struct Trip<'a> {
    transport: &'a Transport,
    ctx: &'a Context,
    origin: Origin,
    proxy: Option<&'a Hop>,
    additions: Additions,
    head_timeout: Option<Duration>,
}

impl Transport {
    pub(super) fn new(options: Options) -> Arc<Self> {
        let pool = Pool::new(options.pool);
        Arc::new(Self { options, pool })
    }

    pub(super) fn round_trip(
        &self,
        ctx: &Context,
        message: &mut Message,
        additions: Additions,
        head_timeout: Option<Duration>,
    ) -> Result<Response> {
        let origin = Origin::of(&message.url)?;
        wait::check(ctx)?;
        let trip = Trip {
            transport: self,
            ctx,
            proxy: self.options.proxy.hop_for(&origin)?,
            origin,
            additions,
            head_timeout,
        };
        let mut pauses = RETRY_PAUSES_MS.into_iter();
        let mut is_retry = false;
        loop {
            let Attempt { error, retry } = match trip.attempt(message, is_retry) {
                Ok(mut response) => {
                    response.url = message.url.clone();
                    return Ok(response);
                }
                Err(attempt) => attempt,
            };
            let is_safe =
                retry == Retry::Safe || retry == Retry::IfIdempotent && message.is_idempotent();
            let pause = pauses
                .next()
                .filter(|_| is_safe && !message.payload.is_spent());
            let pause = Duration::from_millis(pause.ok_or(error)?);
            wait::under(ctx, time::sleep_async(pause))?;
            is_retry = true;
        }
    }
}

impl Trip<'_> {
    fn attempt(
        &self,
        message: &mut Message,
        is_retry: bool,
    ) -> std::result::Result<Response, Attempt> {
        match self.lease(message, is_retry)? {
            Lease::Http1(conn) => {
                let request = message.for_http1(&self.origin, self.proxy, self.additions)?;
                let (pool, origin) = (Arc::downgrade(&self.transport.pool), self.origin.clone());
                let release = move |conn| {
                    if let Some(pool) = pool.upgrade() {
                        pool.put(origin, conn);
                    }
                };
                let payload = &mut message.payload;
                http1::exchange(self.ctx, conn, request, payload, self.head_timeout, release)
            }
            Lease::Http2(stream) => {
                let request = message.for_http2(&self.origin, self.additions)?;
                stream.exchange(self.ctx, request, &mut message.payload, self.head_timeout)
            }
        }
    }

    fn lease(&self, message: &Message, is_retry: bool) -> Result<Lease> {
        let Transport { options, pool } = self.transport;
        let is_forwarded = self.proxy.is_some_and(|proxy| proxy.forwards(&self.origin));
        let allows_http2 = !is_forwarded && !message.needs_http1();
        let assumes_http2 = allows_http2 && options.unencrypted_http2 && !self.origin.is_tls;
        // What killed one idle conn may have killed the others, so a retry takes none.
        let takes_idle = !is_retry && !assumes_http2;
        while let Some(mut lease) = pool.take(&self.origin, takes_idle, allows_http2) {
            let Lease::Http1(conn) = &mut lease else {
                return Ok(lease);
            };
            // A request that could not be sent again is worth the system call.
            let can_retry = message.payload.is_replayable() && message.is_idempotent();
            let can_carry = message.payload.len().is_some() || conn.can_chunk();
            if can_carry && conn.is_reusable() && (can_retry || !conn.is_dead()) {
                return Ok(lease);
            }
        }
        let connected = connect(self.ctx, options, &self.origin, self.proxy, allows_http2)?;
        Ok(if connected.chose_http2 || assumes_http2 {
            let conn = http2::Conn::new(
                self.ctx,
                connected.conn,
                options.head.bytes,
                None,
                pool.waker(),
            )?;
            Lease::Http2(pool.share(self.origin.clone(), conn))
        } else {
            Lease::Http1(http1::Conn::new(
                connected.conn,
                options.head,
                pool.waker(),
            )?)
        })
    }
}
