//! The adapters that `docs/crates.md` offers for copying. Each file stands alone.

pub mod hyper;
pub mod redis;
pub mod ureq;

#[cfg(doctest)]
#[doc = include_str!("../../docs/crates.md")]
mod page {}
