//! Binding sockets: `listen`, `listen_packet` and the `ListenConfig` behind them.

mod config;
mod functions;

pub use config::ListenConfig;
pub use functions::{
    listen, listen_ip, listen_multicast_udp, listen_packet, listen_tcp, listen_udp, listen_unix,
    listen_unixgram,
};
