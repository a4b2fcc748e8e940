//! `Conn` and `Transaction`: statements on one connection of a pool.

use std::fmt;
use std::ops::{Deref, DerefMut};

use gonet::context::Context;
use tokio_postgres::Client;

use super::pool::Loan;
use super::session::{Activity, Session};
use super::{Error, Params, Result, Row};

/// One connection of a [`Pool`](super::Pool), which gets it back when this is dropped.
///
/// A transaction that is left open is then rolled back, however it was begun. Whatever you `SET`
/// or lock for the session stays with the connection.
///
/// # Errors
///
/// A call fails if the server refuses it, a value does not convert, or the connection breaks. If
/// its context ends while it waits, it fails at once, the server is told to stop the statement, and
/// the connection is closed.
pub struct Conn {
    /// `None` once the connection has been lost.
    loan: Option<Loan>,
}

impl Conn {
    pub(super) fn new(loan: Loan) -> Self {
        Self { loan: Some(loan) }
    }

    /// Runs a statement, and returns all its rows.
    pub fn query(&mut self, ctx: &Context, sql: &str, params: &Params) -> Result<Vec<Row>> {
        self.with_session(|session| {
            session.run_prepared(ctx, sql, async |client, sql| {
                client.query(sql, params).await
            })
        })
    }

    /// Runs a statement that must return exactly one row.
    pub fn query_one(&mut self, ctx: &Context, sql: &str, params: &Params) -> Result<Row> {
        self.with_session(|session| {
            session.run_prepared(ctx, sql, async |client, sql| {
                client.query_one(sql, params).await
            })
        })
    }

    /// Runs a statement that must return one row or none.
    #[doc(alias = "ErrNoRows")]
    pub fn query_opt(&mut self, ctx: &Context, sql: &str, params: &Params) -> Result<Option<Row>> {
        self.with_session(|session| {
            session.run_prepared(ctx, sql, async |client, sql| {
                client.query_opt(sql, params).await
            })
        })
    }

    /// Runs a statement, and returns how many rows it affected.
    pub fn execute(&mut self, ctx: &Context, sql: &str, params: &Params) -> Result<u64> {
        self.with_session(|session| {
            session.run_prepared(ctx, sql, async |client, sql| {
                client.execute(sql, params).await
            })
        })
    }

    /// Runs statements that have semicolons between them and no parameters, such as a schema.
    pub fn batch_execute(&mut self, ctx: &Context, sql: &str) -> Result<()> {
        self.with_client(ctx, async |client| client.batch_execute(sql).await)
    }

    /// Runs `call` with the driver's own client, for `COPY`, pipelines, or rows as a stream.
    ///
    /// The connection does its I/O only during this call, so read a stream to its end inside it.
    pub fn with_client<T>(
        &mut self,
        ctx: &Context,
        call: impl AsyncFnOnce(&Client) -> std::result::Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        self.with_session(|session| session.run(ctx, call))
    }

    fn with_session<T>(&mut self, call: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let session = &mut self.loan.as_mut().ok_or(Error::Closed)?.session;
        let result = call(session);
        if session.activity() != Activity::Idle {
            self.end_loan();
        }
        result
    }

    fn end_loan(&mut self) {
        if let Some(loan) = self.loan.take() {
            loan.end();
        }
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        self.end_loan();
    }
}

impl fmt::Debug for Conn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conn").finish_non_exhaustive()
    }
}

/// A transaction, which has the methods of [`Conn`]. Dropping it rolls it back.
///
/// The drop does not wait for the rollback, so the transaction's locks outlast it for a moment.
/// For another isolation level, make `SET TRANSACTION` its first statement.
#[doc(alias("Tx", "Rollback"))]
#[derive(Debug)]
#[must_use = "a transaction that is dropped is rolled back"]
pub struct Transaction {
    conn: Conn,
}

impl Transaction {
    pub(super) fn begin(ctx: &Context, mut conn: Conn) -> Result<Self> {
        conn.batch_execute(ctx, "BEGIN")?;
        Ok(Self { conn })
    }

    /// Commits the transaction.
    ///
    /// # Errors
    ///
    /// The server refused, or an earlier statement failed: the transaction is then rolled back. If
    /// `ctx` ends or the connection breaks during the call, it may or may not have been committed.
    #[doc(alias = "Commit")]
    pub fn commit(mut self, ctx: &Context) -> Result<()> {
        // After a failed statement, `COMMIT` alone would roll back and report success.
        self.conn.batch_execute(ctx, "SELECT; COMMIT")
    }
}

impl Deref for Transaction {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.conn
    }
}
