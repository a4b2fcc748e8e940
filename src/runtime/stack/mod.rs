//! Goroutine stacks: mapped in guarded slabs, pooled, and given back when they lie unused.

pub(super) mod overflow;
mod pool;
mod slab;

pub(super) use overflow::{Guard, prepare_worker_thread, watch_thread_stack};
pub(crate) use pool::{
    Pool, PooledStack, Reservation, Trim, enable_cache, flush_cache, mapped_count, trim,
};
pub(super) use slab::{ThreadNeed, check_room_for_thread, note_page_faults, retire};
