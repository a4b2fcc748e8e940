//! The commands and pipelines of the `redis` crate, over any gonet conn.

use std::fmt;
use std::io::Write;

use gonet::net::{DynConn, Liveness};
use redis::{ConnectionLike, Parser, RedisResult, Value};

/// A connection to a Redis server, which speaks RESP2 and starts in database 0.
pub struct Connection {
    conn: DynConn,
    parser: Parser,
}

impl Connection {
    /// Takes over a conn that has just been dialled.
    pub fn new(conn: DynConn) -> Self {
        Self {
            conn,
            parser: Parser::new(),
        }
    }

    fn exchange(&mut self, request: &[u8], replies: usize) -> RedisResult<Vec<Value>> {
        let written = self.conn.write_all(request).map_err(Into::into);
        let read = |()| {
            (0..replies)
                .map(|_| self.parser.parse_value(&self.conn))
                .collect()
        };
        // After a timeout or a cancellation, a late reply would be taken for the next command's.
        written
            .and_then(read)
            .inspect_err(|_| drop(self.conn.close()))
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        Ok(self.exchange(command, 1)?.remove(0))
    }

    fn req_packed_commands(
        &mut self,
        commands: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        Ok(self.exchange(commands, skip + count)?.split_off(skip))
    }

    fn get_db(&self) -> i64 {
        0
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        self.conn.liveness() != Liveness::Dead
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.conn).finish()
    }
}
