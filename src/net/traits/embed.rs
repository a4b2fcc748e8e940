//! `embed!`: Go's embedding of an interface in a struct.

/// Fills in an `impl` of [`Conn`], [`Listener`] or [`PacketConn`] with methods that call those of a
/// field, as embedding an interface does in Go.
///
/// Name the trait with or without its path, and list the methods that you write yourself after
/// `except`.
///
/// ```
/// use gonet::net::{self, Conn, DynConn, DynListener, Listener};
///
/// struct Shouting(DynConn);
///
/// impl Conn for Shouting {
///     gonet::embed!(Conn from self.0, except write);
///
///     fn write(&self, buf: &[u8]) -> net::Result<usize> {
///         self.0.write(&buf.to_ascii_uppercase())
///     }
/// }
///
/// struct ShoutingListener {
///     inner: DynListener,
/// }
///
/// impl Listener for ShoutingListener {
///     gonet::embed!(Listener from self.inner, except accept);
///
///     fn accept(&self) -> net::Result<DynConn> {
///         Ok(DynConn::new(Shouting(self.inner.accept()?)))
///     }
/// }
///
/// let listener = ShoutingListener { inner: net::listen("tcp", "127.0.0.1:0")? };
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// listener.accept()?.write(b"hello")?;
/// assert_eq!(std::io::read_to_string(client)?, "HELLO");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # No call bypasses a wrapper's methods
///
/// - If `write` is yours, `write_vectored` goes through it.
/// - If `close` is yours, `abort` aborts the field and then calls your `close`, whose result it
///   ignores. If your `close` must leave the field open, list `abort` too.
/// - If `set_read_deadline` or `set_write_deadline` is yours, `set_deadline` goes through it.
/// - [`io::copy`](crate::io::copy) and the other helpers of `io` call a wrapper's `read` and
///   `write`, and `downcast_ref` does not find what it wraps.
/// - [`AsyncConn`](crate::net::AsyncConn) and [`go_when_readable`](crate::net::go_when_readable)
///   poll the field only in a direction that has no method of yours.
///
/// `close_write` and `liveness` are passed on, so a wrapper that buffers bytes needs its own. An
/// optional method that is listed and not written keeps the trait's default: `except close_write`
/// hides half-close.
///
/// A name that is not one of the trait's methods does not compile:
///
/// ```compile_fail,E0576
/// struct Wrapper(gonet::net::DynConn);
///
/// impl gonet::net::Conn for Wrapper {
///     gonet::embed!(Conn from self.0, except shutdown);
/// }
/// ```
///
/// [`Conn`]: crate::net::Conn
/// [`Listener`]: crate::net::Listener
/// [`PacketConn`]: crate::net::PacketConn
#[doc(alias("delegate", "wrapper"))]
#[macro_export]
macro_rules! embed {
    ($trait:ident from self $(.$field:tt)+ $(, except $($own:ident),+)? $(,)?) => {
        $crate::__embed!($trait [$($field)+] [$($($own)+)?]);
    };
    ($($module:ident)? :: $($rest:tt)+) => {
        $crate::embed!($($rest)+);
    };
    ($($other:tt)*) => {
        ::core::compile_error!("expected `embed!(Conn from self.field, except method, method)`");
    };
}

/// Lists a trait's methods. `@unless` writes one of them, unless the wrapper has its own.
#[doc(hidden)]
#[macro_export]
macro_rules! __embed {
    (Conn $field:tt $own:tt) => {
        $crate::__embed! { @each Conn $field $own
            read(buf: &mut [u8]) -> $crate::net::Result<usize>;
            write(buf: &[u8]) -> $crate::net::Result<usize>;
            write_vectored(bufs: &[::std::io::IoSlice<'_>]) -> $crate::net::Result<usize>;
            abort() -> $crate::net::Result<()>;
            close_read() -> $crate::net::Result<()>;
            close_write() -> $crate::net::Result<()>;
            liveness() -> $crate::net::Liveness;
            remote_addr() -> $crate::net::Addr;
            __probe() -> $crate::net::__ProbeRef<'_>;
            __polled() -> $crate::net::__Polled<'_>;
        }
        $crate::__embed!(@either_conn Conn $field $own);
    };
    (PacketConn $field:tt $own:tt) => {
        $crate::__embed! { @each PacketConn $field $own
            read_from(buf: &mut [u8]) -> $crate::net::Result<(usize, $crate::net::Addr)>;
            write_to(buf: &[u8], addr: &$crate::net::Addr) -> $crate::net::Result<usize>;
        }
        $crate::__embed!(@either_conn PacketConn $field $own);
    };
    (Listener $field:tt $own:tt) => {
        $crate::__embed! { @each Listener $field $own
            accept() -> $crate::net::Result<$crate::net::DynConn>;
            close() -> $crate::net::Result<()>;
            addr() -> $crate::net::Addr;
            set_deadline(t: Option<::std::time::Instant>) -> $crate::net::Result<()>;
        }
    };
    ($other:ident $field:tt $own:tt) => {
        ::std::compile_error!("embed! takes Conn, Listener or PacketConn");
    };
    (@either_conn $trait:ident $field:tt $own:tt) => {
        $crate::__embed! { @each $trait $field $own
            close() -> $crate::net::Result<()>;
            local_addr() -> $crate::net::Addr;
            set_deadline(t: Option<::std::time::Instant>) -> $crate::net::Result<()>;
            set_read_deadline(t: Option<::std::time::Instant>) -> $crate::net::Result<()>;
            set_write_deadline(t: Option<::std::time::Instant>) -> $crate::net::Result<()>;
        }
    };
    (@each $trait:ident $field:tt $own:tt $($name:ident $args:tt -> $out:ty;)*) => {
        $($crate::__embed!(@unless $name $own ($trait $field $own $args $out));)*
    };

    // Where the trait's default calls the wrapper's own method, it is left to do so.
    (@unless write_vectored [write $($rest:tt)*] $method:tt) => {};
    (@unless set_deadline [set_read_deadline $($rest:tt)*] $method:tt) => {};
    (@unless set_deadline [set_write_deadline $($rest:tt)*] $method:tt) => {};
    // A wrapper with a half-close of its own has streams that end apart from the field's.
    (@unless __probe [close_write $($rest:tt)*] $method:tt) => {};
    // The search for `abort` goes on under another name, which remembers that `close` was listed.
    (@unless abort [close $($rest:tt)*] $method:tt) => {
        $crate::__embed!(@unless abort_and_close [$($rest)*] $method);
    };
    (@unless abort_and_close [abort $($rest:tt)*] $method:tt) => {};
    (@unless abort_and_close [] ($trait:ident [$($field:tt)+] $own:tt $args:tt $out:ty)) => {
        fn abort(&self) -> $out {
            let aborted = $crate::net::Conn::abort(&self$(.$field)+);
            let _ = $crate::net::Conn::close(self);
            aborted
        }
    };
    (@unless __polled [] ($trait:ident [$($field:tt)+] [$($own:ident)*] $args:tt $out:ty)) => {
        #[inline]
        fn __polled(&self) -> $crate::net::__Polled<'_> {
            $crate::net::Conn::__polled(&self$(.$field)+).except(&[$(::core::stringify!($own)),*])
        }
    };
    // A macro can compare two names only by spelling them out.
    (@unless __polled [__polled $($rest:tt)*] $method:tt) => {};
    (@unless abort [abort $($rest:tt)*] $method:tt) => {};
    (@unless accept [accept $($rest:tt)*] $method:tt) => {};
    (@unless addr [addr $($rest:tt)*] $method:tt) => {};
    (@unless close [close $($rest:tt)*] $method:tt) => {};
    (@unless close_read [close_read $($rest:tt)*] $method:tt) => {};
    (@unless close_write [close_write $($rest:tt)*] $method:tt) => {};
    (@unless liveness [liveness $($rest:tt)*] $method:tt) => {};
    (@unless local_addr [local_addr $($rest:tt)*] $method:tt) => {};
    (@unless read [read $($rest:tt)*] $method:tt) => {};
    (@unless read_from [read_from $($rest:tt)*] $method:tt) => {};
    (@unless remote_addr [remote_addr $($rest:tt)*] $method:tt) => {};
    (@unless set_deadline [set_deadline $($rest:tt)*] $method:tt) => {};
    (@unless set_read_deadline [set_read_deadline $($rest:tt)*] $method:tt) => {};
    (@unless set_write_deadline [set_write_deadline $($rest:tt)*] $method:tt) => {};
    (@unless write [write $($rest:tt)*] $method:tt) => {};
    (@unless write_to [write_to $($rest:tt)*] $method:tt) => {};
    (@unless write_vectored [write_vectored $($rest:tt)*] $method:tt) => {};
    (@unless $name:ident [$other:ident $($rest:tt)*] $method:tt) => {
        $crate::__embed!(@unless $name [$($rest)*] $method);
    };
    (@unless $name:ident []
        ($trait:ident [$($field:tt)+] [$($own:ident)*] ($($arg:ident: $ty:ty),*) $out:ty)
    ) => {
        #[inline]
        fn $name(&self $(, $arg: $ty)*) -> $out {
            // Refuses a misspelt name.
            $(let _ = <Self as $crate::net::$trait>::$own;)*
            $crate::net::$trait::$name(&self$(.$field)+ $(, $arg)*)
        }
    };
}
