//! `gonet::http` against other implementations. `.ci/http` installs them and runs this.

#[path = "../common/mod.rs"]
mod common;

mod clients;
mod servers;
mod site;
