//! `Pool`: a bounded set of sessions, lent in the order in which they were asked for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gonet::context::Context;
use gonet::runtime::Builder;
use gonet::sync::{Mutex, Permit, Semaphore};
use gonet::tls::ClientConfig;

use super::dial::Connector;
use super::session::{Activity, Session};
use super::{Conn, Params, Result, Row, Transaction};

const DEFAULT_MAX_CONNS: usize = 10;

/// Connections to one database, for any number of goroutines. Clones share them.
///
/// It connects when a call finds no idle connection, and replaces those that the server has closed.
/// Every call ends with its context, whether it waits for a connection or for the server.
#[doc(alias = "DB")]
#[derive(Clone)]
pub struct Pool(Arc<Sessions>);

struct Sessions {
    connector: Connector,
    max_lifetime: Duration,
    /// A session that is lent, being opened or being cleaned up holds a permit.
    permits: Semaphore,
    /// The one that was used last is last.
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    /// A pool with the defaults of [`builder`](Self::builder).
    ///
    /// # Errors
    ///
    /// Those of [`PoolBuilder::build`].
    #[doc(alias = "Open")]
    pub fn new(url: &str) -> Result<Self> {
        Self::builder(url).build()
    }

    /// Options for a pool. `url` is `postgres://user:password@host:port/database?option=value`, or
    /// `host=.. user=..`, as [`tokio_postgres::Config`] describes.
    pub fn builder(url: &str) -> PoolBuilder {
        PoolBuilder {
            url: url.to_owned(),
            max_conns: DEFAULT_MAX_CONNS,
            max_lifetime: Duration::from_secs(60 * 60),
            tls: None,
        }
    }

    /// Takes a connection for a series of calls, until it is dropped.
    ///
    /// # Errors
    ///
    /// `ctx` ended, or a new connection was needed and could not be opened.
    pub fn conn(&self, ctx: &Context) -> Result<Conn> {
        let permit = self.0.permits.acquire_context(ctx, 1)?;
        let session = match self.take_idle(ctx)? {
            Some(session) => session,
            None => self.0.connector.connect(ctx)?,
        };
        Ok(Conn::new(Loan {
            session,
            pool: self.clone(),
            _permit: permit,
        }))
    }

    fn take_idle(&self, ctx: &Context) -> Result<Option<Session>> {
        loop {
            if let Some(ended) = ctx.err() {
                return Err(ended.into());
            }
            let Some(mut session) = self.0.idle.lock().pop() else {
                return Ok(None);
            };
            if session.age() < self.0.max_lifetime && session.check(ctx).is_ok() {
                return Ok(Some(session));
            }
        }
    }

    /// Starts a transaction on a connection of its own.
    ///
    /// # Errors
    ///
    /// Those of [`conn`](Self::conn), or the connection broke.
    #[doc(alias("BeginTx", "transaction"))]
    pub fn begin(&self, ctx: &Context) -> Result<Transaction> {
        Transaction::begin(ctx, self.conn(ctx)?)
    }

    /// [`Conn::query`] on any connection.
    #[doc(alias = "QueryContext")]
    pub fn query(&self, ctx: &Context, sql: &str, params: &Params) -> Result<Vec<Row>> {
        self.conn(ctx)?.query(ctx, sql, params)
    }

    /// [`Conn::query_one`] on any connection.
    #[doc(alias = "QueryRowContext")]
    pub fn query_one(&self, ctx: &Context, sql: &str, params: &Params) -> Result<Row> {
        self.conn(ctx)?.query_one(ctx, sql, params)
    }

    /// [`Conn::query_opt`] on any connection.
    pub fn query_opt(&self, ctx: &Context, sql: &str, params: &Params) -> Result<Option<Row>> {
        self.conn(ctx)?.query_opt(ctx, sql, params)
    }

    /// [`Conn::execute`] on any connection.
    #[doc(alias = "ExecContext")]
    pub fn execute(&self, ctx: &Context, sql: &str, params: &Params) -> Result<u64> {
        self.conn(ctx)?.execute(ctx, sql, params)
    }

    /// [`Conn::batch_execute`] on any connection.
    pub fn batch_execute(&self, ctx: &Context, sql: &str) -> Result<()> {
        self.conn(ctx)?.batch_execute(ctx, sql)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

/// The options of a [`Pool`].
#[derive(Clone)]
#[must_use = "there is no pool until `build`"]
pub struct PoolBuilder {
    url: String,
    max_conns: usize,
    max_lifetime: Duration,
    tls: Option<ClientConfig>,
}

impl PoolBuilder {
    /// The most connections that are open at once. Zero is the default of 10. Further calls wait
    /// their turn.
    #[doc(alias = "SetMaxOpenConns")]
    pub fn max_conns(mut self, count: usize) -> Self {
        self.max_conns = if count == 0 { DEFAULT_MAX_CONNS } else { count };
        self
    }

    /// The age at which a connection is replaced before its next use, an hour by default.
    /// Zero is no limit.
    #[doc(alias = "SetConnMaxLifetime")]
    pub fn max_lifetime(mut self, lifetime: Duration) -> Self {
        self.max_lifetime = if lifetime.is_zero() {
            Duration::MAX
        } else {
            lifetime
        };
        self
    }

    /// Uses TLS with `config`, on loopback too, unless the URL has `sslmode=disable`.
    ///
    /// By default a server that is not on loopback must have a certificate from one of the system's
    /// roots.
    pub fn tls(mut self, config: ClientConfig) -> Self {
        self.tls = Some(config);
        self
    }

    /// Makes the pool. As in Go, it does not connect yet.
    ///
    /// # Errors
    ///
    /// The URL is malformed, has an unknown option, or names no host.
    pub fn build(self) -> Result<Pool> {
        Ok(Pool(Arc::new(Sessions {
            connector: Connector::new(&self.url, self.tls)?,
            max_lifetime: self.max_lifetime,
            permits: Semaphore::new(self.max_conns),
            idle: Mutex::default(),
        })))
    }
}

/// It leaves out the URL, which can hold a password.
impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("max_conns", &self.max_conns)
            .field("max_lifetime", &self.max_lifetime)
            .finish_non_exhaustive()
    }
}

/// A session that is out of its pool. Dropping it closes the session, and frees its place.
pub(super) struct Loan {
    pub(super) session: Session,
    pool: Pool,
    _permit: Permit,
}

impl Loan {
    /// Gives the session back if it can be used again. It does not wait for the server.
    pub(super) fn end(self) {
        match self.session.activity() {
            Activity::Idle if self.session.is_clean() => self.give_back(),
            Activity::Idle | Activity::Busy => {
                // If the goroutine cannot start, the session is closed, which rolls back too.
                let _ = Builder::new()
                    .name("postgres cleanup")
                    .go(|| self.clean_up());
            }
            Activity::Closed => {}
        }
    }

    fn clean_up(mut self) {
        if self.session.activity() == Activity::Idle && self.session.clean().is_ok() {
            self.give_back();
        } else if self.session.activity() == Activity::Busy {
            self.session.cancel();
        }
    }

    fn give_back(self) {
        self.pool.0.idle.lock().push(self.session);
    }
}
