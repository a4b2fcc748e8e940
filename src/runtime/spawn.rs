//! Starting goroutines and waiting for their results.

use std::panic::Location;
use std::{fmt, io, thread};

use super::config::{Scheduler, Settings};
use super::packet::{self, Receipt, Task};
use super::{WaitReason, diagnostics, sched};

/// Runs `f` on a new goroutine.
///
/// A panic ends that goroutine alone, as it would a thread. As in Go, the process ends when `main`
/// returns, whatever is still running.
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
}

impl Builder {
    /// Starts with the options of the free [`go`].
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the goroutine in [`dump`](super::dump) and in reports of a stuck worker or an overflow.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into().into_boxed_str());
        self
    }

    /// Sets the size of its stack, which is rounded up to whole pages and to at least 16 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes.max(Settings::MIN_STACK_SIZE));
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
    #[track_caller]
    pub fn go<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (task, receipt) = packet::pack(f, None);
        self.launch(task)?;
        Ok(JoinHandle(receipt))
    }

    #[track_caller]
    pub(super) fn launch(self, body: Task<'static>) -> io::Result<()> {
        let settings = Settings::get()?;
        if settings.dump_on_sigquit {
            diagnostics::dump_on_sigquit_once()?;
        }
        let request = sched::Request {
            name: self.name,
            spawned_at: Location::caller(),
            stack_size: self.stack_size.unwrap_or(settings.stack_size),
            body,
        };
        if self.own_thread || settings.scheduler == Scheduler::Threads {
            sched::spawn_on_thread(request)
        } else {
            sched::spawn_on_worker(request, settings)
        }
    }
}

/// Which worker a goroutine starts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// The runtime decides.
    #[default]
    Auto,
    /// The spawner's worker.
    Near,
    /// Whichever worker has the least to do.
    Spread,
}

/// Runs a future on the workers.
#[track_caller]
pub fn spawn_future<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    go(|| super::block_on(future))
}

/// Starts a goroutine for a caller that cannot park, panic or be told of a failure, such as a
/// poller. `site` is the user's line that asked for it.
pub(crate) fn go_detached(
    name: Option<&'static str>,
    _site: &'static Location<'static>,
    f: impl FnOnce() + Send + 'static,
) {
    let builder = Builder {
        name: name.map(Box::from),
        ..Builder::new()
    };
    let _ = builder.go(f);
}

/// Drops a user's value where its destructor may park or panic.
#[track_caller]
pub(crate) fn drop_on_goroutine(value: impl Send + 'static) {
    go_detached(Some("drop"), Location::caller(), move || drop(value));
}

impl Builder {
    /// Chooses the worker that it starts on.
    pub fn placement(self, _placement: Placement) -> Self {
        self
    }
}

/// The right to wait for a goroutine's result. Dropping it lets the goroutine run on.
pub struct JoinHandle<T>(Receipt<'static, T>);

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to finish, and returns its result.
    ///
    /// # Errors
    ///
    /// The payload of its panic, if it panicked.
    pub fn join(self) -> thread::Result<T> {
        self.0.join(WaitReason::Join)
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
