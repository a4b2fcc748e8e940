//! Lookups for a dial, which goes ahead with one IP version while the other is still being looked
//! up (RFC 8305, section 3).

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::flight::run_source;
use super::runner::goroutine;
use crate::context::{Cancel, Context};
use crate::net::{Result, ZonedIp};
use crate::runtime::prepare_timers;
use crate::sync::Chan;
use crate::{select, time};

/// How long the addresses of one IP version wait for those of the other.
pub(super) const RESOLUTION_DELAY: Duration = Duration::from_millis(50);

/// Takes the addresses of one IP version, which are at least one, best first.
pub(super) type Report<'a> = &'a (dyn Fn(Vec<ZonedIp>) + Sync);

/// A source that learns the addresses of each IP version separately, and waits only through gonet.
pub(super) trait LookupInParts: Send + Sync + 'static {
    /// Returns all the addresses of `host`. It may `report` some of them before that.
    fn lookup_in_parts(
        &self,
        ctx: &Context,
        host: &str,
        report: Report<'_>,
    ) -> Result<Vec<ZonedIp>>;
}

/// The addresses that are known so far, and the lookup if it is still running.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) addrs: Vec<ZonedIp>,
    pub(crate) pending: Option<Arc<Pending>>,
}

/// A running lookup, which is cancelled when this is dropped.
pub(crate) struct Pending {
    done: Chan<()>,
    /// Set before `done` is closed.
    outcome: Arc<OnceLock<Result<Vec<ZonedIp>>>>,
    cancel: Cancel,
}

impl Found {
    pub(super) fn all(addrs: Vec<ZonedIp>) -> Self {
        Self {
            addrs,
            pending: None,
        }
    }

    /// Waits for all the addresses of `host`, or for [`RESOLUTION_DELAY`] after the first.
    pub(super) fn look_up(
        source: Arc<dyn LookupInParts>,
        ctx: &Context,
        host: &str,
    ) -> Result<Self> {
        prepare_timers()?;
        let first_part = Chan::new(1);
        let pending = Pending::start(source, ctx, host.to_owned(), first_part.clone())?;
        let (mut part, mut delay) = (None, None);
        loop {
            let first_part = part.is_none().then_some(&first_part);
            let arrived = select! {
                recv(pending.done) => return pending.outcome().map(Self::all),
                recv(ctx.done()) => return Err(ctx.err().expect("it is done").into()),
                recv(first_part) -> addrs => addrs,
                recv(delay) => break,
            };
            (part, delay) = (arrived, Some(time::after(RESOLUTION_DELAY)));
        }
        Ok(Self {
            addrs: part.unwrap_or_default(),
            pending: Some(Arc::new(pending)),
        })
    }
}

impl Pending {
    fn start(
        source: Arc<dyn LookupInParts>,
        ctx: &Context,
        host: String,
        first_part: Chan<Vec<ZonedIp>>,
    ) -> Result<Self> {
        let (ctx, cancel) = ctx.without_cancel().with_cancel();
        let pending = Self {
            done: Chan::new(0),
            outcome: Arc::default(),
            cancel,
        };
        let (done, outcome) = (pending.done.clone(), Arc::clone(&pending.outcome));
        goroutine().go(move || {
            let report = |addrs| drop(first_part.try_send(addrs));
            _ = outcome.set(run_source(&ctx, || {
                source.lookup_in_parts(&ctx, &host, &report)
            }));
            done.close();
        })?;
        Ok(pending)
    }

    /// Is closed when the lookup has ended.
    pub(crate) fn done(&self) -> &Chan<()> {
        &self.done
    }

    /// All the addresses, the early ones included, once the lookup is [`done`](Self::done).
    pub(crate) fn outcome(&self) -> Result<Vec<ZonedIp>> {
        self.outcome.get().expect("the lookup has ended").clone()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
