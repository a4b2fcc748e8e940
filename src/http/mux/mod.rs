//! Routing requests by the patterns of Go 1.22.

mod path;
mod pattern;
mod route;
mod serve_mux;
mod tree;

pub(super) use route::Route;
pub use serve_mux::ServeMux;
