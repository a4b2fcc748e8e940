//! Starting the workers, and spawning goroutines onto them.

use std::panic::Location;
use std::{io, thread};

use once_cell::sync::OnceCell;

use super::monitor::{self, WorkerWatch};
use super::placement::{self, HomeWorker, Placement};
use super::queues::{BATCH, Unstarted};
use super::run_loop::RunLoop;
use super::slice::MIN_SLICE;
use super::worker::Worker;
use crate::runtime::config::Settings;
use crate::runtime::own_thread;
use crate::runtime::stack::{self, Pool, Reservation};
use crate::runtime::sys::{self, ThreadProbe};
use crate::runtime::task::future::Unpinned;
use crate::runtime::task::goroutine::{self, Body, Identity};
use crate::runtime::task::site::Site;
use crate::runtime::task::slot::Host;
use crate::runtime::threads::Standby;

/// A goroutine to be.
pub(crate) struct Request {
    pub(crate) name: Option<Box<str>>,
    pub(crate) spawned_at: &'static Location<'static>,
    pub(crate) stack_size: usize,
    pub(crate) placement: Placement,
    pub(crate) body: Body,
    pub(crate) kind: Kind,
    /// The site that it is placed by, if that is not its line of source.
    pub(crate) site: Option<Site>,
}

/// What the workers should know of a goroutine, beyond its options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Its spawn fails if there is no stack.
    #[default]
    Plain,
    /// Others that hold stacks wait for it, so its spawn fails unless it gets one at once.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    Awaited,
    /// Nobody could be told of a failure, so it waits for a stack if it must.
    Detached,
    /// It is one of gonet's own futures, which belong to no worker.
    Unpinned,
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
    pub(crate) fn get(settings: &Settings) -> io::Result<&'static Self> {
        WORKERS.get_or_try_init(|| {
            Self::start(settings).map_err(|error| sys::explain("cannot start the workers", &error))
        })
    }

    fn start(settings: &Settings) -> io::Result<Self> {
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
        let mut watches = Vec::new();
        for (thread, worker) in threads.into_iter().zip(all) {
            let probe = thread.ask(ThreadProbe::current);
            watches.push(WorkerWatch::new(worker, probe, settings.watchdog));
            thread.run(move || {
                stack::prepare_worker_thread(goroutine::report_overflow);
                stack::enable_cache(default_stacks);
                let mut run_loop = RunLoop::new(worker, all, default_stacks, may_spin);
                loop {
                    run_loop.step();
                }
            });
        }
        monitor.run(move || monitor::run(all, watches));
        Ok(Self {
            all,
            default_stack_size: settings.stack_size,
            default_stacks,
        })
    }

    /// Fails if the system has no stack to give, and none is about to come free.
    #[inline]
    pub(crate) fn spawn(&self, request: Request) -> io::Result<()> {
        let mut stack = if request.stack_size == self.default_stack_size {
            self.default_stacks.reserve()
        } else {
            Pool::of_size(request.stack_size).reserve()
        };
        let is_pinned = request.placement == Placement::Near && Worker::current().is_some();
        let in_source = || Site::in_source(request.spawned_at, request.body.code_address());
        let site = (request.kind != Kind::Unpinned).then(|| request.site.unwrap_or_else(in_source));
        let new_identity = || Identity::next(request.name, request.spawned_at).with_site(site);
        // This comes before the claim, since a goroutine on the pool needs no stack.
        if site.is_some_and(Site::holds_threads)
            && let Some(thread) = placement::thread_for(&request.body, is_pinned, &stack)
        {
            own_thread::spawn_pooled(thread, new_identity(), request.body);
            return Ok(());
        }
        match request.kind {
            Kind::Plain | Kind::Unpinned => self.claim(&mut stack)?,
            Kind::Awaited => stack.claim()?,
            Kind::Detached => {}
        }
        let identity = new_identity();
        let body = match request.body {
            Body::Future(future) if request.kind == Kind::Unpinned => {
                let home = Box::new(HomeWorker::new(self.all, self.default_stacks));
                Body::Poll(Unpinned::new(future, identity.clone(), home))
            }
            body => body,
        };
        let child = Unstarted {
            identity,
            body,
            stack,
            is_pinned,
        };
        placement::place(child, request.placement, self.all);
        Ok(())
    }

    /// Once many goroutines wait to start on a worker, those that it spawns get no stack until they
    /// start. By then most can use one that another has finished with.
    #[inline]
    fn claim(&self, stack: &mut Reservation) -> io::Result<()> {
        let has_backlog = Worker::current().is_some_and(|home| home.unstarted() >= BATCH);
        if has_backlog && stack.is_feasible() || stack.claim().is_ok() {
            return Ok(());
        }
        self.outlast_shortage(stack)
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
            thread::sleep(MIN_SLICE);
            if stack.claim().is_ok() {
                return Ok(());
            }
        }
        // The backlog may have run to its end, and freed its stacks, since the claim that failed.
        stack.claim()
    }
}
