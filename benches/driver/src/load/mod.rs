//! The load client, which is the same for every server and checks every reply.

mod bulk;
mod busy;
mod closed_loop;
mod connection;
mod datagrams;
mod http;
mod poller;
mod requests;
mod streams;
mod window;

pub use bulk::bulk;
pub use busy::{busy, busy_accept, busy_broadcast};
pub use datagrams::datagrams;
pub use http::{
    HELLO, Upstream, h2load, http1, http1_idle, http1_probed, http1_stalled, http2, http2_stalled,
};
pub use requests::{beside_jobs, heavy_among_light, idle, logged, one_worker, paired, requests};
pub use streams::streams;
