//! `sync::channel`, which closes when either end is dropped.

use gonet::sync::{self, SendError, TryRecvError};
use gonet::{go, select};

use crate::common::{blocked, from_both};

#[test]
fn the_last_sender_closes_the_channel_even_in_a_panic() {
    from_both(|| {
        let (sender, receiver) = sync::channel(1);
        drop(sender.clone());
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        let producer = go(move || {
            select! { send(sender, 1) -> sent => sent.unwrap() }
            sender.send(2).unwrap();
            panic!("the producer fails");
        });
        assert_eq!(Vec::from_iter(receiver), [1, 2]);
        assert!(producer.join().is_err());
    });
}

#[test]
fn the_last_receiver_ends_a_waiting_send() {
    from_both(|| {
        let (sender, receiver) = sync::channel(0);
        drop(receiver.clone());
        let send = blocked(move || sender.send(1));
        drop(receiver);
        assert_eq!(send.join().unwrap(), Err(SendError(1)));
    });
}

#[test]
fn the_last_receiver_drops_queued_requests_and_so_ends_the_wait_for_their_replies() {
    from_both(|| {
        let (requests, server) = sync::channel(1);
        let (reply, answer) = sync::channel::<u8>(1);
        requests.send(reply).unwrap();
        drop(server);
        assert_eq!(answer.try_recv(), Err(TryRecvError::Closed));
    });
}
