//! Go's `httptest`: testing handlers and clients.

mod recorder;

pub use recorder::ResponseRecorder;
