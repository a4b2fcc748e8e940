//! The accept loop.
//!
//! It never runs on the goroutine that calls `serve`, whose worker a handler could block. On a TCP
//! listener it is a future that belongs to no worker. Any other listener gets a thread.

use std::future::poll_fn;
use std::panic;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use super::config::Config;
use super::conn;
use super::lifecycle::{Count, Lifecycle};
use crate::context::Context;
use crate::http::Error;
use crate::net::traits::Backoff;
use crate::net::{self, DynConn, DynListener, TcpListener};
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::{self, Builder};
use crate::time;

/// How long the accept loop waits when it cannot start a conn's task.
const SPAWN_PAUSE: Duration = Duration::from_millis(250);

struct Acceptor<W> {
    config: Arc<Config>,
    lifecycle: Arc<Lifecycle>,
    listener: DynListener,
    /// Adds TLS to a conn, or nothing.
    wrap: W,
    /// A shutdown waits until the loop has started its last conn.
    _counts: [Count; 2],
}

/// Serves the conns of `listener` until the server stops, which is not an error, and then closes it.
pub(super) fn serve(
    config: &Arc<Config>,
    lifecycle: &Arc<Lifecycle>,
    listener: DynListener,
    wrap: impl Fn(DynConn) -> net::Result<DynConn> + Send + Sync + 'static,
) -> net::Result<()> {
    let _registered = lifecycle.register(listener.clone());
    let is_tcp = listener.downcast_ref::<TcpListener>().is_some();
    let acceptor = Acceptor {
        config: Arc::clone(config),
        lifecycle: Arc::clone(lifecycle),
        listener,
        wrap,
        _counts: [Count::new(&lifecycle.open), Count::new(&lifecycle.busy)],
    };
    if lifecycle.is_stopped() {
        return Ok(());
    }
    let caller = Context::current();
    let ended = if is_tcp {
        let task = Builder::new().spawn_unpinned(acceptor.run())?;
        let joined = caller.block_on(task)?;
        joined.unwrap_or_else(|payload| panic::resume_unwind(payload))
    } else {
        let run = || Context::current().block_on(acceptor.run())?;
        runtime::off_worker(|| caller.run(|| lifecycle.stopping().run(run)))
    };
    if lifecycle.is_stopped() {
        Ok(())
    } else {
        ended
    }
}

impl<W: Fn(DynConn) -> net::Result<DynConn>> Acceptor<W> {
    async fn run(self) -> net::Result<()> {
        let (id, mut backoff) = (WatchId::unique(), Backoff::default());
        loop {
            match poll_fn(|cx| self.poll_accept(id, cx)).await {
                Ok(conn) => {
                    backoff = Backoff::default();
                    self.start((self.wrap)(conn)?).await?;
                }
                Err(error) => match backoff.pause_after(&error) {
                    Some(pause) => self.wait_out(error.into(), pause).await?,
                    None => return Err(error),
                },
            }
        }
    }

    fn poll_accept(&self, id: WatchId, cx: &mut task::Context<'_>) -> Poll<net::Result<DynConn>> {
        let Some(tcp) = self.listener.downcast_ref::<TcpListener>() else {
            return Poll::Ready(self.listener.accept());
        };
        let waker = cx.waker();
        // Under a flood of clients, the conns that have been accepted need their turn too.
        if runtime::slice_is_over() {
            waker.wake_by_ref();
            return Poll::Pending;
        }
        tcp.poll_accept(Watcher { id, waker }).map_ok(DynConn::new)
    }

    /// Starts the task of `conn`. In a shortage it waits, which leaves later clients queued.
    async fn start(&self, conn: DynConn) -> net::Result<()> {
        loop {
            let task = conn::serve(conn.clone(), &self.config, &self.lifecycle);
            let Err(error) = Builder::new().spawn_unpinned(task) else {
                return Ok(());
            };
            let waited = self.wait_out(error.into(), SPAWN_PAUSE).await;
            waited.inspect_err(|_| drop(conn.abort()))?;
        }
    }

    /// Logs a shortage, and pauses. It fails if the server stops meanwhile.
    async fn wait_out(&self, shortage: Error, pause: Duration) -> net::Result<()> {
        self.config
            .log_later(shortage, format_args!("retrying in {pause:?}"));
        let mut slept = pin!(time::sleep_async(pause));
        let mut stopped = pin!(self.lifecycle.stopping().done_async());
        poll_fn(|cx| match stopped.as_mut().poll(cx) {
            Poll::Ready(error) => Poll::Ready(Err(error.into())),
            Poll::Pending => slept.as_mut().poll(cx).map(Ok),
        })
        .await
    }
}
