//! The public API as a whole: what programs may rely on, and what the manual says of it.

#[path = "../common/mod.rs"]
mod common;

mod bounds;
mod calls;
mod go_table;
mod imports;
mod manual;
#[cfg(feature = "dns")]
mod rust_paths;
mod signatures;
