//! Giving a type the methods of a trait as its own, so that a call needs no import and is never
//! ambiguous.

/// Takes the `impl` of a trait, and gives the type each of its methods as its own as well.
macro_rules! impl_with_own_methods {
    (impl $trait:ident for $type:ty {$(
        fn $name:ident(&$self:ident $(, $arg:ident: $ty:ty)*) -> $out:ty $body:block
    )*} $(own already {$(
        fn $own:ident(&self $(, $own_arg:ident: $own_ty:ty)*) -> $own_out:ty;
    )*})? $(trait only { $($hidden:tt)* })?) => {
        #[allow(clippy::missing_errors_doc, reason = "each links to the trait's method")]
        impl $type {$(
            #[doc = $crate::net::traits::own_methods::method_doc!($trait::$name)]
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
            $crate::net::traits::own_methods::summary!($trait::$name),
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
