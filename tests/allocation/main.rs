//! The echo path allocates nothing. It is a binary of its own because it replaces the allocator.
#![allow(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod udp;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use common::{HOUR, eventually, from_both, spawn, tcp_pair};
use gonet::time::from_now;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, SeqCst);
        // SAFETY: the caller's promise about `layout` is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `memory` came from `System` with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn allocations_during(f: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.load(SeqCst);
    f();
    ALLOCATIONS.load(SeqCst) - before
}

#[test]
fn an_echo_that_pushes_its_deadline_forward_allocates_nothing() {
    assert_ne!(allocations_during(|| drop(tcp_pair())), 0);
    from_both(|| {
        let (client, conn) = tcp_pair();
        spawn(move || {
            let mut buf = [0; 1024];
            while let Ok(count @ 1..) = conn.read(&mut buf) {
                conn.set_deadline(from_now(HOUR)).unwrap();
                conn.write(&buf[..count]).unwrap();
            }
        });
        let round_trips = || {
            for _ in 0..200 {
                client.set_deadline(from_now(HOUR)).unwrap();
                client.write(&[7; 64]).unwrap();
                assert_eq!(client.read(&mut [0; 1024]).unwrap(), 64);
            }
        };
        // Queues grow at first, and the count covers the runtime's chores on other threads.
        eventually("200 round trips allocate nothing", || {
            allocations_during(round_trips) == 0
        });
    });
}
