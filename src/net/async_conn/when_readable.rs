//! `go_when_readable`.

use std::panic::Location;
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::bridge::Bridge;
use crate::net::DynConn;
use crate::runtime::go_detached;
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::primitives::StaticMutex;

/// Runs `f` on a new goroutine once a read of `c` would not wait: there is data, the end of the
/// stream or an error, the conn is closed, or its read deadline has passed.
///
/// Until then the conn has no goroutine, so an idle one costs no stack and no buffer. `f` starts on
/// a worker that has room, so a conn that comes back here between requests is not tied to one.
///
/// ```
/// use gonet::net::{self, DynConn};
///
/// fn echo(conn: DynConn) {
///     let mut buf = [0; 4096];
///     if let Ok(count @ 1..) = conn.read(&mut buf)
///         && conn.write(&buf[..count]).is_ok()
///     {
///         net::go_when_readable(conn, echo);
///     }
/// }
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// net::go_when_readable(listener.accept()?, echo);
/// client.write(b"hello")?;
/// assert_eq!(client.read(&mut [0; 16])?, 5);
/// # Ok::<(), net::Error>(())
/// ```
///
/// It returns at once, and `f` runs exactly once. The caller's context has no effect on the wait:
/// end it with a deadline or a close. On a TLS conn the handshake is done first, and only
/// decrypted data counts. Bytes in a buffered reader of yours are not seen, so use them up first.
///
/// # Conns that can only block
///
/// The only way to learn that a `read` of your own would not wait is to call it. So for a conn or
/// wrapper that has one, and for the in-memory pipes, a goroutine waits in that `read`. The handle
/// that `f` is given returns its result first, and is otherwise the same as `c`: it is equal to it,
/// and `downcast_ref` finds the same type. **Read through that handle**, since older ones and the
/// concrete type miss what was read ahead.
#[track_caller]
pub fn go_when_readable(c: DynConn, f: impl FnOnce(DynConn) + Send + 'static) {
    let conn = Bridge::if_needed_to_read(c);
    let is_costly = conn.__polled().reader().is_costly();
    let pending = Pending {
        conn,
        f,
        id: WatchId::unique(),
        site: Location::caller(),
    };
    // The caller is often an accept loop, which must not do each conn's handshake.
    if is_costly {
        pending.resume();
    } else if let Some(ready) = pending.poll() {
        go_detached(None, ready.site, move || ready.run());
    }
}

struct Pending<F> {
    conn: DynConn,
    f: F,
    id: WatchId,
    site: &'static Location<'static>,
}

impl<F: FnOnce(DynConn) + Send + 'static> Pending<F> {
    /// Gives itself back if the conn is readable. Otherwise the conn keeps it, inside a waker.
    fn poll(self) -> Option<Self> {
        let parked = Arc::new(Parked(StaticMutex::new(State::Polling)));
        let watcher = Watcher {
            id: self.id,
            waker: &Waker::from(Arc::clone(&parked)),
        };
        if self
            .conn
            .__polled()
            .reader()
            .poll_readable(watcher)
            .is_ready()
        {
            return Some(self);
        }
        let mut state = parked.0.lock();
        if let State::Woken = *state {
            drop(state);
            self.resume();
        } else {
            *state = State::Waiting(self);
        }
        None
    }

    /// Looks at the conn again, on the goroutine that will run `f` if it is readable. A wake proves
    /// nothing, and may come from a poller, where TLS cannot decrypt and no destructor may run.
    fn resume(self) {
        go_detached(None, self.site, move || {
            if let Some(ready) = self.poll() {
                ready.run();
            }
        });
    }

    fn run(self) {
        self.conn.__polled().reader().unwatch_read(self.id);
        (self.f)(self.conn);
    }
}

/// The waker of one poll.
struct Parked<F>(StaticMutex<State<F>>);

enum State<F> {
    Polling,
    Waiting(Pending<F>),
    Woken,
}

impl<F: FnOnce(DynConn) + Send + 'static> Wake for Parked<F> {
    fn wake(self: Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), State::Woken);
        if let State::Waiting(pending) = before {
            pending.resume();
        }
    }
}
