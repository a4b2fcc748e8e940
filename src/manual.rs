//! Makes doc tests of the Rust in the README and in `docs/`.

#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(feature = "tls")]
#[doc = include_str!("../docs/porting.md")]
mod porting {}

#[cfg(feature = "dns")]
#[doc = include_str!("../docs/static.md")]
mod static_binaries {}
