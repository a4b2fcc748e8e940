//! What is behind a `TlsConn`: a rustls session, driven over a transport from both sides at once.
//!
//! Its locks are taken in this order:
//!
//! | lock | held by | across |
//! | --- | --- | --- |
//! | `handshaking` | whoever does the handshake | all of it |
//! | `incoming` | a read, the handshake, or a close that is kept waiting | reads of the transport |
//! | `outgoing` | a write, a close, a sender in the background, or the handshake | its writes |
//! | `session` | any of those, briefly | rustls and its callbacks, never the transport |
//!
//! After the handshake a read never takes `outgoing`, because two peers whose reads waited for
//! their writes could wait for each other. What a read has to send is left to a goroutine.

mod close;
mod deadline;
mod handshake;
mod hello;
mod link;
mod polled;
mod probe;
mod read;
mod shared;
mod write;

pub(super) use shared::Stream;
