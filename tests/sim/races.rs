//! Ordering bugs that exploring must find, on links with ordinary latency.
//!
//! Each scenario has its bug unless it is told that it is fixed. No two of the events that race
//! fall in the same instant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex as StdMutex};
use std::time::Duration;

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::sim::{self, Host};
use gonet::sync::{Chan, Mutex, RwLock, Semaphore, WaitGroup};
use gonet::{go, io, runtime, select, time};

use crate::common::{Child, ms, watchdog};
use crate::support::{assert_has, connect, read, remote, report_of, secs, seed_in};

fn config() -> sim::Config {
    sim::Config::new().max_delay(ms(200))
}

/// The bug must be found and replayed, and the fixed code must pass.
#[track_caller]
fn assert_found(scenario: fn(bool), symptom: &str) {
    assert_found_within(1000, scenario, symptom);
}

#[track_caller]
fn assert_found_within(seeds: u64, scenario: fn(bool), symptom: &str) {
    sim::run_seeded(0, move || scenario(false));
    let report = report_of(|| config().explore(0..seeds, move || scenario(false)));
    assert_has(&report, &[symptom, "To replay it"]);
    let replay = config().seed(seed_in(&report));
    let replayed = replay.try_run(move || scenario(false)).unwrap_err();
    let when = report.split(": ").next().unwrap();
    assert_has(&replayed.to_string(), &[when, symptom]);
    config().explore(0..200, move || scenario(true));
}

/// A conn from a new host, and the caller's end of it.
fn conn_with_latency(name: &str, latency: Duration) -> (DynConn, DynConn) {
    let (host, link) = remote(name);
    let (own, far) = connect(&host);
    link.set_latency(latency);
    (far, own)
}

/// Runs `handler` on a goroutine when a message has taken `latency` to arrive.
#[track_caller]
fn on_message(
    latency: Duration,
    handler: impl FnOnce() + Send + 'static,
) -> gonet::runtime::JoinHandle<()> {
    let (far, own) = conn_with_latency(&format!("peer-{}", sim::random()), latency);
    far.write(b"x").unwrap();
    go(move || {
        read(&own).unwrap();
        handler();
    })
}

fn probe(latency: Duration, is_fixed: bool) {
    let (peer, conn) = conn_with_latency("peer", latency);
    go(move || io::copy(&peer, &peer));
    let handlers = Arc::new(StdMutex::new(BTreeMap::<u8, Chan<()>>::new()));
    go!([conn, handlers] {
        let mut id = [0];
        while io::read_full(&conn, &mut id).is_ok() {
            let handler = handlers.lock().unwrap().remove(&id[0]);
            if let Some(acked) = handler {
                acked.close();
            }
        }
    });
    for id in 0..3 {
        let acked = Chan::new(1);
        let register = || handlers.lock().unwrap().insert(id, acked.clone());
        if is_fixed {
            register();
        }
        conn.write(&[id]).unwrap();
        if !is_fixed {
            register();
        }
        select! {
            recv(acked) => {}
            recv(time::after(secs(1))) => panic!("the acknowledgement was missed"),
        }
    }
    conn.close().unwrap();
}

#[test]
fn a_handler_that_is_registered_after_its_send() {
    let scenarios: [fn(bool); 3] = [
        |is_fixed| probe(Duration::from_micros(1), is_fixed),
        |is_fixed| probe(ms(1), is_fixed),
        |is_fixed| probe(ms(80), is_fixed),
    ];
    for scenario in scenarios {
        assert_found(scenario, "was missed");
    }
}

fn publish_during_shutdown(is_fixed: bool) {
    let (events, is_closed) = (Chan::new(8), Arc::new(AtomicBool::new(false)));
    let (queue, flag) = (events.clone(), Arc::clone(&is_closed));
    let publisher = on_message(ms(5), move || {
        if !flag.load(SeqCst) {
            assert!(
                queue.try_send(()).is_ok() || is_fixed,
                "sent on a closed channel"
            );
        }
    });
    time::sleep(ms(12));
    is_closed.store(true, SeqCst);
    events.close();
    publisher.join().unwrap();
}

#[test]
fn a_close_between_a_check_and_a_try_send() {
    assert_found(publish_during_shutdown, "closed channel");
}

#[test]
fn a_rare_race_at_the_end_of_a_long_run() {
    let scenario = |is_fixed: bool| {
        let (peer, conn) = conn_with_latency("echo", ms(2));
        go(move || io::copy(&peer, &peer));
        for _ in 0..200 {
            conn.write(b"x").unwrap();
            read(&conn).unwrap();
        }
        publish_during_shutdown(is_fixed);
    };
    assert_found(scenario, "closed channel");
}

#[test]
fn a_check_and_an_update_under_two_locks() {
    let scenario = |is_fixed: bool| {
        let (applied, balance) = (Arc::new(Mutex::new(false)), Arc::new(AtomicU32::new(0)));
        let copies = [ms(5), ms(9)].map(|latency| {
            let (applied, balance) = (Arc::clone(&applied), Arc::clone(&balance));
            on_message(latency, move || {
                if *applied.lock() {
                    return;
                }
                if !std::mem::replace(&mut *applied.lock(), true) || !is_fixed {
                    balance.fetch_add(10, SeqCst);
                }
            })
        });
        for copy in copies {
            copy.join().unwrap();
        }
        assert_eq!(balance.load(SeqCst), 10, "applied twice");
    };
    assert_found(scenario, "applied twice");
}

#[test]
fn a_wake_that_is_lost_between_a_check_and_a_wait() {
    let scenario = |is_fixed: bool| {
        let (is_done, wake) = (Arc::new(AtomicBool::new(false)), Chan::new(is_fixed.into()));
        let (flag, waker) = (Arc::clone(&is_done), wake.clone());
        on_message(ms(5), move || {
            flag.store(true, SeqCst);
            _ = waker.try_send(());
        });
        while !is_done.load(SeqCst) {
            wake.recv();
        }
    };
    assert_found(scenario, "deadlock");
}

#[test]
fn two_locks_that_are_taken_in_opposite_orders() {
    let scenario = |is_fixed: bool| {
        let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
        let handlers =
            [(ms(5), 0), (ms(8), if is_fixed { 0 } else { 1 })].map(|(latency, first)| {
                let locks = Arc::clone(&locks);
                on_message(latency, move || {
                    let _first = locks[first].lock();
                    let _second = locks[1 - first].lock();
                })
            });
        for handler in handlers {
            handler.join().unwrap();
        }
    };
    assert_found(scenario, "deadlock");
}

#[test]
fn a_goroutine_that_joins_its_wait_group_too_late() {
    let scenario = |is_fixed: bool| {
        let (group, is_flushed) = (WaitGroup::new(), Arc::new(AtomicBool::new(false)));
        group.add(is_fixed.into());
        go!([group, is_flushed] {
            group.add((!is_fixed).into());
            time::sleep(ms(20));
            is_flushed.store(true, SeqCst);
            group.done();
        });
        on_message(ms(5), || ()).join().unwrap();
        group.wait();
        assert!(is_flushed.load(SeqCst), "shut down too soon");
    };
    assert_found(scenario, "too soon");
}

#[test]
fn a_request_that_is_both_answered_and_timed_out() {
    let scenario = |is_fixed: bool| {
        let (ctx, _cancel) = Context::background().with_timeout(ms(50));
        let outcomes = Chan::new(2);
        let expired = outcomes.clone();
        let timeout = ctx.after_func(move || _ = expired.try_send("timed out"));
        let answered = outcomes.clone();
        let reply = on_message(ms(10), move || {
            if ctx.err().is_none() && (timeout.stop() || !is_fixed) {
                _ = answered.try_send("answered");
            }
        });
        reply.join().unwrap();
        time::sleep(secs(1));
        assert_eq!(outcomes.len(), 1, "it has two outcomes");
    };
    assert_found(scenario, "two outcomes");
}

#[test]
fn a_server_that_says_that_it_is_ready_before_it_listens() {
    let scenario = |is_fixed: bool| {
        let (server, link) = remote("server");
        let (own, far) = connect(&server);
        link.set_latency(ms(10));
        server.go(move || {
            let listen = || net::listen("tcp", ":81").unwrap();
            let early = is_fixed.then(listen);
            far.write(b"ready").unwrap();
            early.unwrap_or_else(listen).accept()
        });
        read(&own).unwrap();
        net::dial("tcp", "server:81").unwrap();
    };
    assert_found(scenario, "refused");
}

/// It needs two delays, each at its own point and of its own length, which about one seed in a
/// thousand has.
#[test]
fn three_updates_that_must_interleave_in_one_way() {
    let scenario = |is_fixed: bool| {
        let log = Arc::new(Mutex::new(String::new()));
        let writers = [(ms(5), "ab"), (ms(7), "xy"), (ms(9), "1")].map(|(latency, text)| {
            let log = Arc::clone(&log);
            on_message(latency, move || {
                text.chars().for_each(|letter| log.lock().push(letter))
            })
        });
        for writer in writers {
            writer.join().unwrap();
        }
        assert!(*log.lock() != "axb1y" || is_fixed, "the unlucky order");
    };
    assert_found_within(10_000, scenario, "unlucky");
}

/// A function that calls `f` after a round trip.
fn after_round_trip(f: impl FnOnce() + Send + 'static) -> impl FnOnce() + Send + 'static {
    let (peer, conn) = conn_with_latency("echo", ms(3));
    go(move || io::copy(&peer, &peer));
    move || {
        conn.write(b"x").unwrap();
        read(&conn).unwrap();
        f();
    }
}

#[test]
fn a_job_that_is_recorded_after_it_was_started() {
    type Job = Box<dyn FnOnce() + Send>;
    fn scenario(is_fixed: bool, start: fn(Job, &dyn Fn())) {
        let (is_recorded, done) = (Arc::new(AtomicBool::new(is_fixed)), Chan::new(1));
        let (flag, seen) = (Arc::clone(&is_recorded), done.clone());
        let job = after_round_trip(move || seen.send(flag.load(SeqCst)).unwrap());
        start(Box::new(job), &|| is_recorded.store(true, SeqCst));
        assert_eq!(done.recv(), Some(true), "an unknown job");
    }
    let scenarios: [fn(bool); 5] = [
        |is_fixed| {
            scenario(is_fixed, |job, record| {
                runtime::Builder::new().name("job").go(job).unwrap();
                record();
            })
        },
        |is_fixed| {
            scenario(is_fixed, |job, record| {
                runtime::scope(|scope| {
                    scope.go(job);
                    record();
                })
            })
        },
        |is_fixed| {
            scenario(is_fixed, |job, record| {
                time::after_func_once(ms(2), job);
                record();
            })
        },
        |is_fixed| {
            scenario(is_fixed, |job, record| {
                let queue = Chan::<Job>::new(4);
                go!([queue] queue.recv().unwrap()());
                assert!(queue.send(job).is_ok());
                record();
            })
        },
        |is_fixed| {
            scenario(is_fixed, |job, record| {
                let slots = Semaphore::new(1);
                let permit = slots.acquire(1);
                go(move || drop((slots.acquire(1), job())));
                drop(permit);
                record();
            })
        },
    ];
    for scenario in scenarios {
        assert_found(scenario, "an unknown job");
    }
}

#[test]
fn a_cache_that_is_filled_after_its_invalidation() {
    let scenario = |is_fixed: bool| {
        let (store, cache) = (Arc::new(RwLock::new(1)), Arc::new(RwLock::new(None)));
        let (source, filled) = (Arc::clone(&store), Arc::clone(&cache));
        let reader = on_message(ms(4), move || {
            let early = is_fixed.then(|| filled.write());
            let value = *source.read();
            *early.unwrap_or_else(|| filled.write()) = Some(value);
        });
        let cleared = Arc::clone(&cache);
        let writer = on_message(ms(30), move || {
            *store.write() = 2;
            *cleared.write() = None;
        });
        reader.join().unwrap();
        writer.join().unwrap();
        assert_ne!(*cache.read(), Some(1), "it is stale");
    };
    assert_found(scenario, "stale");
}

#[test]
fn a_header_and_a_body_that_are_written_apart() {
    let scenario = |is_fixed: bool| {
        let (peer, conn) = conn_with_latency("peer", ms(1));
        let senders = [(ms(5), b"aa"), (ms(40), b"bb")].map(|(latency, frame)| {
            let conn = conn.clone();
            on_message(latency, move || {
                for part in frame.chunks(if is_fixed { 2 } else { 1 }) {
                    conn.write(part).unwrap();
                }
            })
        });
        let mut frames = [0; 4];
        io::read_full(&peer, &mut frames).unwrap();
        assert_eq!(frames[0], frames[1], "two frames are mixed");
        for sender in senders {
            sender.join().unwrap();
        }
    };
    assert_found(scenario, "mixed");
}

#[test]
fn a_lease_that_runs_out_between_its_check_and_its_use() {
    let scenario = |is_fixed: bool| {
        let (expiry, latest) = (time::now() + ms(60), Arc::new(Mutex::new(0)));
        let stored = Arc::clone(&latest);
        let old_holder = on_message(ms(5), move || {
            if time::now() < expiry {
                let mut term = stored.lock();
                if *term < 1 || !is_fixed {
                    *term = 1;
                }
            }
        });
        time::sleep(time::until(expiry));
        *latest.lock() = 2;
        old_holder.join().unwrap();
        assert_eq!(*latest.lock(), 2, "the old holder wrote last");
    };
    assert_found(scenario, "wrote last");
}

#[test]
fn a_conn_that_is_pooled_before_its_reply_has_been_read() {
    let scenario = |is_fixed: bool| {
        let (peer, conn) = conn_with_latency("echo", ms(2));
        go(move || io::copy(&peer, &peer));
        let pool = Chan::new(1);
        pool.send(conn).unwrap();
        let callers = [(ms(5), 1), (ms(25), 2)].map(|(latency, id)| {
            let pool = pool.clone();
            on_message(latency, move || {
                let (conn, mut reply) = (pool.recv().unwrap(), [0]);
                conn.write(&[id]).unwrap();
                if !is_fixed {
                    pool.send(conn.clone()).unwrap();
                }
                conn.read(&mut reply).unwrap();
                assert_eq!(reply, [id], "another's reply");
                if is_fixed {
                    pool.send(conn).unwrap();
                }
            })
        });
        for caller in callers {
            caller.join().unwrap();
        }
    };
    assert_found(scenario, "another's reply");
}

#[test]
fn a_race_among_a_hundred_hosts_that_keep_talking() {
    let scenario = |is_fixed: bool| {
        sim::Link::all().set_latency(ms(1));
        sim::Link::all().set_jitter(ms(1));
        let sink = net::listen_packet("udp", ":9").unwrap();
        let hosts = Vec::from_iter((0..100).map(|number| Host::new(&format!("node-{number}"))));
        for host in &hosts {
            host.go(|| {
                let conn = net::dial("udp", "main:9").unwrap();
                for _ in 0..3 {
                    conn.write(b"gossip").unwrap();
                    time::sleep(ms(5));
                }
            });
        }
        probe(ms(4), is_fixed);
        hosts.iter().for_each(Host::crash);
        drop(sink);
    };
    assert_found(scenario, "was missed");
}

#[test]
fn a_race_beside_calls_that_are_made_under_a_std_lock() {
    let scenario = |is_fixed: bool| {
        let events = Arc::new(StdMutex::new(Chan::new(64)));
        for latency in [ms(1), ms(2)] {
            let events = Arc::clone(&events);
            go(move || {
                for _ in 0..10 {
                    events.lock().unwrap().try_send(()).unwrap();
                    time::sleep(latency);
                }
            });
        }
        let (is_open, flushed) = (Arc::new(AtomicBool::new(!is_fixed)), Chan::<()>::new(0));
        let (flag, signal) = (Arc::clone(&is_open), flushed.clone());
        let check = after_round_trip(move || assert!(!flag.load(SeqCst), "still open"));
        let watcher = go(move || (signal.recv(), check()));
        time::sleep(secs(1));
        flushed.close();
        is_open.store(false, SeqCst);
        watcher.join().unwrap();
    };
    let report = report_of(|| config().explore(0..1000, move || scenario(false)));
    assert_has(&report, &["still open", "To replay it"]);
}

#[test]
fn delays_keep_within_their_bound_and_do_take_time() {
    let totals = Arc::new(StdMutex::new(BTreeSet::new()));
    let seen = Arc::clone(&totals);
    config().explore(0..100, move || {
        let start = time::now();
        let _ticks = time::Ticker::new(ms(7));
        (0..100).for_each(|_| time::sleep(ms(10)));
        seen.lock().unwrap().insert(time::since(start));
    });
    let totals = totals.lock().unwrap();
    assert!(*totals.first().unwrap() >= secs(1) && totals.len() > 20);
    assert!(*totals.last().unwrap() <= secs(1) + ms(200) + ms(100));
}

#[test]
fn wait_lets_a_delayed_goroutine_run_and_no_time_pass() {
    config().explore(0..100, || {
        let worker = Host::new("worker").go(|| Chan::new(1).try_send(()));
        time::after_func(ms(1), || ());
        sim::wait();
        assert!(worker.is_finished());
    });
}

fn broadcast_under_a_std_lock() {
    let subscribers = Arc::new(StdMutex::new(vec![Chan::new(8), Chan::new(8)]));
    let publishers = [ms(5), ms(6)].map(|latency| {
        let subscribers = Arc::clone(&subscribers);
        on_message(latency, move || {
            for subscriber in subscribers.lock().unwrap().iter() {
                subscriber.try_send(()).unwrap();
            }
        })
    });
    for publisher in publishers {
        publisher.join().unwrap();
    }
}

#[test]
fn a_std_lock_around_a_call_that_never_switches_hangs_no_exploration() {
    watchdog(|| sim::explore(0..200, broadcast_under_a_std_lock));
    let child = Child::new().run(|| config().explore(0..64, broadcast_under_a_std_lock));
    assert_has(&child.stderr, &["explore gave up", "no_yield"]);
}

#[test]
fn a_crash_of_a_goroutine_that_is_delayed_under_a_std_lock_hangs_no_exploration() {
    let child = Child::new().run(|| {
        config().explore(0..200, || {
            let (server, disk) = (Host::new("server"), Arc::new(StdMutex::new(Chan::new(1))));
            server.run(|| go!([disk] disk.lock().unwrap().try_send(())));
            time::sleep(ms(1));
            server.crash();
            time::sleep(secs(1));
            drop(disk.lock());
        });
    });
    assert_has(&child.stderr, &["explore gave up"]);
}
