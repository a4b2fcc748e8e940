//! The load client, which is the same for every server and checks every byte of every reply.

mod bulk;
mod busy;
mod connection;
mod datagrams;
mod requests;
mod streams;
mod window;

pub use bulk::bulk;
pub use busy::{busy, busy_accept, busy_broadcast};
pub use datagrams::datagrams;
pub use requests::{beside_jobs, heavy_among_light, idle, logged, one_worker, paired, requests};
pub use streams::streams;
