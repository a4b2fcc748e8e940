//! Running out of something gives a clear error, harms nothing else, and is over when it is over.

use std::{io, iter, panic, thread};

use gonet::context::Context;
use gonet::runtime::{self, Builder, scope, stats};
use gonet::sync::{Chan, WaitGroup};
use gonet::time::{after_func, sleep};
use gonet::{blocking, go, net, num_goroutine};

use crate::common::{
    Child, Limit, dial_to, emulated, eventually, in_child, ms, on_goroutine, open_descriptors,
    panic_message, set_limit, skip, tcp_pair,
};
use crate::support::{
    Gate, dump_line, join_all, mapping_count, max_mappings, proc_field, thread_count,
    wait_for_stderr,
};
use crate::sys;

#[track_caller]
fn assert_mentions(error: &io::Error, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

/// Spawns until that fails, calls `at_the_limit`, and checks that all that were spawned finish.
fn spawn_to_the_limit(at_the_limit: impl FnOnce()) -> (usize, io::Error) {
    const MORE_THAN_ANY_LIMIT_HERE: usize = 200_000;
    let gate = Gate::new();
    let mut held = Vec::with_capacity(MORE_THAN_ANY_LIMIT_HERE);
    let error = (0..MORE_THAN_ANY_LIMIT_HERE)
        .try_for_each(|_| {
            gate.try_hold(Builder::new())
                .map(|handle| held.push(handle))
        })
        .expect_err("the spawns meet a limit");
    assert_eq!(num_goroutine(), held.len());
    at_the_limit();
    gate.open();
    (join_all(held).len(), error)
}

/// Starts the workers, and has each allocate, so that the pressure to come falls on stacks.
fn warm_up() {
    let gate = Gate::new();
    let held = gate.hold(20);
    gate.open();
    join_all(held);
    // The monitor has made its first round by then.
    go(|| sleep(ms(20))).join().unwrap();
}

fn assert_goroutines_run(count: usize) {
    let gate = Gate::new();
    let held = gate.hold(count);
    gate.open();
    assert_eq!(join_all(held).len(), count);
}

fn use_mprotect_guards() -> bool {
    let ready = max_mappings() <= 300_000
        && !emulated()
        && (!sys::has_guard_advice() || sys::disable_guard_advice(libc::EINVAL).is_ok());
    if !ready {
        skip("vm.max_map_count is out of reach");
    }
    ready
}

/// Forbids new threads, and returns the limit to restore.
fn forbid_threads() -> Option<u64> {
    sys::give_up_root();
    let old = set_limit(Limit::Threads, 0);
    if thread::Builder::new().spawn(|| ()).is_ok() {
        skip("the limit on threads does not bind this process");
        return None;
    }
    Some(old)
}

#[test]
fn the_runtime_fails_to_start_without_descriptors_and_leaves_nothing_behind() {
    Child::new().workers(3).run(|| {
        let before = (open_descriptors(), thread_count());
        // Each limit stops the start at a different descriptor.
        for limit in 0..1000 {
            let old = set_limit(Limit::Descriptors, limit);
            let spawned = Builder::new().go(|| sleep(ms(1)));
            set_limit(Limit::Descriptors, old);
            match spawned {
                Ok(goroutine) => {
                    assert!(limit >= 9, "three workers hold nine descriptors");
                    return goroutine.join().unwrap();
                }
                Err(error) => {
                    assert_mentions(&error, &["cannot start the workers", "(os error 24)"])
                }
            }
            assert_eq!((open_descriptors(), thread_count()), before);
            assert_eq!((num_goroutine(), stats().workers), (0, 0));
        }
        panic!("the runtime never started");
    });
}

#[test]
fn the_first_socket_fails_cleanly_at_each_descriptor_that_it_needs() {
    in_child(|| {
        for limit in 0..1000 {
            let old = set_limit(Limit::Descriptors, limit);
            match net::listen("tcp", "127.0.0.1:0") {
                Ok(listener) => {
                    set_limit(Limit::Descriptors, old);
                    let (client, conn) = (dial_to(&listener), listener.accept().unwrap());
                    return assert_eq!(client.local_addr(), conn.remote_addr());
                }
                Err(error) => {
                    assert_eq!(error.raw_os_error(), Some(libc::EMFILE), "{error}");
                    assert!(error.is_temporary() && error.op() == Some("listen"));
                }
            }
            set_limit(Limit::Descriptors, old);
            assert_eq!(stats().poll_descriptors, 0);
        }
        panic!("no socket ever opened");
    });
}

#[test]
fn a_first_dial_that_needs_a_timer_fails_without_descriptors() {
    in_child(|| {
        let both = |_: &str| Ok(vec![[127, 0, 0, 1].into(), [127, 0, 0, 2].into()]);
        let racing = net::Dialer::new().resolver(net::Resolver::from_fn(both));
        set_limit(Limit::Descriptors, 0);
        for dialer in [racing.clone().timeout(ms(500)), racing] {
            let error = dialer.dial("tcp", "both.test:1").unwrap_err();
            assert_eq!(error.raw_os_error(), Some(libc::EMFILE), "{error}");
            assert_eq!(error.op(), Some("dial"));
        }
    });
}

#[test]
fn a_plain_threads_first_timer_says_what_it_lacks_and_works_later() {
    in_child(|| {
        let with_timeout = || Context::background().with_timeout(ms(500));
        let old = set_limit(Limit::Descriptors, 0);
        let payload = panic::catch_unwind(with_timeout).unwrap_err();
        set_limit(Limit::Descriptors, old);
        let message = panic_message(&payload);
        assert!(
            message.starts_with("cannot start a timer") && message.ends_with("(os error 24)"),
            "{message}"
        );
        assert_eq!(with_timeout().0.done().recv(), None);
    });
}

#[test]
fn a_running_runtime_needs_no_more_descriptors() {
    in_child(|| {
        warm_up();
        set_limit(Limit::Descriptors, 0);
        assert_goroutines_run(200);
        assert_eq!(go(|| blocking(|| 1)).join().unwrap(), 1);
        go(|| sleep(ms(1))).join().unwrap();
        sleep(ms(1));
    });
}

#[test]
fn raise_fd_limit_lifts_the_soft_limit_to_the_hard_one() {
    in_child(|| {
        set_limit(Limit::Descriptors, u64::MAX);
        let hard = set_limit(Limit::Descriptors, 16);
        assert_eq!(runtime::raise_fd_limit().unwrap(), hard);
        assert_eq!(set_limit(Limit::Descriptors, 16), hard);
    });
}

#[cfg(feature = "sim")]
#[test]
fn with_mprotect_guards_the_stacks_of_crashed_hosts_use_up_no_mappings() {
    Child::new().run(|| {
        if !use_mprotect_guards() {
            return;
        }
        let mappings = || {
            std::fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count()
        };
        let before = mappings();
        gonet::sim::Config::new().threads(1).explore(0..50, || {
            let server = gonet::sim::Host::new("server");
            for _ in 0..100 {
                server.go(|| gonet::sync::Chan::<()>::new(0).recv());
            }
            gonet::sim::wait();
            server.crash();
        });
        let added = mappings().saturating_sub(before);
        assert!(added < 1000, "5,000 stacks keep {added} mappings");
    });
}

#[test]
fn with_mprotect_guards_the_spawn_that_finds_no_mapping_names_the_sysctl() {
    Child::new().workers(2).run(|| {
        if !use_mprotect_guards() {
            return;
        }
        let (count, error) = spawn_to_the_limit(|| {
            // The rest of the process can still map what it needs.
            assert_eq!(
                thread::spawn(|| vec![1_u8; 1 << 20].len()).join().unwrap(),
                1 << 20
            );
        });
        assert_mentions(&error, &["vm.max_map_count"]);
        assert!(count > max_mappings() * 4 / 10, "only {count} were spawned");
        assert_goroutines_run(1000);
    });
}

#[test]
fn spawning_recovers_when_the_rest_of_the_process_gives_mappings_back() {
    if cfg!(target_env = "musl") {
        return skip("musl's allocator needs new mappings, so a process without any may abort");
    }
    Child::new().workers(2).run(|| {
        if !use_mprotect_guards() {
            return;
        }
        warm_up();
        let others = sys::Reservation::new(max_mappings() - mapping_count() - 1000);
        others.split();
        let (count, error) = spawn_to_the_limit(|| drop(others));
        assert_mentions(&error, &["vm.max_map_count", "(os error 12)"]);
        assert_goroutines_run(count + 1000);
    });
}

#[test]
fn spawning_fails_without_address_space_and_recovers_with_it() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new()
        .workers(2)
        .env("GONET_STACK_SIZE", "4MiB")
        .run(|| {
            warm_up();
            let old = limit_address_space(256);
            let (count, error) = spawn_to_the_limit(|| {
                set_limit(Limit::AddressSpace, old);
            });
            assert_eq!(error.kind(), io::ErrorKind::OutOfMemory);
            assert_mentions(
                &error,
                &["no room for a stack", "ulimit -v", "GONET_STACK_SIZE"],
            );
            assert_goroutines_run(count + 100);
        });
}

#[test]
fn whatever_needs_a_thread_says_so_when_there_is_none_and_works_when_there_is() {
    Child::new().workers(2).run(|| {
        let Some(old) = forbid_threads() else { return };
        let error = Builder::new().go(|| ()).unwrap_err();
        assert_mentions(
            &error,
            &["cannot start the workers", "cannot start a thread"],
        );
        let error = Builder::new().own_thread().go(|| ()).unwrap_err();
        assert_mentions(&error, &["cannot start a thread"]);
        assert_mentions(
            &runtime::dump_on_sigquit().unwrap_err(),
            &["cannot start a thread"],
        );
        let error = net::listen("tcp", "127.0.0.1:0").unwrap_err();
        assert!(
            error.to_string().contains("cannot start a thread"),
            "{error}"
        );
        for call in [|| drop(go(|| ())), || blocking(|| ())] {
            let payload = panic::catch_unwind(call).unwrap_err();
            assert!(panic_message(&payload).contains("cannot start a thread"));
        }
        assert_eq!(
            (num_goroutine(), runtime::dump().to_string()),
            (0, String::new())
        );

        set_limit(Limit::Threads, old);
        assert_goroutines_run(10);
        assert_eq!(
            Builder::new()
                .own_thread()
                .go(|| blocking(|| 1))
                .unwrap()
                .join()
                .unwrap(),
            1
        );
        runtime::dump_on_sigquit().unwrap();
        tcp_pair();
    });
}

#[test]
fn blocking_calls_share_the_threads_that_there_are_when_no_more_can_start() {
    Child::new().workers(2).run(|| {
        warm_up();
        blocking(|| ());
        let (threads, gate) = (stats().blocking_threads, Gate::new());
        if forbid_threads().is_some() {
            let call = |n| go!([gate] { blocking(|| (gate.wait(), n).1) });
            let calls = Vec::from_iter((0..20).map(call));
            wait_for_stderr(
                "the thread pool cannot grow, so work will wait: cannot start a thread",
            );
            gate.open();
            assert!(join_all(calls).into_iter().eq(0..20));
            assert_eq!(stats().blocking_threads, threads);
        }
    });
}

#[test]
fn goroutines_that_block_run_on_the_workers_when_the_pool_can_get_no_thread() {
    Child::new().workers(2).run(|| {
        warm_up();
        tcp_pair();
        if forbid_threads().is_some() {
            let block = |n| go(move || (thread::sleep(ms(15)), n).1);
            let goroutines = Vec::from_iter((0..20).map(block));
            assert!(join_all(goroutines).into_iter().eq(0..20));
            wait_for_stderr("the thread pool cannot grow");
        }
    });
}

#[test]
fn the_pool_grows_when_its_calls_wait_for_those_in_its_queue() {
    const CALLS: usize = 600;
    Child::new().workers(2).run(|| {
        let all_started = std::sync::Barrier::new(CALLS);
        scope(|s| {
            for _ in 0..CALLS {
                s.go(|| blocking(|| all_started.wait()));
            }
        });
        assert!(stats().blocking_threads >= CALLS);
        assert_eq!(stats().blocking_queued, 0);
    });
}

#[test]
fn futures_go_on_after_one_has_ended_although_goroutines_hold_every_other_stack() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        warm_up();
        let futures = [(); 3].map(|()| {
            let wake = Chan::<()>::new(0);
            let woken = wake.clone();
            (
                wake,
                runtime::spawn_future(async move { woken.recv_async().await }),
            )
        });
        eventually("all are pending", || stats().runnable == 0);
        limit_address_space(64);
        let (gate, mut held) = (Gate::new(), Vec::new());
        for (wake, future) in futures {
            // A worker gives up its spare stacks when it goes to sleep.
            for _ in 0..3 {
                held.extend(iter::from_fn(|| gate.try_hold(Builder::new()).ok()));
                sleep(ms(10));
            }
            wake.close();
            eventually("the future ends", || future.is_finished());
        }
        gate.open();
        join_all(held);
    });
}

#[test]
fn a_goroutine_that_is_bound_for_the_pool_needs_no_stack() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        warm_up();
        let is_on_pool = || {
            let blocker = Builder::new().go(|| {
                thread::sleep(ms(20));
                runtime::worker_index().is_none()
            });
            blocker.is_ok_and(|blocker| blocker.join().unwrap())
        };
        eventually("it is on the pool", is_on_pool);
        limit_address_space(64);
        // No new thread can start now, and the last one becomes idle only after its join.
        spawn_to_the_limit(|| eventually("it starts there with no stack left", is_on_pool));
    });
}

/// On the only worker, has one future's poll block on the stack that is kept for polls, and goroutines
/// take all the others for good. Calls `wake`, and lets that poll end once the future that was woken
/// has found no stack.
fn wake_while_no_stack_is_free(wake: impl FnOnce()) {
    let (start, end) = (Chan::<()>::new(0), Gate::new());
    let (started, ended) = (start.clone(), end.clone());
    let blocker = Builder::new().name("blocker").spawn_future(async move {
        started.recv_async().await;
        ended.wait();
    });
    dump_line("blocker", ": future");
    eventually("no poll is queued", || stats().runnable == 0);
    start.close();
    dump_line("blocker", ": wait group");

    limit_address_space(64);
    let (never, mut stacks_in_use) = (Gate::new(), 1);
    // A worker gives up the stacks in its cache only now and then.
    eventually("every stack is in use", || {
        stacks_in_use += iter::from_fn(|| never.try_hold(Builder::new()).ok()).count();
        let stats = stats();
        stacks_in_use >= stats.stacks && stats.runnable == 0
    });
    let timers = stats().timers;
    wake();
    eventually("the future waits to try again", || stats().timers > timers);
    end.open();
    blocker.unwrap().join().unwrap();
}

#[test]
fn a_future_that_finds_no_stack_gets_the_one_that_another_poll_frees() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        warm_up();
        let wake = Chan::<()>::new(0);
        let woken = wake.clone();
        let future = runtime::spawn_future(async move { woken.recv_async().await });
        wake_while_no_stack_is_free(|| _ = wake.close());
        assert_eq!(future.join().unwrap(), None);
    });
}

#[cfg(feature = "http")]
#[test]
fn an_http_conn_that_finds_no_stack_gets_the_one_that_another_poll_frees() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    Child::new().workers(1).run(|| {
        warm_up();
        let mut conn = crate::support::IdleHttpConn::new();
        wake_while_no_stack_is_free(|| conn.send_request());
        assert_eq!(conn.read_status(), 503);
    });
}

#[test]
fn blocking_calls_queue_when_more_threads_would_use_up_the_address_space() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    // With 64 MiB and a stack, glibc can give a new thread all that is left as its heap.
    for mib in ["30", "64", "66"] {
        Child::new().workers(1).env("MIB_LEFT", mib).run(|| {
            let gate = Gate::new();
            let calls = Vec::from_iter((0..100).map(|_| {
                gonet::go!([gate] {
                    gate.wait();
                    gonet::blocking(|| std::thread::sleep(ms(2)));
                })
            }));
            eventually("all wait", || stats().runnable == 0);
            gonet::blocking(|| ());
            limit_address_space(std::env::var("MIB_LEFT").unwrap().parse().unwrap());
            gate.open();
            join_all(calls);
        });
    }
}

/// Leaves the process `mib` more of address space, and returns the limit to restore.
fn limit_address_space(mib: u64) -> u64 {
    let in_use = proc_field("/proc/self/status", "VmSize:") as u64 * 1024;
    set_limit(Limit::AddressSpace, in_use + (mib << 20))
}

/// Starts far more short tasks than there is room for stacks, in each way that a program can.
fn flood(count: usize) {
    let from_a_loop = move || {
        let tasks = WaitGroup::new();
        (0..count).for_each(|_| tasks.go(|| ()));
        tasks.wait();
    };
    from_a_loop();
    on_goroutine(from_a_loop);

    let fired = WaitGroup::new();
    fired.add(count);
    let due = gonet::time::now() + ms(300);
    for _ in 0..count {
        let fired = fired.clone();
        after_func(gonet::time::until(due), move || fired.done());
    }
    fired.wait();
}

#[test]
fn a_flood_of_short_tasks_needs_no_more_mappings_than_there_are() {
    let child = Child::new()
        .workers(2)
        .env("GONET_WATCHDOG", "off")
        .run(|| {
            if use_mprotect_guards() {
                flood(max_mappings());
            }
        });
    assert!(!child.stderr.contains("gonet:"), "{}", child.stderr);
}

#[test]
fn a_flood_of_short_tasks_needs_no_more_address_space_than_there_is() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    for workers in [1, 2] {
        let child = Child::new()
            .workers(workers)
            .env("GONET_WATCHDOG", "off")
            .run(|| {
                warm_up();
                limit_address_space(500);
                flood(20_000);
            });
        assert_eq!(child.stderr, "");
    }
}

#[test]
fn goroutines_that_find_no_stack_are_reported_once_and_start_when_there_is_one() {
    if emulated() {
        return skip("an emulator keeps the limit on address space to itself");
    }
    let child = Child::new()
        .workers(1)
        .env("GONET_STACK_SIZE", "4MiB")
        .run(|| {
            warm_up();
            let (gate, ticks) = (Gate::new(), gonet::sync::Chan::new(0));
            let received = ticks.clone();
            let future = runtime::spawn_future(async move { received.recv_async().await });
            go(|| ()).join().unwrap();
            limit_address_space(400);
            let held = gonet::go!([gate] gate.hold(500)).join().unwrap();
            wait_for_stderr("goroutines cannot start: no room for a stack");
            assert!(
                runtime::dump()
                    .to_string()
                    .contains("not started, for lack of a stack")
            );
            assert_mentions(
                &Builder::new().go(|| ()).unwrap_err(),
                &["no room for a stack"],
            );
            ticks.send("a future still runs").unwrap();
            assert!(future.join().unwrap().is_some());
            gate.open();
            assert_eq!(join_all(held).len(), 500);
        });
    assert_eq!(child.stderr.lines().count(), 1, "{}", child.stderr);
}
