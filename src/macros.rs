//! `go!`, which clones handles for a new goroutine.

/// Like [`go`](fn@crate::go), with a clone of each handle in brackets moved into the goroutine.
///
/// An entry is a variable, or `name = expression` to clone something else under that name. Whatever
/// else the body uses is moved. The body is a block or an expression, and `return` and `?` in it
/// end the goroutine.
///
/// ```
/// use gonet::{go, sync::Chan};
///
/// struct Pool { results: Chan<u32> }
/// let (jobs, pool) = (Chan::<u32>::new(0), Pool { results: Chan::new(0) });
///
/// go!([jobs, results = pool.results] {
///     for job in jobs {
///         results.send(job * 2).unwrap();
///     }
/// });
/// jobs.send(21).unwrap();
/// assert_eq!(pool.results.recv(), Some(42));
/// # jobs.close();
/// ```
///
/// A closure in place of the body is called, and an `async` block is run to its end.
///
/// `self` cannot be rebound, so a method gives its clone a name:
///
/// ```
/// use std::sync::Arc;
///
/// struct Session;
///
/// impl Session {
///     fn start(self: &Arc<Self>) {
///         gonet::go!([session = self] session.keep_alive());
///     }
///
///     fn keep_alive(&self) {}
/// }
/// ```
///
/// ```compile_fail
/// # struct Session;
/// # impl Session {
/// fn start(self: &std::sync::Arc<Self>) {
///     gonet::go!([self] {});
/// }
/// # }
/// ```
///
/// # Panics
///
/// In the same cases as [`go`](fn@crate::go).
#[macro_export]
macro_rules! go {
    ([$($name:ident $(= $source:expr)?),* $(,)?] $($body:tt)+) => {{
        $($crate::__go_clone!($name $name $($source)?);)*
        $crate::__go_body!($($body)+)
    }};
    ($($other:tt)*) => {
        ::core::compile_error!("expected `go!([handle, name = expression] { ... })`")
    };
}

/// Clones one entry of `go!`. Its name comes twice: to be compared, and to be bound.
#[doc(hidden)]
#[macro_export]
macro_rules! __go_clone {
    (self $($rest:tt)*) => {
        ::core::compile_error!(
            "a clone of `self` needs a name: write `go!([this = self] this.method())`, in a method \
             that takes `self: &Arc<Self>` or whose type is a handle"
        );
    };
    ($other:ident $name:ident) => {
        let $name = $name.clone();
    };
    ($other:ident $name:ident $source:expr) => {
        let $name = $source.clone();
    };
}

/// Starts the body of `go!`. Evaluating a closure or an `async` block alone would not run it.
#[doc(hidden)]
#[macro_export]
macro_rules! __go_body {
    ($(move)? || $($rest:tt)+) => {
        $crate::go(move || $($rest)+)
    };
    ($(move)? | | $($rest:tt)+) => {
        $crate::go(move || $($rest)+)
    };
    (async $(move)? { $($body:tt)* } $(,)?) => {
        $crate::go(move || $crate::block_on(async move { $($body)* }))
    };
    (($(move)? || $($rest:tt)+) $(,)?) => {
        $crate::go(move || $($rest)+)
    };
    ($body:expr $(,)?) => {
        $crate::go(move || $body)
    };
}
