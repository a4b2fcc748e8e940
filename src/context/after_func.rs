//! Running a function when a context ends.

use std::fmt;
use std::sync::{Arc, Weak};

use super::Context;
use super::tree::{Listener, Node};
use crate::runtime::primitives::Mutex;
use crate::time::Callback;

impl Context {
    /// Runs `f` on a goroutine of its own when the context ends, or now if it has ended.
    ///
    /// Dropping the handle, or the context, does not prevent that. `f` is kept until the context
    /// ends or [`AfterFunc::stop`] is called, so make sure of one or the other.
    ///
    /// ```
    /// use gonet::{context::Context, sync::Chan};
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// let jobs = Chan::<u32>::new(0);
    /// let closing = jobs.clone();
    /// ctx.after_func(move || closing.close());
    /// cancel.cancel();
    /// assert_eq!(jobs.recv(), None);
    /// ```
    #[doc(alias = "AfterFunc")]
    #[track_caller]
    pub fn after_func<R>(&self, f: impl FnOnce() -> R + Send + 'static) -> AfterFunc {
        let Some(node) = self.node() else {
            return AfterFunc::new(Some(Registration::Never));
        };
        self.check_origin();
        let f = Mutex::new(Some(f));
        let callback = Callback::new(move || {
            let f = f.lock().take();
            f.map(|f| f());
        });
        let listener = Listener::Callback {
            callback: Arc::clone(&callback),
            _node: Arc::clone(node),
        };
        let key = node.listen(listener).ok();
        if key.is_none() {
            callback.launch();
        }
        AfterFunc::new(key.map(|key| Registration::With(Arc::downgrade(node), key)))
    }
}

/// Stops a [`Context::after_func`]. Clones are handles to the same one.
#[derive(Clone)]
pub struct AfterFunc(Arc<Mutex<Option<Registration>>>);

enum Registration {
    /// The context cannot end.
    Never,
    With(Weak<Node>, usize),
}

impl AfterFunc {
    fn new(registration: Option<Registration>) -> Self {
        Self(Arc::new(Mutex::new(registration)))
    }

    /// Keeps the function from running. Returns `false` if it has been started or was stopped
    /// already. It does not wait for the function to finish.
    pub fn stop(&self) -> bool {
        let registration = self.0.lock().take();
        registration.is_some_and(|registration| match registration {
            Registration::Never => true,
            Registration::With(node, key) => {
                node.upgrade().and_then(|node| node.forget(key)).is_some()
            }
        })
    }
}

impl fmt::Debug for AfterFunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AfterFunc").finish_non_exhaustive()
    }
}
