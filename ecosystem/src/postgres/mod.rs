//! A pool of PostgreSQL connections, in the manner of Go's `database/sql`.
//!
//! The protocol, rows and types are those of `tokio-postgres`. The calling goroutine drives its own
//! connection, so there is no Tokio runtime and no task in the background.
//!
//! ```no_run
//! use gonet::context::Context;
//! use gonet_ecosystem::postgres::Pool;
//!
//! let db = Pool::new("postgres://app:secret@localhost/shop")?;
//! let ctx = Context::background();
//! for row in db.query(&ctx, "SELECT name FROM items WHERE price < $1", &[&100])? {
//!     println!("{}", row.try_get::<_, &str>("name")?);
//! }
//! # Ok::<(), gonet_ecosystem::postgres::Error>(())
//! ```

mod conn;
mod dial;
mod error;
mod pool;
mod session;

pub use conn::{Conn, Transaction};
pub use error::{Error, Result};
pub use pool::{Pool, PoolBuilder};
#[doc(no_inline)]
pub use tokio_postgres::{self, Row, error::SqlState, types::ToSql};

/// The values of a statement's `$1`, `$2` and so on. They are sent apart from its text.
pub type Params<'a> = [&'a (dyn ToSql + Sync)];
