//! Sends, receives, selects and runs under a context stay off the heap.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gonet::context::Context;
use gonet::sync::Chan;
use gonet::time::Timer;
use gonet::{go, gosched, select};

use crate::common::{Child, HOUR, on_goroutine};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller has the same duties.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has the same duties.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations that this thread makes in `rounds` exchanges over new channels.
fn allocations_in(rounds: u32) -> usize {
    let before_channels = ALLOCATIONS.get();
    let [requests, replies, idle] = [0, 4, 0].map(Chan::new);
    assert!(ALLOCATIONS.get() > before_channels, "the counter works");
    go!([requests, replies] requests.iter().try_for_each(|n| replies.send(n)));
    let timer = Timer::new(HOUR);
    requests.send(0).unwrap();
    replies.recv();

    let before = ALLOCATIONS.get();
    for n in 0..rounds {
        timer.reset(HOUR);
        select! {
            send(requests, n) -> sent => sent.unwrap(),
            recv(idle) => unreachable!(),
        }
        select! {
            recv(replies) -> reply => assert_eq!(reply, Some(n)),
            send(idle, n) -> _ => unreachable!(),
            recv(timer.chan()) => unreachable!(),
        }
        select! { recv(idle) => unreachable!(), default => {} }
    }
    ALLOCATIONS.get() - before
}

#[test]
fn selects_and_their_partners_allocate_nothing() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            // The worker's timer heap and run queue grow to size first. Goroutines that yield have a
            // part of the queue to themselves, and when a time slice ends is up to the clock.
            gosched();
            allocations_in(1000);
            assert_eq!(allocations_in(1000), 0);
        });
    });
}

#[test]
fn a_run_within_that_of_an_ancestor_allocates_nothing() {
    let (server, _cancel) = Context::background().with_cancel();
    let (client, _cancel) = server.with_cancel();
    let (request, _cancel) = client.with_value(7).with_cancel();
    let nest = || server.run(|| request.run(|| request.run(|| ())));
    // The lists of listeners grow to size first.
    nest();
    let before = ALLOCATIONS.get();
    nest();
    assert_eq!(ALLOCATIONS.get(), before);
}
