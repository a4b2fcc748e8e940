//! Making connections: `dial`, the `Dialer` behind it, and the race among a name's addresses.

mod attempt;
mod budget;
mod dial_fn;
mod dialer;
mod functions;
mod race;
mod targets;
mod typed;

pub use dial_fn::DialFn;
pub use dialer::Dialer;
pub use functions::{dial, dial_timeout};
pub use typed::{dial_ip, dial_tcp, dial_udp, dial_unix};
