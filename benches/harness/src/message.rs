//! The 64-byte request of the load client, and what a `compute` server makes of it.
//!
//! It is eight little-endian words. An echo server returns them all as they are.

use crate::work::xorshift;

/// Bytes in a request and in its reply.
pub const LEN: usize = 64;

/// A request or a reply.
pub type Message = [u8; LEN];

/// What a server sends to each of its subscribers.
pub const BROADCAST: Message = [0x5a; LEN];

/// The words of a message that have a meaning.
#[derive(Clone, Copy, Debug)]
pub enum Word {
    /// How many steps of work the server is to do.
    Steps,
    /// The input of that work, which the reply replaces with its result.
    Value,
    /// If not zero, the reply replaces it with a number that the server reports. A `compute`
    /// server reports the worker that the connection is tied to, or 0 where it is tied to none.
    Report,
    /// A number that no other request has.
    Serial,
}

impl Word {
    /// Reads this word of `message`.
    pub fn get(self, message: &Message) -> u64 {
        u64::from_le_bytes(message.as_chunks().0[self as usize])
    }

    /// Writes this word of `message`.
    pub fn set(self, message: &mut Message, value: u64) {
        message.as_chunks_mut().0[self as usize] = value.to_le_bytes();
    }
}

/// Turns a request into its reply.
pub fn answer(message: &mut Message, report: usize) {
    let value = xorshift(Word::Value.get(message), Word::Steps.get(message));
    Word::Value.set(message, value);
    if Word::Report.get(message) != 0 {
        Word::Report.set(message, report as u64);
    }
}
