//! Making sockets, and spelling addresses for the kernel.

mod sockaddr;

pub(crate) use sockaddr::to_addr;
