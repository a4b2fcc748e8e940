//! No goroutine that keeps calling gonet starves its neighbours, and none at all starves another
//! worker or a plain thread.

use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;
use std::{fs, future, hint, task};

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::runtime::{stats, worker_index};
use gonet::sync::{Chan, Mutex};
use gonet::time::{self, from_now, sleep};
use gonet::{block_on, go, select};

use crate::common::{
    Child, HOUR, blocked, dial_to, eventually, ms, near, on_goroutine, past, tcp_listener, tcp_pair,
};
use crate::support::{Gate, Hog, compute, join_all};

/// Repeats an operation that never has to wait, until a neighbour on the same worker has slept
/// and has read from a socket. Unless the operation yields, that is never.
fn until_a_neighbour_has_run(name: &str, mut operation: impl FnMut()) {
    eprintln!("{name}");
    let (conn, peer) = tcp_pair();
    let neighbour = blocked(move || {
        conn.read(&mut [0]).unwrap();
        (0..3).for_each(|_| sleep(ms(1)));
    });
    peer.write(b"x").unwrap();
    while !neighbour.is_finished() {
        operation();
    }
    neighbour.join().unwrap();
}

fn echo(conn: DynConn) {
    let mut byte = [0];
    while let Ok(1) = conn
        .read(&mut byte)
        .and_then(|count| conn.write(&byte[..count]))
    {}
}

/// Checks that data, and then a deadline, each end a read of `conn` that had to wait.
fn assert_reads_end(conn: &DynConn, peer: &DynConn) {
    let reader = conn.clone();
    let read = blocked(move || reader.read(&mut [0]));
    peer.write(b"x").unwrap();
    assert_eq!(read.join().unwrap().unwrap(), 1);
    conn.set_read_deadline(from_now(ms(20))).unwrap();
    assert!(conn.read(&mut [0]).unwrap_err().is_timeout());
    conn.set_read_deadline(None).unwrap();
}

#[test]
fn a_socket_that_is_always_ready_does_not_starve_the_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (conn, peer) = tcp_pair();
            until_a_neighbour_has_run("write", || assert_eq!(conn.write(b"").unwrap(), 0));
            peer.close().unwrap();
            until_a_neighbour_has_run("end of stream", || {
                assert_eq!(conn.read(&mut [0]).unwrap(), 0)
            });
            conn.set_deadline(past()).unwrap();
            until_a_neighbour_has_run("timeout", || assert!(conn.read(&mut [0]).is_err()));
            until_a_neighbour_has_run("closed", || assert!(peer.write(b"x").is_err()));

            let listener = tcp_listener();
            let addr = listener.addr().socket_addr().unwrap();
            until_a_neighbour_has_run("accept", || {
                let _client = std::net::TcpStream::connect(addr).unwrap();
                listener.accept().unwrap();
            });

            let socket = net::listen_packet("udp", "127.0.0.1:0").unwrap();
            let flood = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            flood.connect(socket.local_addr().to_string()).unwrap();
            until_a_neighbour_has_run("datagrams", || {
                flood.send(b"x").unwrap();
                socket.read_from(&mut [0]).unwrap();
            });
        });
    });
}

#[test]
fn a_yield_in_a_goroutines_first_slice_lets_its_child_start() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let child = go(|| ());
            gonet::gosched();
            assert!(child.is_finished());
        });
    });
}

#[test]
fn a_goroutine_that_computes_between_writes_yields_by_time_and_not_by_count() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (conn, _peer) = tcp_pair();
            let neighbour = near().go(|| ()).unwrap();
            let mut writes = 0;
            while !neighbour.is_finished() {
                std::thread::sleep(ms(1));
                conn.write(b"x").unwrap();
                writes += 1;
            }
            assert!(writes <= 2, "the neighbour waited for {writes} writes");
        });
    });
}

#[test]
fn channels_locks_and_futures_that_are_always_ready_do_not_starve_the_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let chan = Chan::new(1);
            until_a_neighbour_has_run("channel", || {
                assert_eq!(chan.send(1).ok().and(chan.recv()), Some(1))
            });
            until_a_neighbour_has_run(
                "default",
                || select! { recv(chan) -> _ => { unreachable!() } default => {} },
            );
            chan.close();
            until_a_neighbour_has_run("closed channel", || assert_eq!(chan.recv(), None));
            let mutex = Mutex::new(0);
            until_a_neighbour_has_run("mutex", || *mutex.lock() += 1);
            until_a_neighbour_has_run("future", || block_on(future::ready(())));
            until_a_neighbour_has_run("empty sleep", || sleep(ms(0)));

            let neighbour = near().go(|| sleep(ms(1))).unwrap();
            block_on(future::poll_fn(|cx| {
                cx.waker().wake_by_ref();
                if neighbour.is_finished() {
                    task::Poll::Ready(())
                } else {
                    task::Poll::Pending
                }
            }));
        });
    });
}

#[test]
fn a_run_queue_that_is_never_empty_causes_no_false_timeouts() {
    Child::new().workers(1).run(|| {
        let (ping, pong) = (Chan::new(0), Chan::new(0));
        for (from, to) in [(ping.clone(), pong.clone()), (pong, ping.clone())] {
            go(move || while to.send(from.recv().unwrap()).is_ok() {});
        }
        ping.send("ball").unwrap();
        on_goroutine(|| {
            // The system can take the core away for longer than the deadline, but not every time.
            eventually("twenty round trips in a row beat their deadlines", || {
                let (conn, peer) = tcp_pair();
                go(move || echo(peer));
                (0..20).all(|_| {
                    conn.set_deadline(from_now(ms(20))).unwrap();
                    conn.write(b"x").and_then(|_| conn.read(&mut [0])).is_ok()
                })
            });
        });
    });
}

#[test]
fn a_spinning_goroutine_delays_no_io_or_deadline_on_another_worker_or_a_plain_thread() {
    static SPINNING: AtomicBool = AtomicBool::new(false);
    Child::new().workers(2).run(|| {
        let (conn, peer) = tcp_pair();
        let (used, used_peer) = (conn.clone(), peer.clone());
        go(move || {
            // This leaves the conn with this worker's poller.
            assert_reads_end(&used, &used_peer);
            SPINNING.store(true, SeqCst);
            loop {
                hint::spin_loop();
            }
        });
        eventually("it spins", || SPINNING.load(SeqCst));
        assert_reads_end(&conn, &peer);
        on_goroutine(move || assert_reads_end(&conn, &peer));
    });
}

#[test]
fn what_a_stuck_goroutine_has_accepted_and_handed_on_is_served() {
    Child::new().workers(2).run(|| {
        let listener = tcp_listener();
        let client = dial_to(&listener);
        let accepting = listener.clone();
        let (hog, handler) = Hog::after(move || {
            let conn = accepting.accept().unwrap();
            accepting.set_deadline(from_now(ms(5))).unwrap();
            accepting.accept().unwrap_err();
            accepting.set_deadline(None).unwrap();
            go(move || {
                assert_reads_end(&conn, &client);
                worker_index()
            })
        });
        assert_eq!(handler.join().unwrap(), Some(1 - hog.worker));

        let accepting = listener.clone();
        let accept = blocked(move || accepting.accept());
        let client = dial_to(&listener);
        assert_eq!(
            accept.join().unwrap().unwrap().remote_addr(),
            client.local_addr()
        );
    });
}

#[test]
fn timers_and_contexts_that_were_made_on_a_stuck_worker_still_fire() {
    Child::new().workers(2).run(|| {
        let (start, fired) = (Instant::now(), Gate::new());
        let opener = fired.clone();
        let (_hog, (timer, (ctx, _cancel))) = Hog::after(|| {
            time::after_func(ms(30), move || opener.open());
            (
                time::Timer::new(ms(30)),
                Context::background().with_timeout(ms(30)),
            )
        });
        ctx.done().recv();
        assert!(start.elapsed() >= ms(30));
        assert!(timer.chan().recv().is_some());
        fired.wait();
    });
}

/// How many sockets each epoll of the process watches.
fn sockets_by_epoll() -> Vec<usize> {
    const EVENTFD_AND_TIMERFD: usize = 2;
    let descriptors = fs::read_dir("/proc/self/fdinfo").unwrap();
    descriptors
        .filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok())
        .filter_map(|info| {
            info.matches("tfd:")
                .count()
                .checked_sub(EVENTFD_AND_TIMERFD)
        })
        .collect()
}

#[test]
fn each_worker_polls_its_own_conns_and_a_conn_follows_its_waiter() {
    const CONNS: usize = 120;
    for workers in [1, 2, 8] {
        Child::new().workers(workers).run(|| {
            let listener = tcp_listener();
            let addr = listener.addr().socket_addr().unwrap();
            let connect = |_| {
                let client = std::net::TcpStream::connect(addr).unwrap();
                (listener.accept().unwrap(), client)
            };
            let (conns, clients): (Vec<_>, Vec<_>) = (0..CONNS).map(connect).unzip();
            listener.close().unwrap();
            let read = |conn: &DynConn| {
                let conn = conn.clone();
                conn.set_deadline(from_now(HOUR)).unwrap();
                go(move || conn.read(&mut [0]).unwrap())
            };
            let readers: Vec<_> = conns.iter().map(read).collect();
            eventually("every reader waits", || stats().timers == CONNS);

            let mut expected = stats().goroutines_by_worker;
            let of_plain_threads = 0;
            expected.push(of_plain_threads);
            let sorted = |mut counts: Vec<usize>| {
                counts.sort_unstable();
                counts
            };
            assert_eq!(sorted(sockets_by_epoll()), sorted(expected));
            for mut client in &clients {
                client.write_all(b"x").unwrap();
            }
            assert_eq!(join_all(readers), [1; CONNS]);

            for conn in &conns {
                let reader = conn.clone();
                let read = blocked(move || reader.read(&mut [0]));
                conn.set_deadline(past()).unwrap();
                read.join().unwrap().unwrap_err();
            }
            assert_eq!(sorted(sockets_by_epoll()).pop(), Some(CONNS));
            assert_eq!(sockets_by_epoll().iter().sum::<usize>(), CONNS);
        });
    }
}

#[test]
fn a_loop_over_a_full_channel_of_slow_jobs_yields_every_few_jobs() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let jobs = Chan::new(200);
            (0..200).for_each(|job| jobs.try_send(job).unwrap());
            jobs.close();
            gonet::gosched();
            let neighbour = near().go(|| ()).unwrap();
            let slow = |_: &i32| (compute(ms(1)), !neighbour.is_finished()).1;
            assert!(jobs.iter().take_while(slow).count() <= 3);
        });
    });
}

#[test]
fn a_goroutine_with_much_to_do_gets_a_longer_slice_when_many_others_are_ready() {
    const VALUES: usize = 2000;
    static ROUNDS: AtomicUsize = AtomicUsize::new(0);
    Child::new().workers(1).run(|| {
        for _ in 0..100 {
            go(|| {
                loop {
                    compute(ms(1) / 10);
                    ROUNDS.fetch_add(1, SeqCst);
                    sleep(ms(1) / 1000);
                }
            });
        }
        on_goroutine(|| {
            // The system can take the core away for the whole of a slice, but not every time.
            eventually("it drains a channel in one slice", || {
                let values = Chan::new(VALUES);
                (0..VALUES).for_each(|value| values.try_send(value).unwrap());
                values.close();
                let before = ROUNDS.load(SeqCst);
                values.iter().count() == VALUES && ROUNDS.load(SeqCst) == before && before > 0
            });
        });
    });
}

#[test]
fn a_consumer_whose_slice_ends_once_goes_on_before_the_conns_that_became_ready_meanwhile() {
    static SWITCHES: AtomicUsize = AtomicUsize::new(0);
    let order_is_right = || {
        let (conn, peer) = tcp_pair();
        let reader = go(move || conn.read(&mut [0]));
        sleep(ms(1));
        peer.write(b"x").unwrap();
        compute(ms(1));
        let use_up_a_slice = || {
            let (before, lock) = (SWITCHES.load(SeqCst), Mutex::new(()));
            while SWITCHES.load(SeqCst) == before {
                drop(lock.lock());
            }
            reader.is_finished()
        };
        [use_up_a_slice(), use_up_a_slice()] == [false, true]
    };
    Child::new().workers(1).run(move || {
        gonet::runtime::add_switch_hook(|| SWITCHES.fetch_add(1, SeqCst), drop);
        // The monitor polls for a worker that the system has descheduled, which spoils a round.
        eventually("the order is right", || go(order_is_right).join().unwrap());
    });
}
