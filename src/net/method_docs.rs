//! The documentation of a trait's method where a type has it as its own.

/// A summary, and a link to the method of the trait, which has the contract.
macro_rules! method_doc {
    ($trait:ident::$name:ident) => {
        concat!(
            $crate::net::method_docs::summary!($trait::$name),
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
