//! Other crates on gonet's goroutines: a call that waits parks its goroutine, and never a thread.
//!
//! Each module is behind the feature of its name, and none is on by default.

#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "ureq")]
pub mod ureq;
#[cfg(feature = "websocket")]
pub mod websocket;

#[cfg(all(doctest, feature = "redis", feature = "websocket"))]
#[doc = include_str!("../../docs/crates.md")]
mod crates_page {}

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../../docs/databases.md")]
mod databases_page {}
