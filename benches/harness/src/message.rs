//! The 64-byte request of the load client, and what a `compute` server makes of it.
//!
//! It is eight little-endian words. An echo server returns them all as they are.

/// Bytes in a request and in its reply.
pub const LEN: usize = 64;

/// A request or a reply.
pub type Message = [u8; LEN];

/// The words of a message that have a meaning.
#[derive(Clone, Copy, Debug)]
pub enum Word {
    /// How many steps of work the server is to do.
    Steps,
    /// The input of that work, which the reply replaces with its result.
    Value,
    /// If not zero, the reply replaces it with the worker that the connection is tied to.
    Worker,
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

/// Turns a request into its reply. `worker` is 0 where connections are tied to none.
///
/// Each step of the work (xorshift) needs the one before, so no compiler can do better than another.
pub fn answer(message: &mut Message, worker: usize) {
    let mut value = Word::Value.get(message);
    for _ in 0..Word::Steps.get(message) {
        value ^= value << 13;
        value ^= value >> 7;
        value ^= value << 17;
    }
    Word::Value.set(message, value);
    if Word::Worker.get(message) != 0 {
        Word::Worker.set(message, worker as u64);
    }
}
