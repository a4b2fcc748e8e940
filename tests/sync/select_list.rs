//! `Select`, whose arms are known only at run time.

use std::collections::HashSet;

use gonet::context::Context;
use gonet::sync::{Chan, Select};

use crate::common::{blocked, from_both};

fn receive_from_any(channels: &[Chan<u32>]) -> Select<'_, (usize, Option<u32>)> {
    let mut select = Select::new();
    for (index, ch) in channels.iter().enumerate() {
        select.recv(ch, move |value| (index, value));
    }
    select
}

#[test]
fn it_waits_for_any_of_many_channels_and_leaves_the_others() {
    from_both(|| {
        let channels = Vec::from_iter((0..1000).map(|_| Chan::new(0)));
        assert_eq!(receive_from_any(&channels).try_wait(), None);
        let same = channels.clone();
        let selector = blocked(move || receive_from_any(&same).wait());
        channels[617].send(7).unwrap();
        assert_eq!(selector.join().unwrap(), (617, Some(7)));
        assert!(channels.iter().all(|ch| ch.try_send(0).is_err()));
    });
}

#[test]
fn each_ready_arm_is_chosen_sometimes() {
    let channels = Vec::from_iter((0..5).map(|_| Chan::new(0)));
    assert!(channels[1..].iter().all(Chan::close));
    let chosen = (0..500).map(|_| receive_from_any(&channels).wait().0);
    assert_eq!(HashSet::from_iter(chosen), HashSet::from([1, 2, 3, 4]));
}

#[test]
fn arms_may_send_differ_in_type_repeat_a_channel_or_be_disabled() {
    let (ctx, names, nil) = (Context::background(), Chan::new(1), None::<Chan<u8>>);
    let mut select = Select::new();
    select
        .recv(ctx.done(), |_| "done")
        .recv(&nil, |_| "nil")
        .recv(&names, |_| "received")
        .send(&names, "gopher", |sent| sent.map_or("closed", |()| "sent"));
    assert_eq!(select.wait(), "sent");
    assert_eq!(names.try_recv(), Ok("gopher"));
}
