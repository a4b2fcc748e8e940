//! Go's `httptest`: testing handlers and clients.

mod recorder;
mod server;

pub use recorder::ResponseRecorder;
pub use server::Server;
