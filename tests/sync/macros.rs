//! `go!` and `defer!`.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gonet::sync::Chan;
use gonet::{defer, go};

use crate::common::watchdog;

#[test]
fn go_clones_what_is_listed_and_moves_the_rest() {
    watchdog(|| {
        let (results, config) = (Chan::new(1), (Arc::new(40), ()));
        let (by_reference, moved) = (&results, Box::new(2));
        let child = go!([by_reference, base = config.0,] by_reference.send(*base + *moved));
        assert_eq!(child.join().unwrap(), Ok(()));
        assert_eq!((results.recv(), *config.0), (Some(42), 40));
    });
}

#[test]
fn a_question_mark_in_go_ends_the_goroutine() {
    watchdog(|| {
        let child = go!([] {
            let number: u8 = "many".parse().ok()?;
            Some(number)
        });
        assert_eq!(child.join().unwrap(), None);
    });
}

#[test]
fn deferred_code_runs_last_first_and_after_a_panic() {
    let order = RefCell::new(Vec::new());
    let ended = catch_unwind(AssertUnwindSafe(|| {
        defer! { order.borrow_mut().push(1) }
        defer!(order.borrow_mut().push(2));
        panic!("on the way");
    }));
    assert!(ended.is_err());
    assert_eq!(order.into_inner(), [2, 1]);
}

#[test]
fn go_runs_a_closure_or_an_async_block_that_is_given_as_its_body() {
    watchdog(|| {
        let base = Arc::new(10);
        let children = [
            go!([base] move || { *base + 1 }),
            go!([base] || *base + 2,),
            go!([base] move || -> i32 { *base + 3 }),
            go!([base](move || *base + 4)),
            go!([base] async move { *base + 5 }),
        ];
        assert_eq!(
            children.map(|child| child.join().unwrap()),
            [11, 12, 13, 14, 15]
        );
    });
}
