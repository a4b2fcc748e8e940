//! The macros that make handles Go's interface values, and that give a type a trait's methods as
//! its own, so that a call needs no import and is never ambiguous.

use std::io;

use crate::net::Result;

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
            #[doc = $crate::net::traits::method_doc!($trait::$name)]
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
                use $crate::net::traits::pointee;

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
pub(crate) fn pointee<T: ?Sized + 'static>(any: &dyn std::any::Any) -> Option<&T> {
    let shared = any.downcast_ref::<std::sync::Arc<T>>().map(AsRef::as_ref);
    shared.or_else(|| any.downcast_ref::<Box<T>>().map(AsRef::as_ref))
}

/// Takes the `impl` of a trait, and gives the type each of its methods as its own as well.
macro_rules! impl_with_own_methods {
    (impl $trait:ident for $type:ty {$(
        fn $name:ident(&$self:ident $(, $arg:ident: $ty:ty)*) -> $out:ty $body:block
    )*} $(own already {$(
        fn $own:ident(&self $(, $own_arg:ident: $own_ty:ty)*) -> $own_out:ty;
    )*})? $(trait only { $($hidden:tt)* })?) => {
        #[allow(clippy::missing_errors_doc, reason = "each links to the trait's method")]
        impl $type {$(
            #[doc = $crate::net::traits::method_doc!($trait::$name)]
            #[inline]
            pub fn $name(&$self $(, $arg: $ty)*) -> $out $body
        )*}

        impl $trait for $type {$(
            #[inline]
            fn $name(&self $(, $arg: $ty)*) -> $out {
                Self::$name(self $(, $arg)*)
            }
        )* $($(
            #[inline]
            fn $own(&self $(, $own_arg: $own_ty)*) -> $own_out {
                Self::$own(self $(, $own_arg)*)
            }
        )*)? $($($hidden)*)?}
    };
}
pub(crate) use impl_with_own_methods;

/// A summary, and a link to the method of the trait, which has the contract.
macro_rules! method_doc {
    ($trait:ident::$name:ident) => {
        concat!(
            $crate::net::traits::summary!($trait::$name),
            " See [`",
            stringify!($trait),
            "::",
            stringify!($name),
            "`](crate::net::",
            stringify!($trait),
            "::",
            stringify!($name),
            ").",
        )
    };
}
pub(crate) use method_doc;

#[rustfmt::skip]
macro_rules! summary {
    (Conn::read) => { "Waits for data, and reads what fits. On a stream, `Ok(0)` is the end." };
    (Conn::write) => { "Writes all of `buf`, or fails and says how far it got." };
    (Conn::write_vectored) => { "Writes all of `bufs` as one write." };
    (Conn::abort) => { "Closes the conn so that the peer sees a failure, where that is possible." };
    (Conn::close_read) => { "Shuts the reading side." };
    (Conn::close_write) => { "Ends the stream that the peer reads, and leaves reading open." };
    (Conn::liveness) => { "Says, without waiting, whether the conn is still fit to use." };
    (Conn::remote_addr) => { "The peer's address." };
    (PacketConn::read_from) => { "Waits for a datagram, and returns its length and its sender." };
    (PacketConn::write_to) => { "Sends `buf` as one datagram to `addr`." };
    (Listener::accept) => { "Waits for the next connection." };
    (Listener::addr) => { "The address that it listens on." };
    (Listener::close) => { "Stops listening, and fails every blocked accept." };
    (Listener::set_deadline) => { "Sets or clears the deadline of blocked and later accepts." };
    ($conn:ident::close) => { "Closes the conn, and fails every blocked call." };
    ($conn:ident::local_addr) => { "This end's address." };
    ($conn:ident::set_deadline) => { "Sets or clears the deadlines of both reads and writes." };
    ($conn:ident::set_read_deadline) => { "Sets or clears the deadline of blocked and later reads." };
    ($conn:ident::set_write_deadline) => { "Sets or clears the deadline of blocked and later writes." };
}
pub(crate) use summary;

/// Implements `Read` and `Write` for types that have `Conn`'s methods as their own.
macro_rules! impl_std_io {
    ($($conn:ty),+) => {$(
        impl std::io::Read for $conn {
            #[inline]
            fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
                Ok((*self).read(buf)?)
            }
        }

        impl std::io::Write for $conn {
            #[inline]
            fn write(&mut self, buf: &[u8]) -> std::io::Result<usize> {
                $crate::net::traits::progress_first((*self).write(buf))
            }

            fn write_vectored(&mut self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                $crate::net::traits::progress_first((*self).write_vectored(bufs))
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    )+};
}
pub(crate) use impl_std_io;

/// In std an error means that no byte moved. So progress is reported in its place, and the next
/// call meets the passed deadline or the broken conn again.
#[inline]
pub(crate) fn progress_first(result: Result<usize>) -> io::Result<usize> {
    result.or_else(|error| match error.bytes_transferred() {
        0 => Err(error.into()),
        count => Ok(count),
    })
}
