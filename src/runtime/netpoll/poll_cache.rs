//! `PollCache`: the freelist of [`PollDesc`]s.
//!
//! An event or a timer can name a descriptor after its socket is closed, so descriptors are never
//! freed, and an event carries the generation that it was meant for.

use std::io;

use once_cell::race::OnceBox;

use super::poll_desc::{Label, PollDesc};
use crate::runtime::primitives::{StaticMutex, statics};

const BLOCK_LEN: usize = if cfg!(all(test, loom)) { 1 } else { 128 };
/// Room for four million sockets at once.
const MAX_BLOCKS: usize = if cfg!(all(test, loom)) { 1 } else { 1 << 15 };

statics! {
    pub(crate) static POLL_CACHE: PollCache = PollCache {
        blocks: BLOCKS.as_slice(),
        freelist: StaticMutex::new(Freelist {
            slots: Vec::new(),
            blocks: 0,
        }),
    };

    // A static of its own, so that being all zeroes it takes no room in the executable.
    static BLOCKS: [OnceBox<Vec<PollDesc>>; MAX_BLOCKS] = [const { OnceBox::new() }; MAX_BLOCKS];
}

/// What an event carries to find its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub(super) slot: u32,
    pub(super) generation: u32,
}

impl Token {
    pub(super) fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.slot)
    }

    pub(super) fn from_bits(bits: u64) -> Self {
        Self {
            slot: bits as u32,
            generation: (bits >> 32) as u32,
        }
    }
}

pub(crate) struct PollCache {
    blocks: &'static [OnceBox<Vec<PollDesc>>],
    freelist: StaticMutex<Freelist>,
}

struct Freelist {
    slots: Vec<u32>,
    /// How many blocks have been allocated.
    blocks: usize,
}

impl PollCache {
    pub(super) fn alloc(&self) -> io::Result<&'static PollDesc> {
        let mut freelist = self.freelist.lock();
        loop {
            if let Some(slot) = freelist.slots.pop() {
                return Ok(self.get(slot));
            }
            let block = self.blocks.get(freelist.blocks).ok_or_else(|| {
                io::Error::other(format!(
                    "more than {} sockets are in use",
                    MAX_BLOCKS * BLOCK_LEN
                ))
            })?;
            let first = (freelist.blocks * BLOCK_LEN) as u32;
            let slots = first..first + BLOCK_LEN as u32;
            block.get_or_init(|| Box::new(slots.clone().map(PollDesc::new).collect()));
            freelist.blocks += 1;
            freelist.slots.extend(slots.rev());
        }
    }

    pub(super) fn free(&self, desc: &PollDesc) {
        desc.recycle();
        self.freelist.lock().slots.push(desc.token().slot);
    }

    /// Finds a descriptor that has been allocated at some time, without a lock.
    #[inline]
    pub(super) fn get(&self, slot: u32) -> &'static PollDesc {
        let block = self.blocks[slot as usize / BLOCK_LEN].get();
        &block.expect("slots come from `alloc`")[slot as usize % BLOCK_LEN]
    }

    pub(crate) fn label(&self, slot: u32) -> Option<Label> {
        self.get(slot).label()
    }

    pub(crate) fn in_use(&self) -> usize {
        let freelist = self.freelist.lock();
        freelist.blocks * BLOCK_LEN - freelist.slots.len()
    }
}
