//! Starting goroutines and waiting for their results.

use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io, thread};

use super::config::{Scheduler, Settings};
use super::sched::{Kind, Placement, Request, Workers};
use super::sim::{self, Origin, SwitchPoint};
use super::task::cell::{self, RawJoinHandle};
use super::task::future;
use super::task::goroutine::{Body, Identity};
use super::task::site::Site;
use super::{WaitReason, diagnostics, own_thread};

/// Runs `f` on a new goroutine.
///
/// A panic ends that goroutine alone, as it would a thread, unless
/// [`Config::exit_on_panic`](super::Config::exit_on_panic) is set. As in Go, the process ends when
/// `main` returns, whatever is still running.
///
/// ```
/// let answer = gonet::go(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
/// ```
///
/// The closure cannot borrow from its caller, who may be gone first. For that there is
/// [`scope`](super::scope).
///
/// ```compile_fail,E0373
/// let name = String::from("gopher");
/// gonet::go(|| println!("{name}"));
/// ```
///
/// # Panics
///
/// Where [`Builder::go`] returns an error.
#[track_caller]
pub fn go<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    expect_spawned(Builder::new().go(f))
}

/// Runs a future on the workers, as a goroutine that holds no stack while it is pending.
///
/// It is placed as any goroutine is, stays on that worker, and counts in
/// [`num_goroutine`](super::num_goroutine). gonet's channels, timers, contexts and
/// [`AsyncConn`](crate::net::AsyncConn) all wake it. A future that needs another runtime's reactor,
/// as Tokio's sockets and timers do, still needs that runtime.
///
/// ```
/// use gonet::{runtime::spawn_future, sync::Chan};
///
/// let numbers = Chan::new(1);
/// let received = numbers.clone();
/// let doubled = spawn_future(async move { received.recv_async().await.map(|n: u32| n * 2) });
/// numbers.send(21).unwrap();
/// assert_eq!(doubled.join().unwrap(), Some(42));
/// ```
///
/// Each poll runs inside [`no_yield`](super::no_yield), on a borrowed stack of the default size. So
/// the future may also make one of gonet's blocking calls, which parks it and not the worker.
///
/// # Panics
///
/// Where [`Builder::go`] returns an error.
#[track_caller]
pub fn spawn_future<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    expect_spawned(Builder::new().spawn_future(future))
}

#[track_caller]
pub(super) fn expect_spawned<H>(spawned: io::Result<H>) -> H {
    match spawned {
        Ok(handle) => handle,
        Err(error) => panic!("cannot spawn a goroutine: {error}"),
    }
}

/// Spawns a goroutine with options, and reports failure as an error.
///
/// ```
/// use gonet::runtime::Builder;
///
/// let parser = Builder::new().name("parser").stack_size(8 << 20).go(|| "deep")?;
/// assert_eq!(parser.join().unwrap(), "deep");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing runs until `go`"]
pub struct Builder {
    name: Option<Box<str>>,
    stack_size: Option<usize>,
    own_thread: bool,
    placement: Placement,
    kind: Kind,
    site: Option<Site>,
}

impl Builder {
    /// Starts with the options of the free [`go`].
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the goroutine in [`dump`](super::dump) and in reports of a stalled worker or an overflow.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into().into_boxed_str());
        self
    }

    /// Sets the size of its stack, which is rounded up to whole pages and to at least 64 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(Settings::mapped_size(bytes));
        self
    }

    /// Chooses the worker that it starts on, where the runtime cannot guess.
    ///
    /// ```
    /// use gonet::runtime::{Builder, Placement};
    ///
    /// // Each stage has a spawn site of its own, so at first they would pass for helpers.
    /// let stage = Builder::new().placement(Placement::Spread);
    /// let decoder = stage.clone().go(|| "decode")?;
    /// let encoder = stage.go(|| "encode")?;
    /// # decoder.join().and(encoder.join()).unwrap();
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// It has no effect on a goroutine that has a thread to itself. Unless it is `Near`, one from a
    /// site that blocks still starts on the pool.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.placement = placement;
        self
    }

    /// Gives it a thread to itself, where it may block, compute for long or rely on thread-locals.
    #[doc(alias = "LockOSThread")]
    pub fn own_thread(mut self) -> Self {
        self.own_thread = true;
        self
    }

    /// Runs `f` on a new goroutine.
    ///
    /// # Errors
    ///
    /// When there is no room for its stack or thread, when the runtime lacks the threads or
    /// descriptors to start, or when a `GONET_*` variable is invalid. Other goroutines are
    /// unharmed, and a later spawn may succeed.
    ///
    /// While stacks have run out but other goroutines have yet to start, and may soon free theirs,
    /// the spawn succeeds and the goroutine waits for a stack.
    #[track_caller]
    pub fn go<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let handle = self.go_from(Location::caller(), f)?;
        sim::switch_point(SwitchPoint::Spawn);
        Ok(handle)
    }

    #[inline]
    pub(crate) fn go_from<T: Send + 'static>(
        self,
        spawned_at: &'static Location<'static>,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (task, handle) = cell::task(f, None);
        self.launch_from(spawned_at, Body::Closure(task))?;
        Ok(JoinHandle(handle, Origin::here()))
    }

    /// Like the free [`spawn_future`]. On a worker, its polls get stacks of the default size
    /// whatever [`stack_size`](Self::stack_size) says.
    ///
    /// # Errors
    ///
    /// As for [`go`](Self::go).
    #[track_caller]
    pub fn spawn_future<F>(mut self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if !self.own_thread {
            self.stack_size = None;
        }
        let (future, handle) = future::joinable(future);
        self.launch(Body::Future(future))?;
        Ok(JoinHandle(handle, Origin::here()))
    }

    /// Like [`spawn_future`](Self::spawn_future), for a future of gonet's own, which belongs to no
    /// worker. Each poll runs wherever there is room, so none may block or rely on its thread.
    #[cfg(feature = "http")]
    #[track_caller]
    pub(crate) fn spawn_unpinned<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.kind(Kind::Unpinned).spawn_future(future)
    }

    /// Makes the spawn fail if stacks have run out, where it might have waited for one.
    #[cfg(feature = "http")]
    pub(crate) fn stack_now(self) -> Self {
        self.kind(Kind::Awaited)
    }

    /// Places it by what the goroutines of `site` have done, and not those of the calling line. It
    /// implies [`stack_now`](Self::stack_now).
    #[cfg(feature = "http")]
    pub(crate) fn site(mut self, site: Site) -> Self {
        self.site = Some(site);
        self.stack_now()
    }

    /// For middleware that runs a handler on a goroutine of its own: tells apart the routes that
    /// share the calling line.
    #[cfg(feature = "http")]
    pub(crate) fn site_within_route(self) -> Self {
        use super::task::goroutine::Goroutine;

        match Goroutine::current_site() {
            Some(Site(route)) => self.site(Site::of_route(route.into())),
            None => self,
        }
    }

    pub(super) fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    #[track_caller]
    pub(super) fn launch(self, body: Body) -> io::Result<()> {
        self.launch_from(Location::caller(), body)
    }

    #[inline]
    pub(super) fn launch_from(
        self,
        spawned_at: &'static Location<'static>,
        body: Body,
    ) -> io::Result<()> {
        let settings = Settings::get()?;
        diagnostics::install(settings)?;
        let request = Request {
            name: self.name,
            spawned_at,
            stack_size: self.stack_size.unwrap_or(settings.stack_size),
            placement: self.placement,
            body,
            kind: self.kind,
            site: self.site,
        };
        if let Some(simulation) = sim::current() {
            return simulation.spawn(request);
        }
        if self.own_thread || settings.scheduler == Scheduler::Threads {
            let identity = Identity::next(request.name, spawned_at);
            own_thread::spawn(identity, request.body, request.stack_size)
        } else {
            Workers::get(settings)?.spawn(request)
        }
    }
}

/// The right to wait for a goroutine's result. Dropping it lets the goroutine run on.
///
/// Async code on any executor can await it, for the result that [`join`](Self::join) gives. To keep
/// the result when that wait may be abandoned, as in a `select!`, await `&mut handle`.
///
/// ```
/// let answer = gonet::go(|| 6 * 7);
/// assert_eq!(gonet::block_on(async { answer.await.unwrap() }), 42);
/// ```
pub struct JoinHandle<T>(RawJoinHandle<'static, T>, Origin);

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to finish, and returns its result.
    ///
    /// # Errors
    ///
    /// The payload of its panic, if it panicked.
    ///
    /// # Panics
    ///
    /// If an `await` has taken the result already.
    pub fn join(self) -> thread::Result<T> {
        self.1.check("JoinHandle");
        self.0.join(WaitReason::Join)
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Has `waiter` woken at the end, in place of any earlier one. Returns false if that is past.
    pub(crate) fn wake_at_end(&mut self, waiter: super::Waiter) -> bool {
        self.1.check("JoinHandle");
        self.0.register(waiter)
    }

    fn poll(&mut self, cx: &Context<'_>) -> Poll<thread::Result<T>> {
        self.1.check("JoinHandle");
        self.0.poll(cx.waker())
    }
}

impl<T> IntoFuture for JoinHandle<T> {
    type Output = thread::Result<T>;
    type IntoFuture = JoinFuture<Self>;

    fn into_future(self) -> Self::IntoFuture {
        JoinFuture(self)
    }
}

impl<T> IntoFuture for &mut JoinHandle<T> {
    type Output = thread::Result<T>;
    type IntoFuture = JoinFuture<Self>;

    fn into_future(self) -> Self::IntoFuture {
        JoinFuture(self)
    }
}

/// The future of a goroutine's result. `H` is its [`JoinHandle`], or a mutable reference to that.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct JoinFuture<H>(H);

impl<T> Future for JoinFuture<JoinHandle<T>> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx)
    }
}

impl<T> Future for JoinFuture<&mut JoinHandle<T>> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx)
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
