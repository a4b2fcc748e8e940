//! Requests, as client libraries send them and as people type them.

use std::io::{self, ErrorKind};

use gonet::io::BufReader;
use gonet::net::{self, Cause};

/// Of a whole request, as it is sent.
const MAX_BYTES: usize = 1 << 20;

/// Reads a command and its arguments, of which a blank line has none.
///
/// A request that is malformed or too large gives an error of the kind `InvalidData`.
pub(crate) fn read(reader: &mut BufReader) -> net::Result<Vec<Vec<u8>>> {
    let mut request = Request {
        reader,
        room: MAX_BYTES,
    };
    match request.line()? {
        [b'*', digits @ ..] => {
            let count = number(digits).ok_or_else(|| invalid("invalid multibulk length"))?;
            (0..count).map(|_| request.bulk()).collect()
        }
        line => words(line.trim_ascii()),
    }
}

struct Request<'a> {
    reader: &'a mut BufReader,
    room: usize,
}

impl Request<'_> {
    /// The next line, with its ending.
    fn line(&mut self) -> net::Result<&[u8]> {
        match self.reader.read_slice(b'\n', self.room) {
            Ok(Some(line @ [.., b'\n'])) => {
                self.room -= line.len();
                Ok(line)
            }
            // What a client broke off might be another valid command.
            Ok(_) => Err(invalid("unfinished request")),
            Err(error) if matches!(error.cause(), Cause::TooLong { .. }) => Err(too_large()),
            Err(error) => Err(error),
        }
    }

    fn bulk(&mut self) -> net::Result<Vec<u8>> {
        let digits = self.line()?.strip_prefix(b"$");
        let digits = digits.ok_or_else(|| invalid("expected '$'"))?;
        let len = number(digits).ok_or_else(|| invalid("invalid bulk length"))?;
        self.room = self.room.checked_sub(len).ok_or_else(too_large)?;
        let mut bytes = vec![0; len];
        self.reader.read_full(&mut bytes)?;
        match self.line()? {
            b"\r\n" => Ok(bytes),
            _ => Err(invalid("a bulk string does not match its length")),
        }
    }
}

/// Splits an inline command at white space. Either kind of quotes makes one word, with no escapes.
fn words(mut line: &[u8]) -> net::Result<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    while let [first, after_first @ ..] = line {
        let (word, rest) = if matches!(first, b'"' | b'\'') {
            let end = after_first.iter().position(|byte| byte == first);
            end.map(|end| (&after_first[..end], &after_first[end + 1..]))
                .filter(|(_, rest)| rest.first().is_none_or(u8::is_ascii_whitespace))
                .ok_or_else(|| invalid("unbalanced quotes in request"))?
        } else {
            let end = line.iter().position(u8::is_ascii_whitespace);
            line.split_at(end.unwrap_or(line.len()))
        };
        words.push(word.to_vec());
        line = rest.trim_ascii_start();
    }
    Ok(words)
}

fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits.trim_ascii_end()).ok()?.parse().ok()
}

fn too_large() -> net::Error {
    invalid(&format!("the request is over {MAX_BYTES} bytes"))
}

fn invalid(reason: &str) -> net::Error {
    io::Error::new(ErrorKind::InvalidData, reason).into()
}
