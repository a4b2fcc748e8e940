//! What many goroutines cost, and what comes back when they have finished.

use std::fs;

use gonet::runtime::{Builder, stats};
use gonet::sync::WaitGroup;
use gonet::time::sleep;
use gonet::{go, num_goroutine};

use crate::common::{Child, HOUR, emulated, eventually, skip};
use crate::support::{Gate, MUSL, join_all, mapping_count, proc_field, resident_mib, use_stack};
use crate::sys;

fn child() -> Child {
    Child::new().workers(2).env("GONET_STACK_SIZE", "")
}

/// Whether the machine has `mib` to spare, in pages of the size that the figures here assume.
fn has_room_for(mib: usize) -> bool {
    let of_the_machine = proc_field("/proc/meminfo", "MemAvailable:") >> 10;
    let of_the_container = fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .map_or(usize::MAX, |bytes: usize| bytes >> 20);
    of_the_machine.min(of_the_container) > mib && sys::page_size() == 4096 && !emulated()
}

/// Parks `count` goroutines that have each used `kib` of stack, lets them finish, and checks that
/// their memory is taken and then given back. Returns how many mappings there were at the peak.
fn burst(builder: &Builder, count: usize, kib: usize) -> usize {
    let (before, burst_mib) = (resident_mib(), (count * kib) >> 10);
    let (gate, arrived) = (Gate::new(), WaitGroup::new());
    arrived.add(count);
    let handler = |_| {
        let (gate, arrived) = (gate.clone(), arrived.clone());
        let body = move || {
            use_stack(kib);
            arrived.done();
            gate.wait();
        };
        builder.clone().go(body).unwrap()
    };
    let handlers: Vec<_> = (0..count).map(handler).collect();
    arrived.wait();
    let (peak, mappings) = (resident_mib(), mapping_count());
    assert!(peak >= burst_mib, "only {peak} MiB are in use");
    gate.open();
    join_all(handlers);
    eventually("the memory is back", || {
        resident_mib() <= before + burst_mib / 10
    });
    mappings
}

#[test]
fn a_million_goroutines_sleep_at_once() {
    const COUNT: usize = 1_000_000;
    if !sys::has_guard_advice() || !has_room_for(6 << 10) {
        return skip("it needs Linux 6.13 and 6 GiB of memory");
    }
    // Page tables grow with the distance between stacks.
    child().env("GONET_STACK_SIZE", "32k").run(|| {
        let asleep = WaitGroup::new();
        asleep.add(COUNT);
        for _ in 0..COUNT {
            let asleep = asleep.clone();
            go(move || {
                asleep.done();
                sleep(HOUR);
            });
        }
        asleep.wait();
        eventually("every timer is set", || stats().timers == COUNT);
        assert_eq!(num_goroutine(), COUNT);
        // musl's allocator maps its heap in pieces, which lie between the slabs of stacks.
        let most = if MUSL { 5000 } else { 1000 };
        assert!(mapping_count() < most, "{} mappings", mapping_count());
    });
}

#[test]
fn memory_and_address_space_go_back_after_a_burst_of_a_hundred_thousand() {
    if !sys::has_guard_advice() || !has_room_for(3 << 10) {
        return skip("it needs Linux 6.13 and 3 GiB of memory");
    }
    child().run(|| {
        let mappings = burst(&Builder::new(), 100_000, 12);
        assert!(mappings < 2000, "{mappings} mappings");
        eventually("the slabs are unmapped", || stats().stacks < 5000);
    });
}

#[test]
fn deep_stacks_go_back_after_every_burst() {
    if !has_room_for(2 << 10) {
        return skip("it needs 2 GiB of memory that it can measure");
    }
    child().run(|| {
        burst(&Builder::new(), 2000, 128);
        burst(&Builder::new(), 2000, 128);
    });
}

#[test]
fn a_few_huge_stacks_go_back_too() {
    if !has_room_for(1 << 10) {
        return skip("it needs 1 GiB of memory that it can measure");
    }
    child().run(|| {
        burst(&Builder::new().stack_size(32 << 20), 4, 24 << 10);
    });
}

#[test]
fn goroutines_that_follow_each_other_share_a_few_stacks() {
    child().run(|| {
        for _ in 0..2000 {
            go(|| ()).join().unwrap();
        }
        assert!((1..200).contains(&stats().stacks), "{:?}", stats());
    });
}

#[test]
fn stacks_take_no_huge_pages() {
    if emulated() || !fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap() {
        return skip("there are no transparent huge pages");
    }
    child().run(|| {
        let on_the_stack = || std::ptr::from_ref(std::hint::black_box(&String::new())).addr();
        let address = go(on_the_stack).join().unwrap();
        let holds_it = |line: &str| {
            let mut bounds = line.split([' ', '-']).map(|hex| usize::from_str_radix(hex, 16));
            matches!((bounds.next(), bounds.next()), (Some(Ok(low)), Some(Ok(high))) if (low..high).contains(&address))
        };
        let mappings = fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = mappings.lines().skip_while(|line| !holds_it(line));
        let flags = lines.find(|line| line.starts_with("VmFlags:")).unwrap();
        assert!(flags.split(' ').any(|flag| flag == "nh"), "{flags}");
    });
}

#[test]
fn a_goroutine_does_not_inherit_the_pages_of_one_that_went_deep() {
    if !has_room_for(1 << 10) {
        return skip("it needs 1 GiB of memory that it can measure");
    }
    child().run(|| {
        let before = resident_mib();
        let start = |number: usize| {
            let (gate, started) = (Gate::new(), Gate::new());
            let goroutine = go!([gate, started] {
                if number.is_multiple_of(101) {
                    use_stack(200);
                }
                started.open();
                gate.wait();
            });
            started.wait();
            (gate, goroutine)
        };
        let grown = go(move || {
            let mut alive = std::collections::VecDeque::from_iter((0..2000).map(start));
            for number in 0..60_000 {
                let (gate, oldest) = alive.pop_front().unwrap();
                gate.open();
                oldest.join().unwrap();
                alive.push_back(start(number));
            }
            resident_mib() - before
        });
        let grown = grown.join().unwrap();
        assert!(grown < 40, "it has grown by {grown} MiB");
    });
}
