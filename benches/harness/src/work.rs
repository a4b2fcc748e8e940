//! Computation that costs every contender the same.

use std::hint::black_box;

/// The steps that take about a microsecond at 3 GHz.
pub const STEPS_PER_MICROSECOND: u64 = 500;

/// Does a fixed amount of computation, which takes about `micros` microseconds on an idle core.
pub fn work(micros: u64) {
    black_box(xorshift(black_box(1), micros * STEPS_PER_MICROSECOND));
}

/// Each step needs the one before, so no compiler can do better than another.
pub(crate) fn xorshift(mut value: u64, steps: u64) -> u64 {
    for _ in 0..steps {
        value ^= value << 13;
        value ^= value >> 7;
        value ^= value << 17;
    }
    value
}
