//! A stub resolver on gonet's own sockets.
//!
//! From the top: the `client` chooses between the hosts file and DNS, a `search` tries names and
//! servers in turn, and an `exchange` is one question to one server.

mod address_order;
mod client;
mod config;
mod exchange;
mod hosts;
mod message;
mod nsswitch;
mod resolv_conf;
mod search;
mod watched;

pub use config::DnsConfig;
