//! What every layer needs: the clock, system calls, settings, locks and the loom switch.

pub(super) mod clock;
pub(super) mod config;
pub(super) mod os;
pub(crate) mod primitives;
pub(super) mod spin_lock;
pub(super) mod standby;
