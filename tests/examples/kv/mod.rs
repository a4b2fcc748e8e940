//! The `kv` example.

mod commands;
mod lifetime;
mod protocol;
mod pubsub;

use crate::client::Client;
use crate::common::watchdog;
use crate::program::Program;

fn with_kv(body: impl FnOnce(&Program, &mut Client) + Send + 'static) {
    watchdog(|| {
        let kv = Program::serve("kv", &[]);
        body(&kv, &mut kv.connect());
    });
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

/// A request as a client library sends it, which is also the form of a published message.
fn array(words: &[&str]) -> String {
    let items: String = words.iter().copied().map(bulk).collect();
    format!("*{}\r\n{items}", words.len())
}
