//! The load client, which is the same for every server and checks every byte of every reply.

mod bulk;
mod connection;
mod datagrams;
mod requests;
mod window;

pub use bulk::bulk;
pub use datagrams::datagrams;
pub use requests::{heavy_among_light, idle, one_worker, requests};
