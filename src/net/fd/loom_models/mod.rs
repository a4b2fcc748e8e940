//! Models of a socket's lock, and of its waits from `NetFd` down to the kernel.

mod locking;
mod waiting;
