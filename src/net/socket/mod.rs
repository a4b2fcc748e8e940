//! Making sockets, and spelling addresses for the kernel.

mod destination;
mod sockaddr;

pub(crate) use destination::{inet_sockaddr, unix_sockaddr};
pub(crate) use sockaddr::to_addr;
