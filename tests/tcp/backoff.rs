//! `accept_with_backoff`.

use std::fs::File;
use std::time::Instant;
use std::{io, iter};

use gonet::context::Context;
use gonet::net::{self, DynConn, DynListener, Listener};
use gonet::sync::Mutex;

use crate::common::{
    Limit, dial_to, from_both, in_child, ms, on_goroutine, past, set_limit, tcp_listener,
};

/// Fails with each of its error numbers, from the last, before it accepts.
struct Faulty {
    inner: DynListener,
    errnos: Mutex<Vec<i32>>,
}

fn faulty(errnos: &[i32]) -> Faulty {
    Faulty {
        inner: tcp_listener(),
        errnos: Mutex::new(errnos.to_vec()),
    }
}

impl Listener for Faulty {
    gonet::embed!(Listener from self.inner, except accept);

    fn accept(&self) -> net::Result<DynConn> {
        let errno = self.errnos.lock().pop();
        match errno {
            Some(errno) => Err(io::Error::from_raw_os_error(errno).into()),
            None => self.inner.accept(),
        }
    }
}

fn error_without_a_pause(listener: &dyn Listener) -> net::Error {
    net::accept_with_backoff(listener, |error, _| panic!("paused for {error}")).unwrap_err()
}

#[test]
fn a_client_that_is_queued_at_the_descriptor_limit_gets_in_once_one_is_free() {
    in_child(|| {
        let listener = tcp_listener();
        let client = dial_to(&listener);
        set_limit(Limit::Descriptors, 64);
        let mut hoard: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();

        let (start, mut pauses) = (Instant::now(), Vec::new());
        let accepted = net::accept_with_backoff(&listener, |error, pause| {
            assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
            pauses.push(pause);
            if pauses.len() == 3 {
                hoard.clear();
            }
        });
        assert_eq!(accepted.unwrap().remote_addr(), client.local_addr());
        assert_eq!(pauses, [5, 10, 20].map(ms));
        assert!(start.elapsed() >= ms(35));
    });
}

#[test]
fn pauses_stop_doubling_at_a_second_and_end_with_the_context() {
    on_goroutine(|| {
        let listener = faulty(&[libc::ENFILE; 9]);
        let (ctx, cancel) = Context::background().with_cancel();
        let mut pauses = Vec::new();
        let report = |_: &net::Error, pause| {
            pauses.push(pause);
            if pauses.len() == 9 {
                cancel.cancel();
            }
        };
        let accepted = ctx.run(|| net::accept_with_backoff(&listener, report));

        let text = format!("accept tcp {}: operation was canceled", listener.addr());
        assert_eq!(accepted.unwrap_err().to_string(), text);
        assert_eq!(pauses, [5, 10, 20, 40, 80, 160, 320, 640, 1000].map(ms));
    });
}

#[test]
fn a_lasting_error_a_timeout_and_a_close_are_returned_at_once() {
    from_both(|| {
        let listener = faulty(&[libc::EINVAL]);
        let lasting = error_without_a_pause(&listener);
        assert_eq!(lasting.raw_os_error(), Some(libc::EINVAL));
        listener.set_deadline(past()).unwrap();
        assert!(error_without_a_pause(&listener).is_timeout());
        listener.close().unwrap();
        assert!(error_without_a_pause(&listener).is_closed());
    });
}

#[test]
fn shortages_and_the_errors_of_one_client_are_retried() {
    use libc::*;

    on_goroutine(|| {
        for errno in [
            ENOBUFS,
            ENOMEM,
            ENETDOWN,
            EPROTO,
            ENOPROTOOPT,
            EHOSTDOWN,
            ENONET,
            EHOSTUNREACH,
            EOPNOTSUPP,
            ENETUNREACH,
            ECONNABORTED,
            EPERM,
            ETIMEDOUT,
        ] {
            let (listener, mut reported) = (faulty(&[errno]), Vec::new());
            let _client = dial_to(&listener.inner);
            let report = |error: &net::Error, _| reported.extend(error.raw_os_error());
            net::accept_with_backoff(&listener, report).unwrap();
            assert_eq!(reported, [errno]);
        }
    });
}

#[test]
fn a_close_during_a_pause_ends_the_retries() {
    from_both(|| {
        let listener = faulty(&[libc::EMFILE]);
        let accepted = net::accept_with_backoff(&listener, |_, _| listener.close().unwrap());
        assert!(accepted.unwrap_err().is_closed());
    });
}
