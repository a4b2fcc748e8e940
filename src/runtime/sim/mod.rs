//! What stands in for the workers and the clock on the thread of a simulation.
//!
//! The rest of the crate asks here wherever it would otherwise reach another thread, the real clock
//! or state that the whole process shares. [`crate::sim`] has the network and the public API.
//!
//! | file | holds |
//! | --- | --- |
//! | `clock` | virtual time |
//! | `origin` | which simulation an object belongs to |
//! | `state` | the goroutines of this thread's simulation, and what they may ask of it |
//! | `scheduler` | running them, moving time on, and deciding how the simulation has ended |
//! | `watchdog` | reporting a goroutine that keeps the thread |

mod clock;
mod origin;
mod scheduler;
mod state;
mod watchdog;

pub(crate) use clock::{Clocks, now, now_for_user, std_clocks};
pub(crate) use origin::{Origin, is_active, not_simulated, outside, refuse};
pub(crate) use scheduler::{Aborted, Limits, Network, run};
pub(crate) use state::{enter_host, host, local, seed, wait};

pub(super) use scheduler::traces;
pub(super) use state::{
    Descriptor, check_for_panic, note_panic, records, slice_is_over, spawn, spawn_blocking, stats,
};
