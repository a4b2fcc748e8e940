//! `io::BufWriter`.

use std::io::Write;

use gonet::io::BufWriter;
use gonet::net::{self, Liveness};
use gonet::time::from_now;

use crate::common::{from_both, ms, past};
use crate::support::*;

#[test]
fn it_sends_when_it_is_full_or_flushed_and_never_when_it_is_dropped() {
    let (conn, peer) = small_pipe();
    let mut writer = BufWriter::with_capacity(8, conn);
    write!(writer, "{}", 12345).unwrap();
    assert_eq!(peer.liveness(), Liveness::Idle);
    writer.write(b"6789").unwrap();
    assert_eq!(
        (peer.liveness(), writer.buffer()),
        (Liveness::Readable, &b"6789"[..])
    );
    writer.flush().unwrap();
    writer.write(b"lost").unwrap();
    drop(writer);
    assert_eq!(read_to_end(&peer), b"123456789");
}

#[test]
fn a_write_that_times_out_resumes_from_its_count() {
    from_both(|| {
        for capacity in [16, 1000, 5000] {
            let ((conn, peer), data) = (net::buffered_pipe(100), noise(6000));
            let mut writer = BufWriter::with_capacity(capacity, conn);
            writer.write(&data[..900.min(capacity - 1)]).unwrap();
            let rest = &data[900.min(capacity - 1)..];
            writer.get_ref().set_deadline(from_now(ms(10))).unwrap();
            let error = writer.write(rest).unwrap_err();
            assert!(error.is_timeout());

            writer.get_ref().set_deadline(None).unwrap();
            let reading = consume(peer);
            writer.write(&rest[error.bytes_transferred()..]).unwrap();
            writer.flush().unwrap();
            drop(writer);
            assert_same(&reading.join().unwrap(), &data);
        }
    });
}

#[test]
fn a_failed_flush_keeps_what_it_did_not_send() {
    let (conn, _peer) = small_pipe();
    conn.set_deadline(past()).unwrap();
    let mut writer = BufWriter::new(conn.clone());
    writer.write(b"kept").unwrap();
    assert!(writer.flush().unwrap_err().is_timeout());
    assert_eq!(writer.into_parts(), (conn, b"kept".to_vec()));
}
