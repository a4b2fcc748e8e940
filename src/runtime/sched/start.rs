//! Starting the workers, and spawning goroutines onto them.

use std::panic::Location;
use std::time::Duration;
use std::{io, thread};

use once_cell::sync::OnceCell;

use super::monitor::{self, Watchdog};
use super::placement::{self, Placement};
use super::remote_queue::{Affinity, Body, Unstarted};
use super::run_loop::RunLoop;
use super::site::Site;
use super::worker::Worker;
use crate::runtime::config::Settings;
use crate::runtime::stack::{self, Pool, Reservation};
use crate::runtime::standby::Standby;
use crate::runtime::sys;
use crate::runtime::task::goroutine::{self, Identity};
use crate::runtime::task::slot::Host;

/// Once so many goroutines wait to start on a worker, those that it spawns get no stack until they
/// start. By then most can use one that another has finished with.
const MAX_CLAIMING_BACKLOG: usize = 1024;
/// How long a plain thread waits, when stacks have run out, before it tries for one again.
const RETRY_AFTER: Duration = Duration::from_micros(200);

/// A goroutine to be.
pub(crate) struct Request {
    pub(crate) name: Option<Box<str>>,
    pub(crate) spawned_at: &'static Location<'static>,
    pub(crate) stack_size: usize,
    pub(crate) placement: Placement,
    pub(crate) body: Body,
}

/// All the workers. They run until the process ends.
pub(crate) struct Workers {
    all: &'static [Worker],
    default_stack_size: usize,
    default_stacks: &'static Pool,
}

static WORKERS: OnceCell<Workers> = OnceCell::new();

impl Workers {
    /// The workers, or none if no goroutine has needed them yet.
    pub(crate) fn started() -> &'static [Worker] {
        WORKERS.get().map_or(&[], |workers| workers.all)
    }

    /// Starts the workers if need be. A failure leaves nothing behind, so it can be tried again.
    #[inline]
    pub(crate) fn get(
        settings: &'static Settings,
        watchdog: fn(&Settings) -> Watchdog,
    ) -> io::Result<&'static Self> {
        WORKERS.get_or_try_init(|| {
            Self::start(settings, watchdog(settings))
                .map_err(|error| sys::explain("cannot start the workers", &error))
        })
    }

    fn start(settings: &'static Settings, watchdog: Watchdog) -> io::Result<Self> {
        let all = (0..settings.workers)
            .map(Worker::new)
            .collect::<io::Result<Vec<_>>>()?;
        let threads = (0..settings.workers)
            .map(|index| Standby::spawn(format!("gonet-worker-{index}")))
            .collect::<io::Result<Vec<_>>>()?;
        let monitor = Standby::spawn("gonet-monitor".into())?;

        let all = &*all.leak();
        let default_stacks = Pool::of_size(settings.stack_size);
        let may_spin = settings.cores >= settings.workers.max(2);
        for (thread, worker) in threads.into_iter().zip(all) {
            thread.run(move || {
                stack::prepare_worker_thread(goroutine::report_overflow);
                stack::enable_cache(default_stacks);
                let mut run_loop = RunLoop::new(worker, all, default_stacks, may_spin);
                loop {
                    run_loop.step();
                }
            });
        }
        monitor.run(move || monitor::run(all, &watchdog));
        Ok(Self {
            all,
            default_stack_size: settings.stack_size,
            default_stacks,
        })
    }

    /// Fails if the system has no stack to give, and none is about to come free.
    #[inline]
    pub(crate) fn spawn(&self, request: Request) -> io::Result<()> {
        let mut stack = self.reserve(request.stack_size);
        let has_backlog = |home: &Worker| home.unstarted() >= MAX_CLAIMING_BACKLOG;
        if !(stack.is_feasible() && Worker::current().is_some_and(has_backlog))
            && stack.claim().is_err()
        {
            self.outlast_shortage(&mut stack)?;
        }
        self.place(request, stack);
        Ok(())
    }

    /// Spawns a goroutine that waits for a stack if it must.
    #[inline]
    pub(crate) fn spawn_without_stack(&self, request: Request) {
        let stack = self.reserve(request.stack_size);
        self.place(request, stack);
    }

    #[inline]
    fn reserve(&self, stack_size: usize) -> Reservation {
        if stack_size == self.default_stack_size {
            self.default_stacks.reserve()
        } else {
            Pool::of_size(stack_size).reserve()
        }
    }

    /// Decides whether a spawn that found no stack goes ahead.
    ///
    /// Goroutines that have not started may end at once and free their stacks. A plain thread waits
    /// to see whether they do. A goroutine would hold them up by waiting, so its child waits instead.
    #[cold]
    fn outlast_shortage(&self, stack: &mut Reservation) -> io::Result<()> {
        let has_unstarted = |worker: &&Worker| worker.unstarted() > 0;
        let backlogs = || self.all.iter().filter(has_unstarted);
        while stack.is_feasible() && backlogs().next().is_some() {
            if Worker::current().is_some() || backlogs().all(Worker::is_stalled) {
                return Ok(());
            }
            thread::sleep(RETRY_AFTER);
            if stack.claim().is_ok() {
                return Ok(());
            }
        }
        // The backlog may have run to its end, and freed its stacks, since the claim that failed.
        stack.claim()
    }

    #[inline(always)]
    fn place(&self, request: Request, stack: Reservation) {
        let code = match &request.body {
            Body::Closure(task) => task.code_address(),
            Body::Future(_) => 0,
        };
        let child = Unstarted {
            site: Site::new(request.spawned_at, code),
            identity: Identity::next(request.name, request.spawned_at),
            body: request.body,
            stack,
            affinity: Affinity::Movable,
        };
        Worker::current().inspect(|home| home.count_spawn());
        placement::place(child, request.placement, self.all);
    }
}
