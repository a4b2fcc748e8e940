//! `io::pipe`.

use std::io::Read;
use std::sync::Arc;

use gonet::context::Context;
use gonet::io;
use gonet::net::{Cause, Error};

use crate::common::{blocked, from_both, spawn};
use crate::support::*;

#[test]
fn all_that_is_written_is_read_and_an_empty_write_is_not_the_end() {
    from_both(|| {
        let (mut reader, writer) = io::pipe();
        let writing = spawn(move || writer.write(b"").and(writer.write(&noise(100_000))));
        let mut got = Vec::new();
        reader.read_to_end(&mut got).unwrap();
        assert_same(&got, &noise(100_000));
        assert_eq!(writing.join().unwrap().unwrap(), 100_000);
    });
}

#[test]
fn the_writers_first_close_decides_what_blocked_and_later_reads_get() {
    from_both(|| {
        let (reader, writer) = io::pipe();
        let reader = Arc::new(reader);
        let waiting = Arc::clone(&reader);
        let reading = blocked(move || waiting.read(&mut [0]));
        writer.close_with_error(Error::other("first"));
        writer.close_with_error(Error::other("second"));
        drop(writer);
        assert_eq!(reading.join().unwrap().unwrap_err().to_string(), "first");
        assert_eq!(reader.read(&mut [0]).unwrap_err().to_string(), "first");
        reader.close();
        let closed = reader.read(&mut [0]).unwrap_err();
        assert!(matches!(closed.cause(), Cause::ClosedPipe));

        let (reader, writer) = io::pipe();
        writer.close();
        writer.close_with_error(Error::other("too late"));
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn the_readers_close_fails_a_write_and_counts_what_was_read() {
    from_both(|| {
        for reason in [Some("enough"), None] {
            let (reader, writer) = io::pipe();
            let writing = spawn(move || writer.write(b"abcdef"));
            assert_eq!(reader.read(&mut [0; 2]).unwrap(), 2);
            if let Some(reason) = reason {
                reader.close_with_error(Error::other(reason));
            }
            drop(reader);
            let error = writing.join().unwrap().unwrap_err();
            let text = reason.unwrap_or("io: read/write on closed pipe");
            assert_eq!((&*error.to_string(), error.bytes_transferred()), (text, 2));
        }
    });
}

#[test]
fn a_context_ends_a_blocked_read() {
    from_both(|| {
        let ((reader, _writer), (ctx, cancel)) = (io::pipe(), Context::background().with_cancel());
        let reading = blocked(move || ctx.run(|| reader.read(&mut [0])));
        cancel.cancel();
        assert!(reading.join().unwrap().unwrap_err().is_canceled());
    });
}
