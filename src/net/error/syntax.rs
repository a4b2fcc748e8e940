//! The errors of malformed addresses.

use std::fmt;

/// An address that is malformed, or does not suit its network.
#[doc(alias = "InvalidAddrError")]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct AddrError {
    reason: &'static str,
    addr: String,
}

impl AddrError {
    /// An error that prints as `address {addr}: {reason}`, or as `reason` if `addr` is empty.
    pub fn new(reason: &'static str, addr: impl fmt::Display) -> Self {
        Self {
            reason,
            addr: addr.to_string(),
        }
    }

    /// What is wrong, such as `"missing port in address"`.
    #[doc(alias = "Err")]
    pub fn reason(&self) -> &str {
        self.reason
    }

    /// The address, or the part of it that is at fault.
    pub fn addr(&self) -> &str {
        &self.addr
    }
}

impl fmt::Display for AddrError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.addr.is_empty() {
            write!(f, "address {}: ", self.addr)?;
        }
        f.write_str(self.reason)
    }
}

/// Text that could not be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {expected}: {text}")]
pub struct ParseError {
    expected: &'static str,
    text: String,
}

impl ParseError {
    pub(crate) fn new(expected: &'static str, text: &str) -> Self {
        Self {
            expected,
            text: text.to_owned(),
        }
    }

    /// What the text should have been, such as `"CIDR address"`.
    #[doc(alias = "Type")]
    pub fn expected(&self) -> &str {
        self.expected
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }
}
