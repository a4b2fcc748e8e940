//! Panics and misuse leave a channel whole.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gonet::select;
use gonet::sync::__select::{Operation, RecvEnd, select};
use gonet::sync::{Chan, TryRecvError, TrySendError};

use crate::common::{blocked, from_both, watchdog};

#[test]
fn a_panic_in_an_operand_sends_nothing_and_takes_nothing() {
    let (ch, mut kept) = (Chan::new(2), Some(1));
    let ended = catch_unwind(AssertUnwindSafe(|| {
        select! {
            send_from(ch, &mut kept) -> _ => {}
            send(ch, "two".parse().unwrap()) -> _ => {}
        }
    }));
    assert!(ended.is_err());
    assert_eq!((kept, ch.len()), (Some(1), 0));
}

#[test]
fn a_losing_value_is_dropped_when_the_select_has_left_its_channels() {
    struct Explosive(Chan<Explosive>);
    impl Drop for Explosive {
        fn drop(&mut self) {
            assert!(self.0.try_recv().is_err());
            panic!("in a destructor");
        }
    }
    from_both(|| {
        let (out, quit) = (Chan::new(0), Chan::<()>::new(0));
        let (out2, quit2) = (out.clone(), quit.clone());
        let selector = blocked(move || {
            select! {
                send(out2, Explosive(out2.clone())) -> _ => {}
                recv(quit2) => {}
            }
        });
        quit.close();
        let payload = selector.join().unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"in a destructor"));
        assert_eq!(out.try_recv().err(), Some(TryRecvError::Empty));
    });
}

#[test]
fn an_operation_driven_by_hand_leaves_no_waiter_and_is_carried_out_once() {
    watchdog(|| {
        let ch = Chan::new(0);
        let (mut slot, mut outcome) = (None, None);
        let mut recv = Operation::recv(ch.channel(), &mut slot, &mut outcome);
        select([recv.arm()], false);
        assert_eq!(ch.try_send(1), Err(TrySendError::Full(1)));

        for n in [2, 3] {
            let ch = ch.clone();
            blocked(move || ch.send(n));
        }
        select([recv.arm()], true);
        select([recv.arm()], false);
        assert_eq!((outcome, ch.recv()), (Some(Some(2)), Some(3)));
    });
}
