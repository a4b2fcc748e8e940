//! A stub resolver on gonet's own sockets.

mod address_order;
mod client;
mod files;
mod message;

pub(super) use client::DnsClient;
pub use client::DnsConfig;
