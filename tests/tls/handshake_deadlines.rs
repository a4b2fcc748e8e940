//! Deadlines, contexts and closes while the server has not answered the client's hello.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use gonet::context::Context;
use gonet::net::Result;
use gonet::sync::Chan;
use gonet::tls::TlsConn;
use gonet::tls::rustls::server::{ClientHello, ResolvesServerCert};
use gonet::tls::rustls::sign::CertifiedKey;
use gonet::{runtime, time};

use crate::common::{Child, HOUR, eventually, from_both, ms, past, spawn, tcp_pair};
use crate::pairs::{blocked_on, converse, expect, fresh, fresh_over};
use crate::pki::{client_config, server_config};

type Call = fn(&TlsConn) -> Result<()>;

const READ: Call = |conn| conn.read(&mut [0]).map(drop);
const WRITE: Call = |conn| conn.write(b"!").map(drop);
const CALLS: [Call; 3] = [READ, WRITE, TlsConn::handshake];

#[test]
fn a_deadline_ends_any_call_and_the_handshake_carries_on_later() {
    from_both(|| {
        for call in CALLS {
            let pair = fresh();
            let deadline = Instant::now() + ms(20);
            pair.0.set_deadline(Some(deadline)).unwrap();
            let error = call(&pair.0).unwrap_err();
            assert!(error.is_deadline_exceeded() && Instant::now() >= deadline);
            assert_eq!(error.bytes_transferred(), 0);
            pair.0.set_deadline(None).unwrap();
            converse(&pair);
        }
    });
}

#[test]
fn a_deadline_set_on_the_conn_underneath_holds() {
    from_both(|| {
        let (client, _server) = fresh();
        client
            .net_conn()
            .set_deadline(time::from_now(ms(20)))
            .unwrap();
        assert!(WRITE(&client).unwrap_err().is_deadline_exceeded());
    });
}

#[test]
fn the_write_deadline_alone_ends_a_write_whose_handshake_waits_to_read() {
    from_both(|| {
        let pair = fresh();
        let writing = blocked_on(&pair.0, WRITE);
        let deadline = Instant::now() + ms(20);
        pair.0.set_write_deadline(Some(deadline)).unwrap();
        assert!(writing.join().unwrap().unwrap_err().is_deadline_exceeded());
        assert!(Instant::now() >= deadline);
        pair.0.set_write_deadline(None).unwrap();
        converse(&pair);
    });
}

#[test]
fn extending_a_deadline_keeps_the_handshake_waiting() {
    from_both(|| {
        let (client, server) = fresh();
        client.set_deadline(time::from_now(HOUR)).unwrap();
        let writing = blocked_on(&client, WRITE);
        client.set_deadline(time::from_now(2 * HOUR)).unwrap();
        client.set_deadline(None).unwrap();
        expect(&server, b"!");
        writing.join().unwrap().unwrap();
    });
}

#[test]
fn a_write_behind_anothers_handshake_times_out_alone() {
    from_both(|| {
        let (client, server) = fresh();
        let reading = blocked_on(&client, READ);
        let writing = blocked_on(&client, WRITE);
        client.set_write_deadline(past()).unwrap();
        assert!(writing.join().unwrap().unwrap_err().is_deadline_exceeded());
        client.set_write_deadline(None).unwrap();
        WRITE(&server).unwrap();
        reading.join().unwrap().unwrap();
    });
}

#[test]
fn a_context_ends_a_call_that_leads_the_handshake_or_waits_behind_it() {
    from_both(|| {
        for (call, cancelled) in CALLS.into_iter().flat_map(|call| [(call, 0), (call, 1)]) {
            let pair = fresh();
            let (ctx, cancel) = Context::background().with_cancel();
            let doomed = || {
                let ctx = ctx.clone();
                blocked_on(&pair.0, move |conn| ctx.run(|| call(conn)))
            };
            let leader = (cancelled == 0).then(doomed);
            let survivor = blocked_on(&pair.0, TlsConn::handshake);
            let doomed = leader.unwrap_or_else(doomed);
            cancel.cancel();
            assert!(doomed.join().unwrap().unwrap_err().is_canceled());
            pair.1.handshake().unwrap();
            survivor.join().unwrap().unwrap();
            converse(&pair);
        }
    });
}

#[test]
fn handshake_context_times_out_and_leaves_the_conn_open() {
    from_both(|| {
        let pair = fresh();
        let (ctx, _) = Context::background().with_timeout(ms(20));
        assert!(pair.0.handshake_context(&ctx).unwrap_err().is_timeout());
        assert!(ctx.err().is_some());
        converse(&pair);
        pair.0.handshake_context(&ctx).unwrap();
    });
}

#[test]
fn close_wakes_everyone_in_or_behind_the_handshake() {
    from_both(|| {
        let (client, _server) = fresh();
        let calls = CALLS.map(|call| blocked_on(&client, call));
        client.close().unwrap();
        for call in calls {
            assert!(call.join().unwrap().unwrap_err().is_closed());
        }
    });
}

/// Finds the certificate only when it is told to, as one that asks a database would.
#[derive(Debug)]
struct SlowResolver(Chan<()>, Arc<dyn ResolvesServerCert>);

impl ResolvesServerCert for SlowResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.recv();
        self.1.resolve(hello)
    }
}

#[test]
fn a_callback_may_block_and_a_read_behind_it_keeps_its_deadline() {
    from_both(|| {
        let (gate, mut config) = (Chan::new(0), server_config());
        config.cert_resolver = Arc::new(SlowResolver(gate.clone(), config.cert_resolver));
        let (client, server) = fresh_over(tcp_pair(), client_config(), config);
        let writing = blocked_on(&client, WRITE);
        let leader = blocked_on(&server, TlsConn::handshake);
        server.set_read_deadline(time::from_now(ms(20))).unwrap();
        assert!(READ(&server).unwrap_err().is_deadline_exceeded());
        server.set_read_deadline(None).unwrap();
        spawn(move || gate.close());
        expect(&server, b"!");
        writing.join().unwrap().unwrap();
        // It too was under the deadline, if the hello had not arrived by then.
        let led = leader.join().unwrap();
        assert!(led.err().is_none_or(|error| error.is_deadline_exceeded()));
    });
}

#[test]
fn a_deadline_and_a_context_that_both_expire_before_the_call_wakes_are_a_timeout() {
    Child::new().workers(1).run(|| {
        let (client, _server) = fresh();
        let (ctx, _cancel) = Context::background().with_timeout(ms(300));
        let (writer, under) = (Arc::clone(&client), ctx.clone());
        let writing = gonet::go(move || under.run(|| WRITE(&writer)));
        eventually("the write waits", || {
            writing.is_finished() || runtime::dump().to_string().contains(" for ")
        });
        let (release, released) = mpsc::channel::<()>();
        let (holding, is_holding) = mpsc::channel();
        gonet::go(move || (holding.send(()), released.recv()));
        is_holding.recv().unwrap();

        client.set_write_deadline(past()).unwrap();
        ctx.done().recv();
        drop(release);
        assert!(writing.join().unwrap().unwrap_err().is_deadline_exceeded());
    });
}
