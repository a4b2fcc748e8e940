//! What `DynConn`, `DynListener` and `DynPacketConn` share: being Go's interface values.

/// Implements a trait for its handle, and for an `Arc` and a `Box` of `$pointee`, each by calling
/// what it points to.
///
/// The handle gets the methods as its own too, so that a call on it needs no import and is never
/// ambiguous with one of std's `Read` or `Write`.
macro_rules! forward {
    (impl $(<$any:ident>)? $trait:ident for $handle:ident, pointers to $pointee:ty {
        $($methods:tt)*
    } $(trait only { $($hidden:tt)* })?) => {
        forward!(@inherent $trait $handle $($methods)*);

        impl $trait for $handle {
            forward!(@methods $trait $($methods)* $($($hidden)*)?);
        }

        impl$(<$any: $trait + ?Sized>)? $trait for std::sync::Arc<$pointee> {
            forward!(@methods $trait $($methods)* $($($hidden)*)?);
        }

        impl$(<$any: $trait + ?Sized>)? $trait for Box<$pointee> {
            forward!(@methods $trait $($methods)* $($($hidden)*)?);
        }
    };
    (@methods $trait:ident $(fn $name:ident(&self $(, $arg:ident: $ty:ty)*) -> $out:ty;)*) => {$(
        #[inline]
        fn $name(&self $(, $arg: $ty)*) -> $out {
            $trait::$name(&**self $(, $arg)*)
        }
    )*};
    (@inherent $trait:ident $handle:ident
        $(fn $name:ident(&self $(, $arg:ident: $ty:ty)*) -> $out:ty;)*
    ) => {
        #[allow(clippy::missing_errors_doc, reason = "each links to the trait's method")]
        impl $handle {$(
            #[doc = $crate::net::traits::own_methods::method_doc!($trait::$name)]
            #[inline]
            pub fn $name(&self $(, $arg: $ty)*) -> $out {
                self.0.$name($($arg),*)
            }
        )*}
    };
}
pub(super) use forward;

/// Makes a newtype over `Arc<dyn Trait>` a handle. `Debug` shows the addresses that are listed.
///
/// `original` maps what is behind the handle to what equality and downcasts apply to.
macro_rules! handle {
    ($handle:ident, $trait:ident, $($addr:ident),+) => {
        handle!($handle, $trait, $($addr),+; original = std::convert::identity::<&dyn $trait>);
    };
    ($handle:ident, $trait:ident, $($addr:ident),+; original = $original:expr) => {
        impl $handle {
            /// Puts `inner` behind a handle. One that is a handle already comes back as it is.
            pub fn new(inner: impl $trait) -> Self {
                match (&inner as &dyn std::any::Any).downcast_ref::<Self>() {
                    Some(handle) => handle.clone(),
                    None => Self(std::sync::Arc::new(inner)),
                }
            }

            /// Go's type assertion: the `T` inside, if it is one.
            ///
            /// It looks through handles, `Arc` and `Box`, but never through a wrapper.
            pub fn downcast_ref<T: $trait>(&self) -> Option<&T> {
                self.0.downcast_ref()
            }
        }

        impl dyn $trait {
            /// Go's type assertion: the `T` inside, if it is one.
            ///
            /// It looks through handles, `Arc` and `Box`, but never through a wrapper.
            pub fn downcast_ref<T: $trait>(&self) -> Option<&T> {
                use $crate::net::traits::forward::pointee;

                let any: &dyn std::any::Any = $original(self);
                any.downcast_ref().or_else(|| pointee::<T>(any)).or_else(|| {
                    let handle = any.downcast_ref().or_else(|| pointee::<$handle>(any));
                    let inner = handle.map(|handle| &*handle.0).or_else(|| pointee::<Self>(any));
                    inner?.downcast_ref()
                })
            }
        }

        impl std::ops::Deref for $handle {
            type Target = dyn $trait;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &*self.0
            }
        }

        impl From<std::sync::Arc<dyn $trait>> for $handle {
            fn from(inner: std::sync::Arc<dyn $trait>) -> Self {
                Self(inner)
            }
        }

        impl From<Box<dyn $trait>> for $handle {
            fn from(inner: Box<dyn $trait>) -> Self {
                Self(inner.into())
            }
        }

        // Any call may already meet the state that a panic in another goroutine left.
        impl std::panic::UnwindSafe for $handle {}
        impl std::panic::RefUnwindSafe for $handle {}

        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::addr_eq($original(&*self.0), $original(&*other.0))
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::ptr::from_ref($original(&*self.0)).cast::<()>().hash(state);
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::fmt::Debug for dyn $trait {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($trait))
                    $(.field(stringify!($addr), &self.$addr()))+
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(super) use handle;

/// What `any` points to, if it is an `Arc<T>` or a `Box<T>`.
pub(super) fn pointee<T: ?Sized + 'static>(any: &dyn std::any::Any) -> Option<&T> {
    let shared = any.downcast_ref::<std::sync::Arc<T>>().map(AsRef::as_ref);
    shared.or_else(|| any.downcast_ref::<Box<T>>().map(AsRef::as_ref))
}
