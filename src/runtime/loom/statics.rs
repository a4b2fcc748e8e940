//! Loom's statics and thread-locals behind the interface of real ones.
//!
//! A real static would outlive a run, and to std all of a model's threads are one thread.

use std::cell::Cell;
use std::ops::Deref;

use loom::thread::AccessError;

macro_rules! model_statics {
    ($($vis:vis static $name:ident: $type:ty = $value:expr;)*) => {$(
        $vis static $name: $crate::runtime::loom::statics::Static<$type> = {
            loom::lazy_static!(static ref VALUE: $type = $value;);
            $crate::runtime::loom::statics::Static(|| &VALUE)
        };
    )*};
}
pub(crate) use model_statics;

pub(crate) struct Static<T: 'static>(pub(crate) fn() -> &'static T);

impl<T> Deref for Static<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0()
    }
}

macro_rules! model_thread_local {
    ($($(#[$attr:meta])* static $name:ident: $type:ty = const $value:block;)*) => {$(
        $(#[$attr])*
        static $name: $crate::runtime::loom::statics::LocalKey<$type> = {
            loom::thread_local!(static KEY: $type = $value);
            $crate::runtime::loom::statics::LocalKey(&KEY)
        };
    )*};
}
pub(crate) use model_thread_local;

pub(crate) struct LocalKey<T: 'static>(pub(crate) &'static loom::thread::LocalKey<T>);

impl<T> LocalKey<T> {
    pub(crate) fn with<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        self.0.with(f)
    }

    pub(crate) fn try_with<R>(&self, f: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        self.0.try_with(f)
    }
}

impl<T: Copy + Default> LocalKey<Cell<T>> {
    pub(crate) fn get(&self) -> T {
        self.with(Cell::get)
    }

    pub(crate) fn set(&self, value: T) {
        self.with(|cell| cell.set(value));
    }

    pub(crate) fn take(&self) -> T {
        self.with(Cell::take)
    }
}
