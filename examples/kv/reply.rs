//! Replies, in version 2 of the Redis protocol.

use std::fmt::Display;
use std::sync::Arc;

pub(crate) enum Reply {
    Status(&'static str),
    /// A code such as `ERR`, and a message with no line break.
    Error(String),
    Integer(i64),
    Bulk(Arc<[u8]>),
    Nil,
    Array(Vec<Reply>),
}

impl Reply {
    pub(crate) fn error(message: impl Display) -> Self {
        Self::Error(format!("ERR {message}"))
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Integer(count as i64)
    }

    pub(crate) fn bulk(bytes: &[u8]) -> Self {
        Self::Bulk(bytes.into())
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut line = |text: String| out.extend_from_slice(text.as_bytes());
        match self {
            Self::Status(text) => line(format!("+{text}\r\n")),
            Self::Error(text) => line(format!("-{text}\r\n")),
            Self::Integer(n) => line(format!(":{n}\r\n")),
            Self::Nil => line("$-1\r\n".into()),
            Self::Bulk(bytes) => {
                line(format!("${}\r\n", bytes.len()));
                out.extend_from_slice(bytes);
                out.extend_from_slice(b"\r\n");
            }
            Self::Array(items) => {
                line(format!("*{}\r\n", items.len()));
                items.iter().for_each(|item| item.encode(out));
            }
        }
    }
}
