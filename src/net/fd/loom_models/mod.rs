//! Models of a socket's lock, and of its waits from `NetFd` down to the kernel.

mod conn;
mod deadlines;
mod locking;
mod moving;
mod polling;
mod queueing;
mod waiting;
