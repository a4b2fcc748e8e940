//! The listener in memory.

use std::io::ErrorKind;

use gonet::context::Context;
use gonet::net::PipeListener;

use crate::common::{blocked, from_both, past};
use crate::support::read_to_end;

#[test]
fn clients_are_accepted_in_order_with_addresses_of_their_own() {
    from_both(|| {
        let listener = PipeListener::new(16);
        let clients = [listener.dial().unwrap(), listener.dial().unwrap()];
        for (client, name) in clients.iter().zip(["pipe:1", "pipe:2"]) {
            let server = listener.accept().unwrap();
            assert_eq!(server.remote_addr().to_string(), name);
            assert_eq!(server.remote_addr(), client.local_addr());
            assert_eq!(server.local_addr(), listener.addr());
            server.write(name.as_bytes()).unwrap();
            drop(server);
            assert_eq!(read_to_end(client), name.as_bytes());
        }
    });
}

#[test]
fn a_close_ends_accepts_and_refuses_dials() {
    from_both(|| {
        let listener = PipeListener::new(16);
        let server = listener.clone();
        let accept = blocked(move || server.accept());
        listener.close().unwrap();
        assert!(accept.join().unwrap().unwrap_err().is_closed());
        assert!(listener.close().unwrap_err().is_closed());
        let error = listener.dial().unwrap_err();
        assert_eq!(error.to_string(), "dial pipe: connection refused");
    });
}

#[test]
fn a_full_backlog_holds_a_dial_until_a_context_or_a_close_ends_it() {
    from_both(|| {
        let listener = PipeListener::new(16);
        let queued: Vec<_> = (0..128).map(|_| listener.dial().unwrap()).collect();
        let (ctx, cancel) = Context::background().with_cancel();
        let (one, other) = (listener.clone(), listener.clone());
        let cancelled = blocked(move || ctx.run(|| one.dial()));
        let refused = blocked(move || other.dial());
        cancel.cancel();
        assert!(cancelled.join().unwrap().unwrap_err().is_canceled());
        listener.close().unwrap();
        let error = refused.join().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        assert!(queued.iter().all(|client| read_to_end(client).is_empty()));
    });
}

#[test]
fn a_deadline_or_a_context_ends_an_accept_and_loses_no_client() {
    from_both(|| {
        let listener = PipeListener::new(16);
        let (ctx, cancel) = Context::background().with_cancel();
        let (one, other) = (listener.clone(), listener.clone());
        let cancelled = blocked(move || ctx.run(|| one.accept()));
        let timed_out = blocked(move || other.accept());
        cancel.cancel();
        assert!(cancelled.join().unwrap().unwrap_err().is_canceled());
        listener.set_deadline(past()).unwrap();
        assert!(timed_out.join().unwrap().unwrap_err().is_timeout());

        let client = listener.dial().unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());
        listener.set_deadline(None).unwrap();
        let server = listener.accept().unwrap();
        assert_eq!(server.remote_addr(), client.local_addr());
    });
}
