//! Routing requests by the patterns of Go 1.22.

mod pattern;
mod serve_mux;
mod tree;

pub(super) use pattern::Route;
pub use serve_mux::ServeMux;
