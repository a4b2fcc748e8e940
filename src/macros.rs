//! `go!`, which spares a spawn its preamble of clones.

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
/// # Panics
///
/// Where [`go`](fn@crate::go) does.
#[macro_export]
macro_rules! go {
    ([$($name:ident $(= $source:expr)?),* $(,)?] $body:expr $(,)?) => {{
        $(let $name = $crate::__go_source!($name $($source)?).clone();)*
        $crate::go(move || $body)
    }};
    ($($other:tt)*) => {
        ::core::compile_error!("expected `go!([handle, name = expression] { ... })`")
    };
}

/// What an entry of `go!` clones.
#[doc(hidden)]
#[macro_export]
macro_rules! __go_source {
    ($name:ident) => {
        $name
    };
    ($name:ident $source:expr) => {
        $source
    };
}
