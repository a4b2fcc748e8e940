//! `Session`: one connection to a server, which whoever calls it drives.

use std::collections::HashMap;
use std::future;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{AsyncConn, DynConn, Liveness};
use gonet::time;
use tokio::io::BufReader;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Config, Connection, NoTls, Statement};
use tokio_util::io::InspectReader;

use super::dial::Endpoint;
use super::{Error, Result};

/// How many prepared statements a session keeps.
const MAX_STATEMENTS: usize = 256;
/// How long a session that nobody waits for may spend on stopping its statement or rolling back.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a statement has to stop before the server is asked again.
const CANCEL_INTERVAL: Duration = Duration::from_millis(250);
/// More than the driver's own buffer, which would otherwise be zeroed for each attempt to read.
const READ_BUFFER: usize = 16 << 10;
/// The message with which the server ends its answer, if no transaction is open.
const READY_OUTSIDE_TRANSACTION: &[u8] = b"Z\0\0\0\x05I";

type Stream = InspectReader<BufReader<AsyncConn>, Box<dyn FnMut(&[u8]) + Send + Sync>>;
type DriverResult<T> = std::result::Result<T, tokio_postgres::Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Idle,
    /// A call is under way. Between calls, it means that the last one gave up or panicked.
    Busy,
    Closed,
}

pub(super) struct Session {
    client: Client,
    /// The half of the driver that does the I/O for `client`, when it is polled.
    connection: Connection<Stream, NoTlsStream>,
    conn: DynConn,
    /// The last eight bytes from the server. The driver does not tell if a transaction is open.
    tail: Arc<AtomicU64>,
    endpoint: Endpoint,
    statements: HashMap<String, Statement>,
    opened: Instant,
    activity: Activity,
}

impl Session {
    pub(super) fn open(ctx: &Context, endpoint: &Endpoint, login: &Config) -> Result<Self> {
        let conn = endpoint.dial(ctx)?;
        let tail = Arc::default();
        let stream = keeping_tail(conn.clone(), Arc::clone(&tail));
        let (client, connection) = ctx.block_on(login.connect_raw(stream, NoTls))??;
        Ok(Self {
            client,
            connection,
            endpoint: endpoint.pinned_to(&conn),
            conn,
            tail,
            statements: HashMap::new(),
            opened: time::now(),
            activity: Activity::Idle,
        })
    }

    pub(super) fn activity(&self) -> Activity {
        self.activity
    }

    pub(super) fn age(&self) -> Duration {
        time::now() - self.opened
    }

    /// Whether the server has finished its answer, and has no transaction open.
    pub(super) fn is_clean(&self) -> bool {
        let tail = self.tail.load(SeqCst).to_be_bytes();
        tail.ends_with(READY_OUTSIDE_TRANSACTION)
    }

    /// Reads the rest of the server's answer, and rolls back any transaction that is open.
    pub(super) fn clean(&mut self) -> Result<()> {
        let (ctx, _) = Context::background().with_timeout(CLEANUP_TIMEOUT);
        self.run(&ctx, Client::check_connection)?;
        if self.is_clean() {
            return Ok(());
        }
        self.run(&ctx, async |client| client.batch_execute("ROLLBACK").await)
    }

    /// Checks a session that has been idle. It asks the server only if that has said something
    /// since, as it does when it shuts down.
    pub(super) fn check(&mut self, ctx: &Context) -> Result<()> {
        if self.conn.liveness() == Liveness::Idle {
            return Ok(());
        }
        self.run(ctx, Client::check_connection)
    }

    /// Runs `call`, and does its I/O, until it is over or `ctx` ends.
    pub(super) fn run<T>(
        &mut self,
        ctx: &Context,
        call: impl AsyncFnOnce(&Client) -> DriverResult<T>,
    ) -> Result<T> {
        let (activity, connection) = (&mut self.activity, &mut self.connection);
        let mut call = pin!(call(&self.client));
        let result = ctx.block_on(future::poll_fn(|cx| {
            *activity = Activity::Busy;
            if let Poll::Ready(result) = call.as_mut().poll(cx) {
                return Poll::Ready(result.map_err(Error::from));
            }
            let Poll::Ready(ended) = Pin::new(&mut *connection).poll(cx) else {
                return call.as_mut().poll(cx).map_err(Error::from);
            };
            *activity = Activity::Closed;
            // The server may have answered, or said why it closes, before it did.
            Poll::Ready(match (call.as_mut().poll(cx), ended) {
                (Poll::Ready(Ok(value)), _) => Ok(value),
                (Poll::Ready(Err(error)), _) if !error.is_closed() => Err(error.into()),
                (_, Err(error)) => Err(error.into()),
                (_, Ok(())) => Err(Error::Closed),
            })
        }))?;
        if server_error(&result).is_some_and(ends_session) {
            *activity = Activity::Closed;
        } else if *activity == Activity::Busy {
            *activity = Activity::Idle;
        }
        result
    }

    /// Runs `call` with `sql` prepared. A statement that has been run before takes one round trip.
    ///
    /// If a change of the schema has outdated it, it is prepared and run again, unless the failure
    /// has aborted a transaction.
    pub(super) fn run_prepared<T>(
        &mut self,
        ctx: &Context,
        sql: &str,
        call: impl AsyncFn(&Client, &Statement) -> DriverResult<T>,
    ) -> Result<T> {
        let outdated = match self.run_cached(ctx, sql, &call) {
            result if server_error(&result).is_some_and(is_outdated) => result,
            result => return result,
        };
        self.statements.clear();
        match self.run_cached(ctx, sql, &call) {
            Err(error) if error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => outdated,
            result => result,
        }
    }

    fn run_cached<T>(
        &mut self,
        ctx: &Context,
        sql: &str,
        call: &impl AsyncFn(&Client, &Statement) -> DriverResult<T>,
    ) -> Result<T> {
        // It is put back only if it works, since the types of its parameters may have changed too.
        let (sql, statement) = match self.statements.remove_entry(sql) {
            Some(cached) => cached,
            None => {
                let prepared = self.run(ctx, async |client| client.prepare(sql).await)?;
                (sql.to_owned(), prepared)
            }
        };
        let value = self.run(ctx, async |client| call(client, &statement).await)?;
        if self.statements.len() == MAX_STATEMENTS {
            self.statements.clear();
        }
        self.statements.insert(sql, statement);
        Ok(value)
    }

    /// Has the server stop the statement of a call that gave up, and closes the session.
    ///
    /// Closing alone would not stop it. The session is not used again, because a request to cancel
    /// that arrives late would stop somebody else's statement.
    pub(super) fn cancel(mut self) {
        let (ctx, _) = Context::background().with_timeout(CLEANUP_TIMEOUT);
        // The server ignores a request that comes before it has begun the statement.
        while let Ok(conn) = self.endpoint.dial(&ctx) {
            let token = self.client.cancel_token();
            let _ = ctx.block_on(token.cancel_query_raw(AsyncConn::new(conn), NoTls));
            let (interval, _) = ctx.with_timeout(CANCEL_INTERVAL);
            let stopped = self.run(&interval, Client::check_connection);
            if !matches!(stopped, Err(Error::Context(_))) {
                break;
            }
        }
    }
}

/// A stream over `conn` that shifts the bytes which it reads into `tail`.
fn keeping_tail(conn: DynConn, tail: Arc<AtomicU64>) -> Stream {
    let keep = move |read: &[u8]| {
        let mut kept = tail.load(SeqCst);
        for &byte in &read[read.len().saturating_sub(size_of::<u64>())..] {
            kept = (kept << 8) | u64::from(byte);
        }
        tail.store(kept, SeqCst);
    };
    let buffered = BufReader::with_capacity(READ_BUFFER, AsyncConn::new(conn));
    InspectReader::new(buffered, Box::new(keep))
}

fn server_error<T>(result: &Result<T>) -> Option<&DbError> {
    match result {
        Err(Error::Driver(error)) => error.as_db_error(),
        _ => None,
    }
}

fn ends_session(error: &DbError) -> bool {
    let severity = error.parsed_severity();
    matches!(severity, Some(Severity::Fatal | Severity::Panic))
}

/// Whether a prepared statement has been deallocated, or would now return other columns. The server
/// finds that out before it runs the statement.
fn is_outdated(error: &DbError) -> bool {
    match *error.code() {
        SqlState::INVALID_SQL_STATEMENT_NAME => true,
        SqlState::FEATURE_NOT_SUPPORTED => error.routine() == Some("RevalidateCachedQuery"),
        _ => false,
    }
}
