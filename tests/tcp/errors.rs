//! What an `Error` tells, and its trips to `io::Error` and back.

use std::io::{self, ErrorKind};
use std::num::ParseIntError;

use gonet::net::{Cause, DnsError, Error};

use crate::common::{past, tcp_listener, tcp_pair, watchdog};
use crate::support::{blocked_write, read, reset};

/// Everything that can be asked of an error.
fn answers(error: &Error) -> String {
    let class = (
        error.is_timeout(),
        error.is_deadline_exceeded(),
        error.is_temporary(),
    );
    let ended = (
        error.is_closed(),
        error.is_canceled(),
        error.bytes_transferred(),
    );
    let op = (
        error.op(),
        error.network(),
        error.source_addr(),
        error.addr(),
    );
    let (kind, errno) = (error.kind(), error.raw_os_error());
    format!("{error} {class:?} {ended:?} {op:?} {kind:?} {errno:?}")
}

#[test]
fn an_error_has_the_fields_of_gos_op_error() {
    let (conn, _peer) = tcp_pair();
    conn.set_deadline(past()).unwrap();
    let error = read(&conn).unwrap_err();
    assert_eq!((error.op(), error.network()), (Some("read"), Some("tcp")));
    assert_eq!(error.source_addr(), Some(&conn.local_addr()));
    assert_eq!(error.addr(), Some(&conn.remote_addr()));
    assert!(matches!(error.cause(), Cause::DeadlineExceeded));
    assert_eq!(
        (error.kind(), error.raw_os_error()),
        (ErrorKind::TimedOut, None)
    );
    assert!(error.is_temporary());

    let listener = tcp_listener();
    listener.close().unwrap();
    let error = listener.accept().unwrap_err();
    assert_eq!(
        (error.source_addr(), error.addr()),
        (None, Some(&listener.addr()))
    );
    assert!(!error.is_temporary());
}

#[test]
fn an_error_goes_to_io_error_and_back_with_nothing_lost() {
    watchdog(|| {
        let (conn, peer) = tcp_pair();
        let writing = blocked_write(&conn);
        conn.set_write_deadline(past()).unwrap();
        let cut_short = writing.join().unwrap().unwrap_err();
        reset(&peer);
        let errors = [
            cut_short,
            read(&conn).unwrap_err(),
            read(&peer).unwrap_err(),
            Error::timeout(),
            Error::closed(),
            Error::other("of my own").with_bytes_transferred(3),
            Cause::Canceled.into(),
            io::Error::from_raw_os_error(libc::EINTR).into(),
            io::Error::from_raw_os_error(libc::EPIPE).into(),
            io::Error::from(ErrorKind::Interrupted).into(),
        ];
        for error in errors {
            let converted = io::Error::from(error.clone());
            assert_eq!(converted.kind(), error.kind(), "{error}");
            assert_ne!(converted.kind(), ErrorKind::Interrupted, "{error}");
            assert_eq!(answers(&converted.into()), answers(&error));
        }
    });
}

#[test]
fn an_io_error_comes_back_as_it_was() {
    let round_trip = |error: io::Error| io::Error::from(Error::from(error));
    let from_the_kernel = round_trip(io::Error::from_raw_os_error(libc::EPIPE));
    assert_eq!(from_the_kernel.raw_os_error(), Some(libc::EPIPE));

    let mine = "x".parse::<u8>().unwrap_err();
    let custom = round_trip(io::Error::new(ErrorKind::InvalidData, mine.clone()));
    assert_eq!(custom.kind(), ErrorKind::InvalidData);
    assert_eq!(custom.downcast::<ParseIntError>().unwrap(), mine);
}

#[test]
fn the_kernels_timeout_is_told_from_a_deadline() {
    let kernel = Error::from(io::Error::from_raw_os_error(libc::ETIMEDOUT));
    assert_eq!(kernel.to_string(), "connection timed out");
    assert!(kernel.is_timeout() && !kernel.is_deadline_exceeded());
    assert!(Error::timeout().is_timeout() && Error::timeout().is_deadline_exceeded());
}

#[test]
fn a_conn_of_the_users_own_can_make_every_kind_of_error() {
    let (conn, _peer) = tcp_pair();
    let as_a_read =
        |error: Error| error.with_op("read", "tcp", conn.local_addr(), conn.remote_addr());
    conn.set_deadline(past()).unwrap();
    assert_eq!(
        answers(&as_a_read(Error::timeout())),
        answers(&read(&conn).unwrap_err())
    );
    conn.close().unwrap();
    assert_eq!(
        answers(&as_a_read(Error::closed())),
        answers(&read(&conn).unwrap_err())
    );

    let mine = "x".parse::<u8>().unwrap_err();
    let error = as_a_read(Error::other(mine.clone()));
    assert!(error.to_string().ends_with(&format!(": {mine}")));
    assert_eq!(error.downcast_ref(), Some(&mine));
}

#[test]
fn an_error_of_the_users_answers_for_the_one_that_it_wraps() {
    #[derive(Debug, thiserror::Error)]
    #[error("fetching: {0}")]
    struct Fetching<E: std::error::Error>(#[source] E);

    let class = |error: &Error| {
        let ended = (
            error.is_closed(),
            error.is_canceled(),
            error.is_deadline_exceeded(),
        );
        let retry = (error.is_timeout(), error.is_temporary());
        let name = error
            .downcast_ref::<DnsError>()
            .map(|error| error.name().to_owned());
        (ended, retry, name, error.kind(), error.raw_os_error())
    };
    let from_the_kernel = [libc::ECONNRESET, libc::EMFILE, libc::ETIMEDOUT, libc::EINTR]
        .map(|errno| Error::from(io::Error::from_raw_os_error(errno)));
    let own = [
        Error::timeout(),
        Error::closed(),
        DnsError::no_such_host("db").into(),
    ];
    for error in own.into_iter().chain(from_the_kernel) {
        let once = Error::other(Fetching(error.clone()));
        assert_eq!(once.to_string(), format!("fetching: {error}"));
        assert_eq!(class(&once), class(&error));
        let twice = io::Error::from(Error::other(Fetching(io::Error::from(once))));
        assert_eq!(twice.kind(), error.kind());
        assert_eq!(class(&twice.into()), class(&error));
    }

    assert!(Error::other(Fetching(gonet::context::Error::Canceled)).is_canceled());
    let with_a_kind = io::Error::new(ErrorKind::InvalidData, Fetching(Error::timeout()));
    assert_eq!(Error::from(with_a_kind).kind(), ErrorKind::InvalidData);
}

#[test]
fn the_cause_of_a_context_is_classed_as_its_error_is() {
    let (ctx, _) = gonet::context::Context::background().with_deadline(crate::common::past());
    let error = Error::other(ctx.cause().unwrap());
    assert!(error.is_timeout() && error.is_deadline_exceeded());
    assert!(error.downcast_ref::<gonet::context::Error>().is_some());
}
