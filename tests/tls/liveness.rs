//! What a pool learns about an idle TLS conn.

use gonet::context::Context;
use gonet::net::Liveness;

use crate::common::{eventually, from_both, past, tcp, wait_readable, watchdog};
use crate::duplex::forged_record;
use crate::pairs::{blocked_on, established, expect, fresh, tls_error, with_bare_server};

#[test]
fn session_tickets_are_not_data() {
    from_both(|| {
        let (client, _server) = with_bare_server();
        wait_readable(tcp(client.net_conn()));
        assert_eq!(client.liveness(), Liveness::Idle);
    });
}

#[test]
fn it_minds_no_deadline_or_context_and_leaves_the_deadline_in_force() {
    from_both(|| {
        let (client, _server) = with_bare_server();
        wait_readable(tcp(client.net_conn()));
        client.set_deadline(past()).unwrap();
        assert_eq!(client.liveness(), Liveness::Idle);
        assert!(client.net_conn().read(&mut [0]).unwrap_err().is_timeout());

        let (client, _server) = with_bare_server();
        wait_readable(tcp(client.net_conn()));
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        assert_eq!(ctx.run(|| client.liveness()), Liveness::Idle);
    });
}

#[test]
fn data_is_readable_until_it_has_all_been_read() {
    from_both(|| {
        let (client, server) = established();
        server.write(b"ab").unwrap();
        eventually("it arrives", || client.liveness() == Liveness::Readable);
        expect(&client, b"a");
        assert_eq!(client.liveness(), Liveness::Readable);
        expect(&client, b"b");
        assert_eq!(client.liveness(), Liveness::Idle);
    });
}

#[test]
fn close_notify_and_a_bad_record_are_dead_and_left_for_a_read_to_report() {
    watchdog(|| {
        let (client, server) = established();
        server.close_write().unwrap();
        eventually("the end arrives", || client.liveness() == Liveness::Dead);
        assert_eq!(client.read(&mut [0]).unwrap(), 0);

        let (client, server) = established();
        server.net_conn().write(&forged_record()).unwrap();
        eventually("the record arrives", || client.liveness() == Liveness::Dead);
        tls_error(client.read(&mut [0]));
    });
}

#[test]
fn it_waits_for_no_handshake_and_no_read() {
    from_both(|| {
        assert_eq!(fresh().0.liveness(), Liveness::Unknown);
        let (client, _server) = established();
        let reading = blocked_on(&client, |client| client.read(&mut [0]));
        assert_eq!(client.liveness(), Liveness::Unknown);
        client.close().unwrap();
        assert_eq!(client.liveness(), Liveness::Dead);
        assert!(reading.join().unwrap().unwrap_err().is_closed());
    });
}
