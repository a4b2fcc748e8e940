//! A test's end of a conversation in text.

use std::io::{self, Read};

use gonet::io::BufReader;
use gonet::net::{Conn, DynConn};
use gonet::time;

use crate::common::LATE;

/// Each step has a deadline, so that a test unwinds and kills its program rather than hangs.
pub(crate) struct Client {
    pub(crate) conn: DynConn,
    reader: BufReader,
}

impl Client {
    pub(crate) fn new(conn: impl Conn) -> Self {
        let conn = DynConn::new(conn);
        let reader = BufReader::new(conn.clone());
        Self { conn, reader }
    }

    fn reader(&mut self) -> &mut BufReader {
        self.conn.set_read_deadline(time::from_now(LATE)).unwrap();
        &mut self.reader
    }

    #[track_caller]
    pub(crate) fn send(&mut self, text: &str) -> &mut Self {
        self.conn.set_write_deadline(time::from_now(LATE)).unwrap();
        self.conn.write(text.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn finish(&mut self) -> &mut Self {
        self.conn.close_write().unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        let mut bytes = vec![0; text.len()];
        if let Err(error) = self.reader().read_exact(&mut bytes) {
            let arrived = String::from_utf8_lossy(self.reader.buffer());
            panic!("{error}, with {arrived:.200} in place of {text:.200}");
        }
        let arrived = String::from_utf8_lossy(&bytes);
        assert!(arrived == text, "{arrived:.200} in place of {text:.200}");
        self
    }

    /// The next line, without its ending.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        let line = self.reader().read_line(1 << 20).unwrap();
        String::from_utf8(line.expect("the stream has ended").to_vec()).unwrap()
    }

    /// All up to a clean end of the stream.
    #[track_caller]
    pub(crate) fn rest(&mut self) -> String {
        io::read_to_string(self.reader()).unwrap()
    }

    /// Reads until the other end hangs up, cleanly or with a reset.
    #[track_caller]
    pub(crate) fn expect_dropped(&mut self) {
        if let Err(error) = io::copy(self.reader(), &mut io::sink()) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
    }
}
