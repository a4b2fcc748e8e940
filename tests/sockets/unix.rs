//! Unix conns: names, credentials, flow control and ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::{io, iter};

use gonet::net::{self, Addr, ControlMessage, UnixAddr, UnixConn, UnixNetwork};

use crate::common::{blocked, from_both, in_child, spawn, stop_ignoring_sigpipe};
use crate::fixtures::{
    Place, UNIX_NETWORKS, assert_ends, assert_fails, assert_times_out, next, send_fd, stream_pair,
};
use crate::sys::own_credentials;

fn unixgram(place: &Place) -> UnixConn {
    net::listen_unixgram("unixgram", &place.addr(UnixNetwork::Datagram)).unwrap()
}

#[test]
fn a_pair_of_each_kind_talks_both_ways() {
    from_both(|| {
        for (network, name) in iter::zip(UNIX_NETWORKS, ["unix", "unixgram", "unixpacket"]) {
            let (a, b) = UnixConn::pair(network).unwrap();
            assert_eq!(a.local_addr().network(), name);
            let answer = blocked(move || b.write(&next(&b)));
            a.write(b"ping").unwrap();
            assert_eq!(next(&a), b"ping");
            answer.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_half_close_leaves_the_other_direction_open() {
    from_both(|| {
        let (a, b) = stream_pair();
        a.close_write().unwrap();
        assert_ends(&b);
        b.write(b"reply").unwrap();
        assert_eq!(next(&a), b"reply");
        a.close_read().unwrap();
        assert_fails(b.write(b"more"), "broken pipe");
    });
}

#[test]
fn a_short_read_does_not_hide_what_is_queued_behind_it() {
    from_both(|| {
        for network in UNIX_NETWORKS {
            let (a, b) = UnixConn::pair(network).unwrap();
            // The first wait puts the socket in a poller, and from then on only edges are reported.
            let reader = blocked(move || [next(&b), next(&b), next(&b)]);
            send_fd(&a, b"one", io::stdin()).unwrap();
            send_fd(&a, b"two", io::stdin()).unwrap();
            a.write(b"three").unwrap();
            assert_eq!(reader.join().unwrap(), [&b"one"[..], b"two", b"three"]);
        }
    });
}

#[test]
fn a_named_datagram_sender_can_be_answered_even_if_its_name_is_not_text() {
    from_both(|| {
        let place = Place::new();
        let server = unixgram(&place);
        let mut own = place.addr(UnixNetwork::Datagram);
        own.name.push(OsStr::from_bytes(b"\xff"));
        let client = net::listen_unixgram("unixgram", &own).unwrap();

        client.write_to(b"ping", &server.local_addr()).unwrap();
        let (_, from) = server.read_from_unix(&mut [0; 16]).unwrap();
        assert_eq!(from.as_ref(), Some(&own));
        server.write_msg(b"pong", &[], from.as_ref()).unwrap();
        let got = client.read_msg(&mut [0; 16], &mut []).unwrap();
        assert_eq!(
            (got.len, got.from.map(Addr::Unix)),
            (4, Some(server.local_addr()))
        );
    });
}

#[test]
fn a_datagram_reaches_an_abstract_name() {
    from_both(|| {
        let place = Place::new();
        let server = net::listen_packet("unixgram", &format!("@{}", place.name())).unwrap();
        unixgram(&place)
            .write_to(b"hi", &server.local_addr())
            .unwrap();
        assert_eq!(server.read_from(&mut [0; 16]).unwrap().0, 2);
    });
}

#[test]
fn a_destination_that_does_not_suit_is_refused() {
    from_both(|| {
        let (place, nowhere) = (Place::new(), Place::new());
        let conn = unixgram(&place);
        let to = |name: &str, network| {
            conn.write_to_unix(
                b"x",
                &UnixAddr {
                    name: name.into(),
                    network,
                },
            )
        };
        assert_fails(
            to(place.name(), UnixNetwork::Stream),
            "address family not supported by protocol",
        );
        assert_fails(
            to(nowhere.name(), UnixNetwork::Datagram),
            "sendto: no such file or directory",
        );
        assert_fails(
            to(&"x".repeat(108), UnixNetwork::Datagram),
            "invalid argument",
        );
        assert_fails(
            stream_pair().0.write_to(b"x", &conn.local_addr()),
            "pre-connected connection",
        );
    });
}

/// The queue is full of others' datagrams, so taking them frees nothing of the sender's own.
#[test]
fn a_send_to_a_full_queue_waits_for_room_its_deadline_or_a_close() {
    from_both(|| {
        let (place, own) = (Place::new(), Place::new());
        let (receiver, sender) = (unixgram(&place), Arc::new(unixgram(&own)));
        let fill = || {
            let accepts = || {
                let filler = UnixDatagram::unbound().unwrap();
                filler.set_nonblocking(true).unwrap();
                filler.send_to(b"filler", &place.path).is_ok()
            };
            while accepts() {}
        };
        let send = || {
            let (sender, to) = (Arc::clone(&sender), receiver.local_addr());
            move || sender.write_to(b"last", &to)
        };
        fill();
        assert_times_out(|t| sender.set_write_deadline(t), send());
        sender.set_write_deadline(None).unwrap();

        let waiting = blocked(send());
        while next(&receiver) != b"last" {}
        assert_eq!(waiting.join().unwrap().unwrap(), 4);

        fill();
        let waiting = blocked(send());
        sender.close().unwrap();
        assert!(waiting.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn a_connected_datagram_sender_is_held_back_and_loses_nothing() {
    from_both(|| {
        let place = Place::new();
        let receiver = unixgram(&place);
        let sender = net::dial("unixgram", place.name()).unwrap();
        let numbers = || (0..2000_u32).map(u32::to_be_bytes);
        let sending = spawn(move || numbers().try_for_each(|n| sender.write(&n).map(drop)));
        numbers().for_each(|n| assert_eq!(next(&receiver), n));
        sending.join().unwrap().unwrap();
    });
}

#[test]
fn both_ends_learn_who_the_peer_is() {
    from_both(|| {
        let place = Place::new();
        let addr = place.addr(UnixNetwork::Stream);
        let listener = net::listen_unix("unix", &addr).unwrap();
        let client = net::dial_unix("unix", None, &addr).unwrap();
        for end in [listener.accept_unix().unwrap(), client] {
            assert_eq!(end.peer_credentials().unwrap(), own_credentials());
        }
        assert_fails(unixgram(&Place::new()).peer_credentials(), "not connected");
    });
}

#[test]
fn credentials_come_with_a_message_when_asked_for() {
    from_both(|| {
        let (a, b) = UnixConn::pair(UnixNetwork::Datagram).unwrap();
        b.set_receive_credentials(true).unwrap();
        for sent in [&[][..], &[ControlMessage::Credentials(own_credentials())]] {
            a.write_msg(b"me", sent, None).unwrap();
            let mut control = [0; 32];
            let got = b.read_msg(&mut [0; 4], &mut control).unwrap();
            let Some(ControlMessage::Credentials(sender)) = got.control_messages().next() else {
                panic!("{got:?}");
            };
            assert_eq!(sender, own_credentials());
        }
    });
}

#[test]
fn no_write_to_a_closed_peer_raises_sigpipe() {
    in_child(|| {
        stop_ignoring_sigpipe();
        from_both(|| {
            let (conn, _) = stream_pair();
            assert_fails(conn.write(b"x"), "write: broken pipe");
            assert_fails(send_fd(&conn, b"x", io::stdin()), "sendmsg: broken pipe");
        });
    });
}
