//! `DialFn`: any way to connect.

use std::fmt;
use std::sync::Arc;

use crate::context::Context;
use crate::net::{DynConn, Result};

type DialFunction = dyn Fn(&Context, &str, &str) -> Result<DynConn> + Send + Sync;

/// Go's `func(ctx, network, address) (Conn, error)`, for clients that let their users say how to
/// connect: through a proxy, to a Unix socket, or to a test's own server.
///
/// A [`Dialer`](crate::net::Dialer) converts to one, and the default is that of a new `Dialer`.
///
/// ```
/// use gonet::context::Context;
/// use gonet::net::{self, DialFn, Dialer};
///
/// let server = net::listen("tcp", "127.0.0.1:0")?;
/// let address = server.addr().to_string();
/// let always_here = DialFn::new(move |ctx, network, _address| {
///     Dialer::new().dial_context(ctx, network, &address)
/// });
/// let conn = always_here.dial(&Context::background(), "tcp", "db.example:5432")?;
/// assert_eq!(conn.remote_addr(), server.addr());
/// # Ok::<(), net::Error>(())
/// ```
#[doc(alias("DialContext", "DialFunc"))]
#[derive(Clone)]
pub struct DialFn(Arc<DialFunction>);

impl DialFn {
    /// Wraps a function of a context, a network and an address.
    pub fn new(
        dial: impl Fn(&Context, &str, &str) -> Result<DynConn> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(dial))
    }

    /// Calls the function inside [`Context::run`], so that its calls to gonet end with `ctx` even
    /// if it does not pass the context on.
    ///
    /// # Errors
    ///
    /// The error that the function returns.
    pub fn dial(&self, ctx: &Context, network: &str, address: &str) -> Result<DynConn> {
        ctx.run(|| (self.0)(ctx, network, address))
    }
}

impl fmt::Debug for DialFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DialFn").finish_non_exhaustive()
    }
}
