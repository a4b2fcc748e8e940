//! Making sockets, and spelling addresses for the kernel.

mod destination;
mod new_socket;
mod options;
mod sockaddr;

pub(crate) use destination::{inet_sockaddr, unix_sockaddr};
pub(crate) use new_socket::NewSocket;
pub(crate) use options::{Control, Options};
pub(crate) use sockaddr::to_addr;
