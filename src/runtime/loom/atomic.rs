//! Loom's atomics, with loads that it does not lose sight of.
//!
//! Loom reorders a write with the latest access to its atomic only. When a thread loads and then
//! writes, as in every `fetch_update`, that access is its own load, and another thread's earlier
//! load is never tried after the write. So here a load first writes to a second atomic, which makes
//! loom try loads in every order. That write is `Relaxed`, and orders no memory.

use std::ops::Deref;
use std::sync::atomic::Ordering::{self, Relaxed};

use loom::sync::atomic;

macro_rules! atomics {
    ($($name:ident: $value:ty,)*) => {$(
        #[derive(Debug, Default)]
        pub(crate) struct $name {
            value: atomic::$name,
            loaded: atomic::AtomicBool,
        }

        #[allow(dead_code, reason = "not every type uses every method")]
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self {
                    value: atomic::$name::new(value),
                    loaded: atomic::AtomicBool::new(false),
                }
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                self.loaded.swap(true, Relaxed);
                self.value.load(order)
            }

            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                f: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.loaded.swap(true, Relaxed);
                self.value.fetch_update(set, fetch, f)
            }
        }

        impl Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.value
            }
        }
    )*};
}

atomics! {
    AtomicBool: bool,
    AtomicU8: u8,
    AtomicU64: u64,
    AtomicUsize: usize,
}
