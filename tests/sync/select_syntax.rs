//! `select!` takes arms as people type them.

use std::fmt::Display;
use std::sync::Arc;

use gonet::context::Context;
use gonet::sync::{Chan, Mutex, SendError};
use gonet::{select, time};

use crate::common::{HOUR, watchdog};

fn holding<T: Send>(value: T) -> Chan<T> {
    let ch = Chan::new(1);
    ch.send(value).unwrap();
    ch
}

#[test]
fn commas_after_blocks_are_optional_and_default_goes_anywhere() {
    let idle = Chan::<u8>::new(0);
    let chosen = [
        select! { default => { 1 } recv(idle) -> _ => { 0 } },
        select! { default => { 1 }, recv(idle) -> _ => { 0 }, },
        select! { default => 1, recv(idle,) => 0 },
        select! { recv(idle) => { 0 } default => 1, send(idle, 1,) -> _ => 0, },
        select! { recv(idle) => { 0 }, send(idle, 1) -> _ => { 0 } default => { 1 }, },
        select! { recv(idle) => 0, default => { 2_u8 }.pow(0) },
        select! { default => 1 },
    ];
    assert_eq!(chosen, [1; 7]);
}

#[test]
fn an_arm_binds_a_pattern() {
    let ch = holding(vec![1]);
    let grown = select! {
        recv(ch) -> mut list => {
            list.as_mut().unwrap().push(2);
            list
        }
    };
    assert_eq!(grown, Some(vec![1, 2]));
    ch.close();
    select! { send(ch, vec![3]) -> ref sent => assert_eq!(sent, &Err(SendError(vec![3]))) }
}

#[test]
fn control_flow_acts_on_the_enclosing_code() {
    fn sum_until_zero(words: &[&'static str]) -> Result<u32, std::num::ParseIntError> {
        let ch = Chan::new(words.len());
        words.iter().for_each(|word| ch.send(*word).unwrap());
        let mut sum = 0;
        loop {
            sum += select! {
                recv(ch) -> word => match word.unwrap() {
                    "skip" => continue,
                    "0" => break,
                    number => number.parse::<u32>()?,
                },
                default => return Ok(u32::MAX),
            };
        }
        Ok(sum)
    }
    assert_eq!(sum_until_zero(&["1", "skip", "2", "0", "4"]), Ok(3));
    assert_eq!(sum_until_zero(&["1"]), Ok(u32::MAX));
    assert!(sum_until_zero(&["one"]).is_err());
}

#[test]
fn a_channel_may_come_behind_references_pointers_and_options() {
    let ch = Chan::new(8);
    let (shared, boxed, view) = (Arc::new(ch.clone()), Box::new(ch.clone()), ch.receiver());
    let (owned, borrowed) = (Some(ch.clone()), Some(&ch));
    let sent = [
        select! { send(&ch, 0) -> sent => sent },
        select! { send(shared, 1) -> sent => sent },
        select! { send(boxed, 2) -> sent => sent },
        select! { send(owned, 3) -> sent => sent },
        select! { send(borrowed, 4) -> sent => sent },
    ];
    assert_eq!(sent, [Ok(()); 5]);
    let received = [
        select! { recv(&&view) -> n => n },
        select! { recv(shared) -> n => n },
        select! { recv(&owned) -> n => n },
        select! { recv(borrowed) -> n => n },
        select! { recv(true.then_some(&view)) -> n => n },
    ];
    assert_eq!(received, [0, 1, 2, 3, 4].map(Some));
}

#[test]
fn temporaries_last_for_the_wait_and_are_gone_in_the_arm() {
    let guarded = Mutex::new(holding(1));
    select! {
        recv(time::after(HOUR)) => unreachable!(),
        recv(Context::background().with_cancel().0.done()) => unreachable!(),
        recv(*guarded.lock()) => assert!(guarded.try_lock().is_some()),
    }
}

#[test]
fn an_arm_may_replace_or_move_its_channel() {
    let mut source = Some(holding(1));
    let other = Chan::<u8>::new(0);
    select! {
        recv(source) => source = None,
        recv(other) => drop(other),
    }
    assert!(source.is_none());
}

#[test]
fn a_value_is_coerced_to_the_type_of_its_channel() {
    let ch = Chan::<Box<dyn Display + Send>>::new(1);
    select! { send(ch, Box::new(5)) -> sent => sent.unwrap() }
    assert_eq!(ch.recv().unwrap().to_string(), "5");
}

#[test]
fn operands_are_evaluated_once_from_the_top() {
    let (ch, mut order) = (Chan::new(1), Vec::new());
    let mut note = |step| order.push(step);
    select! {
        send((note(1), &ch).1, note(2)) -> _ => {}
        recv((note(3), None::<Chan<()>>).1) => {}
        send((note(4), None::<Chan<()>>).1, note(5)) -> _ => {}
    }
    assert_eq!(order, [1, 2, 3, 4, 5]);
}

#[test]
fn the_macro_hides_none_of_the_callers_names() {
    let (outcome, result, select) = (holding(1), 2, 3);
    let sum = select! {
        recv(outcome) -> n => select! {
            recv(outcome) => 0,
            default => n.unwrap() + result + select,
        }
    };
    assert_eq!(sum, 6);
}

#[test]
fn sixty_four_arms_compile_and_each_can_win() {
    macro_rules! select_among {
        ($channels:ident: $($row:literal)*) => {
            select! {$(
                recv($channels[$row][0]) => [$row, 0],
                recv($channels[$row][1]) => { [$row, 1] }
                recv($channels[$row][2]) -> _ => { [$row, 2] },
                recv($channels[$row][3]) -> _ => [$row, 3],
            )*}
        };
    }
    watchdog(|| {
        let channels = [(); 16].map(|()| [(); 4].map(|()| Chan::new(1)));
        for (row, column) in (0..64).map(|n| (n / 4, n % 4)) {
            channels[row][column].send(()).unwrap();
            let chosen = select_among!(channels: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
            assert_eq!(chosen, [row, column]);
        }
    });
}
